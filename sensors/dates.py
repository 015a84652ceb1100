"""Dates as logs write them: often with no year, no zone, or an order of their own."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from stoplab.common.errors import StoplabError

ORDERS = ("mdy", "ymd", "dmy")
SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = date(1970, 1, 1)
LEAP_YEAR = 2000  # holds every month and day
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_QUARTER = 900 * SECOND  # zones change their offset on a quarter of an hour


class Day(NamedTuple):
    text: str
    zone: str = ""
    usual_order: str = ""  # what this format writes, if it is known


class Reading(NamedTuple):
    year: int | None
    month: int
    day: int

    def in_year(self, year: int) -> date | None:
        try:
            return date(year, self.month, self.day)
        except ValueError:
            return None


@lru_cache(maxsize=4096)
def readings(text: str) -> Mapping[str, Reading]:
    """The dates that a text can mean, by order. One that has no choice of order is under ""."""
    parts = re.split(r"[ /.-]+", text.lower())
    if parts[0] in _MONTHS:
        parts[0] = str(_MONTHS.index(parts[0]) + 1)
    elif parts[0].isalpha():
        return {}
    first, second, *third = map(int, parts)
    if not third:
        found = {"": Reading(None, first, second)}
    elif len(parts[0]) == 4:
        found = {"": Reading(first, second, third[0])}
    elif text[0].isalpha():
        found = {"": Reading(third[0], first, second)}
    else:
        year = third[0] if len(parts[2]) == 4 else 2000 + third[0]
        found = {"mdy": Reading(year, first, second), "dmy": Reading(year, second, first)}
        if len(parts[2]) == 2:
            found["ymd"] = Reading(2000 + first, second, third[0])
    return {
        order: reading
        for order, reading in found.items()
        if reading.in_year(reading.year or LEAP_YEAR) and (reading.year is None or 1970 <= reading.year < 2200)
    }


def offset(zone: str) -> int | None:
    """The microseconds by which a zone such as ``Z`` or ``+05:30`` is ahead of UTC. None if there is no zone."""
    if match := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", zone.strip()):
        return int(f"{match[1]}1") * (int(match[2]) * 3600 + int(match[3] or 0) * 60) * SECOND
    return 0 if zone else None


def time_zone(name: str) -> tzinfo | None:
    """The zone that a user names. None is this machine's own."""
    if name.lower() == "local":
        return None
    if name.upper() in ("UTC", "Z"):
        return UTC
    try:
        if name.startswith(("+", "-")) and re.fullmatch(r".\d\d(:?\d\d)?", name):
            return timezone(timedelta(microseconds=offset(name) or 0))
        return ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise StoplabError(f"'{name}' is not a time zone. Write Europe/Stockholm, +02:00, UTC or local.") from None


def to_utc(wall: NDArray[np.int64], zone: tzinfo | None) -> NDArray[np.int64]:
    """Unix microseconds of readings of a zone's wall clock."""
    quarters, which = np.unique(wall // _QUARTER, return_inverse=True)
    starts = (datetime(1970, 1, 1, tzinfo=zone) + timedelta(minutes=15 * quarter) for quarter in quarters.tolist())
    return np.array([round(start.timestamp()) for start in starts], np.int64)[which] * SECOND + wall % _QUARTER


def repeated(times: NDArray[np.int64], zone: tzinfo | None) -> NDArray[np.bool_]:
    """Which Unix microseconds are in the second of two hours that a wall clock shows alike, as summer time ends."""
    quarters, which = np.unique(times // _QUARTER, return_inverse=True)
    return np.array([datetime.fromtimestamp(900 * quarter, zone).fold for quarter in quarters.tolist()], bool)[which]


def iso(micros: int) -> str:
    return (datetime(1970, 1, 1) + timedelta(microseconds=int(micros))).isoformat() + "Z"


@dataclass(frozen=True)
class Calendar:
    """What one log's days stand for."""

    dates: Mapping[Day, date]
    zone: tzinfo | None  # of the lines that name none

    def times(self, days: list[Day], day: NDArray[np.int32], micros: NDArray[np.int64]) -> NDArray[np.int64]:
        """Unix microseconds."""
        starts = [(self.dates[each] - EPOCH).days * DAY - (offset(each.zone) or 0) for each in days]
        times = np.array(starts, np.int64)[day] + micros
        if self.zone is not UTC and (wall := np.array([not each.zone for each in days])[day]).any():
            times[wall] = to_utc(times[wall], self.zone)
        return times


def live_calendar(days: Iterable[Day], zone: tzinfo | None, today: date) -> Calendar:
    """For a log that is being written: each day is its latest reading that is not in the future."""

    def latest(day: Day) -> date:
        years = range(today.year - 8, today.year + 2)  # far enough back to hold a 29 February
        found = readings(day.text)
        likely = [found[day.usual_order]] if day.usual_order in found else found.values()
        dates = [
            when for each in likely for year in ([each.year] if each.year else years) if (when := each.in_year(year))
        ]
        return max((when for when in dates if when <= today + timedelta(days=2)), default=min(dates))

    return Calendar({day: latest(day) for day in days}, zone)
