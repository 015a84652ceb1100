"""The bundled labs, attackers, IDS rules and models."""

from pathlib import Path

from stoplab.errors import StoplabError, choices

FOLDER = Path(__file__).parent


def bundled(kind: str) -> dict[str, Path]:
    """The bundled files of a kind (``lab``, ``attacker``, ``model``), by name."""
    return {path.stem: path for path in sorted((FOLDER / f"{kind}s").glob("*.yaml"))}


def locate(kind: str, name: str | Path) -> Path:
    """The file that a bundled name or a path stands for."""
    known = bundled(kind)
    if isinstance(name, str) and name in known:
        return known[name]
    if Path(name).exists():
        return Path(name)
    raise StoplabError(f"'{name}' is neither a file nor a bundled {kind}. {choices(str(name), known)}")
