"""The formats of logs. Each module's `scan` takes a block of lines and returns its records and the lines left over.

No line belongs to two formats, so a block can go through them in any order.
"""

import re
from typing import Any

from stoplab.sensors.records import Records

Scanned = tuple[list[Records], list[str]]


def group_columns(pattern: re.Pattern[str], text: str) -> list[list[Any]]:
    """Each group's value in every match of a pattern whose matches cover the text. It is quicker than `findall`."""
    parts = pattern.split(text)
    return [parts[group :: pattern.groups + 1] for group in range(1, pattern.groups + 1)]
