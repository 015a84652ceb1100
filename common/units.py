"""Quantities as people write them."""

import re

from stoplab.common.errors import StoplabError

SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0, "d": 86400.0, "w": 604800.0}


def duration(text: str) -> float:
    """The seconds in ``250ms``, ``30s``, ``1m`` and the like. A bare number is seconds."""
    match = re.fullmatch(r"\s*(\d{1,12}(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*", text.lower())
    if not match or (match[2] or "s") not in SECONDS:
        raise StoplabError(f"'{text}' is not a duration. Write a number and a unit, such as 250ms, 30s, 5m or 1h.")
    return float(match[1]) * SECONDS[match[2] or "s"]
