"""The formats of logs. Each module's `scan` takes a block of lines and returns its records and the lines left over.

No line belongs to two formats, so a block can go through them in any order.
"""

from collections.abc import Callable
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from stoplab.sensors.records import LogRecord, Records, from_rows

Scanned = tuple[list[Records], list[str]]


def reread(text: str, bulk: Records, ordinary: NDArray[np.bool_], read: Callable[[str], LogRecord | None]) -> Scanned:
    """Keep the ordinary lines of a block that was read in bulk, and `read` the others one by one."""
    if ordinary.all():
        return [bulk], []
    rows = [(line, read(line)) for line in compress(text.split("\n"), (~ordinary).tolist())]
    found = from_rows(bulk.format, [row for _, row in rows if row], bulk.feeds)
    return [bulk.only(ordinary), *found], [line for line, row in rows if not row]
