"""The bundled labs, attackers, IDS rules and models."""

from pathlib import Path

FOLDER = Path(__file__).parent
