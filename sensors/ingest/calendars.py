"""Settling the order, year and zone of the dates in a set of logs, or asking for what cannot be known.

Everything is decided from the set of days that occur, so the order of lines and files changes nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from stoplab.common.errors import StoplabError
from stoplab.sensors.dates import LEAP_YEAR, Calendar, Day, Reading, offset, readings, time_zone

_NEAR = timedelta(days=31)  # logs this close to each other are of the same period
_ROUND_THE_YEAR = 14  # days: with no longer pause than this, nothing shows where a log starts


class Stream(NamedTuple):
    """The records of one format in one file."""

    file: str
    format: str


@dataclass(frozen=True)
class Settled:
    calendars: dict[Stream, Calendar]
    zone: tzinfo | None  # of the user's times that name none
    notes: list[str]


def settle(
    days: Mapping[Stream, set[Day]],
    moments: Sequence[datetime],
    written: date,
    year: int | None,
    zone: str | None,
    order: str | None,
) -> Settled:
    """`moments` are the times that the user gave, and `written` is the day on which the logs were last written."""
    read = {stream: _ordered(stream.file, each, order) for stream, each in days.items()}
    every = {reading for each in read.values() for reading in each.values()}
    dates = {reading: date(reading.year, reading.month, reading.day) for reading in every if reading.year}
    notes = []
    if yearless := every - set(dates):
        file = next(stream.file for stream, each in read.items() if not yearless.isdisjoint(each.values()))
        anchors = set(dates.values()) or {moment.date() for moment in moments}
        found = _with_years(file, yearless, year, anchors, written)
        dates |= found
        if year is None:
            basis = "the other dates given" if anchors else "when it was last written"
            start, end = min(found.values()), max(found.values())
            notes.append(f"{file} has no year. Going by {basis}, it runs from {start} to {end}; --year sets another.")
    if zone is None:
        zones = _zones(days, moments)
        if not any(day.zone for each in days.values() for day in each):
            notes.append("The logs name no time zone, so their clock is taken as UTC; --timezone sets another.")
    else:
        zones = dict.fromkeys(days, time_zone(zone))
    calendars = {
        stream: Calendar({day: dates[reading] for day, reading in each.items()}, zones[stream])
        for stream, each in read.items()
    }
    return Settled(calendars, time_zone(zone or "UTC"), notes)


def _ordered(file: str, days: set[Day], order: str | None) -> dict[Day, Reading]:
    """Read all of a file's dates in one order of year, month and day."""
    # In a log with no years, "05/05/30" is a line torn after "05/" with "05/30" glued on.
    yearless = any(len(day.text) == 5 and "/" in day.text for day in days)
    options = {day: readings(day.text[3:] if yearless and day.text[:3] == day.text[3:6] else day.text) for day in days}
    plain = {day: found[""] for day, found in options.items() if "" in found}
    open_days = sorted(days - set(plain))
    if not open_days:
        return plain
    if order:
        if misfit := next((day for day in open_days if order not in options[day]), None):
            raise StoplabError(
                f"{file} has the date {misfit.text}, which is not in the order {order}. Check --date-order."
            )
        return plain | {day: options[day][order] for day in open_days}
    # No IDS writes a short year after the day and month, and none writes the future.
    short, next_year = any(len(day.text) <= 8 and "/" in day.text for day in open_days), date.today().year + 1
    possible = [each for each in ("mdy", "ymd" if short else "dmy") if all(each in options[day] for day in open_days)]
    possible = [
        each for each in possible if all((options[day][each].year or 0) <= next_year for day in open_days)
    ] or possible
    if open_days[0].usual_order in possible:
        possible = [open_days[0].usual_order]
    if len({tuple(options[day][each] for day in open_days) for each in possible}) != 1:
        raise StoplabError(
            f"{file} has dates such as {open_days[0].text}, whose order cannot be told. "
            "Pass --date-order mdy (Snort 2, Suricata), ymd (Snort 3) or dmy."
        )
    return plain | {day: options[day][possible[0]] for day in open_days}


def _with_years(
    file: str, days: set[Reading], year: int | None, anchors: set[date], written: date
) -> dict[Reading, date]:
    """A log with no years starts after its longest pause, and may run into the next year."""
    ordered = sorted(days)
    numbers = [date(LEAP_YEAR, each.month, each.day).toordinal() for each in ordered]
    pauses = [(number - before) % 366 or 366 for before, number in zip([numbers[-1], *numbers], numbers, strict=False)]
    first = ordered[pauses.index(max(pauses))]
    if max(pauses) <= _ROUND_THE_YEAR:
        if year is None:
            raise StoplabError(
                f"{file} has no year, and its dates go round the whole calendar. "
                "Ingest the files of one calendar year at a time, each with --year."
            )
        first = ordered[0]

    def starting(year: int) -> dict[Reading, date]:
        dates = {each: when for each in ordered if (when := each.in_year(year + (each < first)))}
        return dates if len(dates) == len(ordered) else {}

    if year is not None:
        if not (dates := starting(year)):
            raise StoplabError(f"{file} has a 29 February, which a log from {year} cannot have. Check --year.")
        return dates
    if not anchors:
        recent = filter(None, map(starting, range(written.year + 1, written.year - 9, -1)))
        return next(dates for dates in recent if max(dates.values()) <= written + timedelta(days=1))
    years = sorted({max(anchor.year + shift, 1970) for anchor in anchors for shift in (-1, 0, 1)})
    spans = [(min(dates.values()), max(dates.values()), dates) for dates in map(starting, years) if dates]
    for slack in (timedelta(days=1), _NEAR):
        fits = [dates for start, end, dates in spans if any(start - slack <= each <= end + slack for each in anchors)]
        if len(fits) == 1:
            return fits[0]
    raise StoplabError(
        f"{file} has no year, and the other dates given ({min(anchors)} to {max(anchors)}) do not settle it. "
        "Pass --year with the year of its earliest line."
    )


def _zones(days: Mapping[Stream, set[Day]], moments: Sequence[datetime]) -> dict[Stream, tzinfo | None]:
    """The zone of each stream's lines that name none. It matters once they meet a time that names one."""
    offsets = {stream: {offset(day.zone) for day in each} for stream, each in days.items()}
    named = {each for found in offsets.values() for each in found if each is not None}
    if any(named) and any(moment.tzinfo is None for moment in moments):
        raise StoplabError(
            "The logs are not in UTC, and a time that you gave names no zone. "
            "Pass --timezone, or write the time with its offset, as in 2026-03-01T14:30+01:00."
        )
    zones: dict[Stream, tzinfo | None] = dict.fromkeys(days, UTC)
    for stream, found in offsets.items():
        own = [each for each in found if each is not None]
        if None in found and len(own) == 1:  # the same writer changed its form of date
            zones[stream] = timezone(timedelta(microseconds=own[0]))
        elif None in found and (named or any(moment.tzinfo for moment in moments)):
            raise StoplabError(
                f"{stream.file} names no time zone, so it cannot be lined up with times that do. "
                "Pass --timezone with the zone of its clock, such as Europe/Stockholm, +02:00, UTC or local."
            )
    return zones
