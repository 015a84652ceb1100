"""The formats of logs. Each module's `scan` takes a block of lines and returns its records and the lines left over.

No line belongs to two formats, so a block can go through them in any order.
"""

from stoplab.sensors.records import Records

Scanned = tuple[list[Records], list[str]]
