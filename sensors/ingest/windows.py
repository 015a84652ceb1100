"""Times and stretches of time as a user types them."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from stoplab.common.errors import StoplabError
from stoplab.common.units import duration
from stoplab.sensors.dates import SECOND


@dataclass(frozen=True)
class Window:
    """From `start` up to, but not including, `end`."""

    text: str
    start: datetime
    end: datetime

    def steps(self, step: int, zone: tzinfo | None) -> tuple[int, int]:
        """The first and last of the steps of `step` microseconds that it touches."""
        start, end = unix_micros(self.start, zone), unix_micros(self.end, zone)
        if end <= start:
            raise StoplabError(f"The window '{self.text}' does not end after it starts. Write START..END.")
        return start // step, (end - 1) // step


def unix_micros(moment: datetime, zone: tzinfo | None) -> int:
    return round(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * SECOND)


def moment(text: str) -> datetime:
    try:
        found = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC") + "Z" * text.upper().endswith(" UTC"))
    except ValueError:
        raise StoplabError(f"'{text}' is not a time. Write it year first, as in 2026-03-01T14:30.") from None
    if not 1970 <= found.year < 2200:
        raise StoplabError(f"'{text}' is not between the years 1970 and 2199.")
    return found


def window(text: str) -> Window:
    """Read ``START..END``, where the end may be a length such as ``20m``. A slash or a comma may stand for the dots."""
    parts = re.split(r"\.\.|/|,| to ", text)
    if len(parts) != 2:
        raise StoplabError(
            f"'{text}' is not a window. Write 2026-03-01T14:30..2026-03-01T15:10, or 2026-03-01T14:30..40m."
        )
    start = moment(parts[0])
    if length := re.fullmatch(r"\s*\+?([\d.]{1,6}\s*[a-z]+)\s*", parts[1]):
        return Window(text, start, start + timedelta(seconds=min(duration(length[1]), 1e9)))
    return Window(text, start, moment(parts[1]))
