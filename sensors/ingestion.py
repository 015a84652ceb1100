"""From a user's own logs to a trace."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import date, tzinfo
from pathlib import Path
from typing import Any

import numpy as np

from stoplab.errors import StoplabError, choices
from stoplab.files import replacing
from stoplab.sensors import counting
from stoplab.sensors.calendars import Stream, settle
from stoplab.sensors.channels import STANDARD, Channels, feed_of, is_named
from stoplab.sensors.coverage import Activity, Spans, Steps, covered, inside, merged
from stoplab.sensors.dates import DAY, ORDERS, SECOND, iso, repeated, time_zone
from stoplab.sensors.formats.table import named_layout
from stoplab.sensors.log_files import STDIN
from stoplab.sensors.records import ALERTS, HEARTBEAT, Kind, Records
from stoplab.sensors.survey import FileReport, Survey
from stoplab.sensors.windows import Window, moment, unix_micros, window
from stoplab.stream.trace import MISSING, Trace, check_trace_path, write_trace
from stoplab.stream.trace_events import events_path

DEFAULT_STEP = 30.0
MAX_STEPS = 10_000_000
MAX_CELLS = 50_000_000
NOISIEST = 10
_MANY_RECORDS = 200_000
_LONGEST_HOLE = 30 * DAY  # a longer time that no log covers gets no rows, and a new episode follows it


@dataclass(frozen=True)
class Ingested:
    trace: Trace
    totals: dict[str, int]  # severe, warning and logins, whatever the trace's channels
    noisiest: list[dict[str, Any]]
    files: list[FileReport]
    notes: list[str]  # what was assumed


def ingest(
    logs: str | Path | Sequence[str | Path],
    step: float = DEFAULT_STEP,
    *,
    out: str | Path | None = None,
    intrusions: Sequence[str] = (),
    gaps: Sequence[str] = (),
    since: str | None = None,
    until: str | None = None,
    max_silence: float = 86_400.0,
    year: int | None = None,
    timezone: str | None = None,
    date_order: str | None = None,
    columns: str | None = None,
    ignore: Sequence[str] = (),
    by_category: bool = False,
    rare: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Ingested:
    """Count the alerts and logins of `logs` in steps of `step` seconds. With `out`, write the trace and its events.

    The arguments are the options of ``stoplab ingest``, with lengths of time in seconds.
    """
    length = step_micros(step)
    if date_order not in (None, *ORDERS):
        raise StoplabError(f"'{date_order}' is not a date order. {choices(str(date_order), ORDERS)}")
    time_zone(timezone or "UTC")
    paths = _paths(logs, out)
    attacks, outages = [window(text) for text in intrusions], [window(text) for text in gaps]
    limits = [moment(text) if text else None for text in (since, until)]

    with tempfile.TemporaryFile() as spool, ExitStack() as writing:
        survey = _surveyed(Survey(spool), paths, columns, progress)
        moments = [*filter(None, limits), *(end for each in attacks + outages for end in (each.start, each.end))]
        dates = settle(survey.days, moments, _last_written(paths), year, timezone, date_order)
        start, end = (unix_micros(limit, dates.zone) if limit else None for limit in limits)

        def steps_of(stream: Stream, records: Records) -> Steps:
            return dates.calendars[stream].times(records.days, records.day, records.micros) // length

        channels = Channels.fitted(survey.totals, tuple(map(str, ignore)), by_category, rare)
        stepped = survey.each(lambda stream, records: (stream, records, steps_of(stream, records)))
        spans = _coverage(stepped, survey.feeds, length, round(max_silence * SECOND))
        rows = _rows(spans, length, start, end, min(MAX_STEPS, MAX_CELLS // len(channels.names)))
        seen = {feed: inside(rows, each) for feed, each in spans.items()}
        for feed, each in seen.items() if timezone else ():
            if not any(
                day.zone for stream, days in survey.days.items() if feed in survey.feeds[stream] for day in days
            ):
                each &= ~repeated(rows * length, dates.zone) | ~repeated((rows + 1) * length - 1, dates.zone)
        for outage in outages:
            for each in seen.values():
                each[_rows_of(outage, rows, length, dates.zone)] = False
        provenance = {
            "step_seconds": length / SECOND,
            "files": [Path(each.path).name for each in survey.files],
            "logs": {"timezone": timezone, **asdict(channels)},
        }
        trace = _empty_trace(
            rows, length, channels, seen, [_rows_of(each, rows, length, dates.zone) for each in attacks], provenance
        )

        events = writing.enter_context(writing.enter_context(replacing(events_path(out))).open("wb")) if out else None

        def count(stream: Stream, records: Records) -> counting.Counted:
            return counting.count(trace, rows, channels, records, steps_of(stream, records), bool(events))

        sums = np.zeros(len(STANDARD), np.int64)
        for counted in survey.each(count, in_workers=sum(file.records for file in survey.files) > _MANY_RECORDS):
            trace.counts.reshape(-1)[counted.cells] += counted.counts
            sums += counted.totals
            if events:
                events.write(counted.events)
        if out:
            write_trace(trace, out)

    totals = dict(zip(STANDARD, sums.tolist(), strict=True))
    notes = survey.notes + dates.notes + _notes(seen, survey.totals, channels, totals)
    return Ingested(trace, totals, _noisiest(survey.totals, channels), survey.files, notes)


def step_micros(seconds: float) -> int:
    if not 0.001 <= seconds <= 7 * 86_400:
        raise StoplabError("A step must be between 1ms and 7d long. Mend --step.")
    return round(seconds * SECOND)


def _paths(logs: str | Path | Sequence[str | Path], out: str | Path | None) -> list[str]:
    """The logs, each once however often and by whatever names it was given."""
    named = [logs] if isinstance(logs, str | Path) else logs
    paths = {STDIN if each == STDIN else os.path.realpath(each): str(each) for each in named}
    if out:
        check_trace_path(out)
        if os.path.realpath(out) in paths:
            raise StoplabError(f"{out} is one of the logs. Choose another name for the trace.")
    return list(paths.values())


def _surveyed(survey: Survey, paths: list[str], columns: str | None, progress: Callable[[int, int], None]) -> Survey:
    layout = named_layout(columns) if columns else None
    done, total = 0, sum(Path(path).stat().st_size for path in paths if Path(path).is_file())

    def advance(size: int) -> None:
        nonlocal done
        done += size
        progress(done, max(done, total))

    for path in paths:
        survey.read(path, layout, advance)
    if not survey.days:
        raise StoplabError(f"There is nothing to count. {' '.join(survey.notes) or 'Name at least one log.'}")
    survey.refuse_repeats()
    return survey


def _last_written(paths: list[str]) -> date:
    files = [Path(path) for path in paths]
    return max(date.fromtimestamp(file.stat().st_mtime) if file.is_file() else date.today() for file in files)


def _coverage(
    stepped: Iterator[tuple[Stream, Records, Steps]], feeds: Mapping[Stream, set[str]], length: int, max_silence: int
) -> dict[str, Spans]:
    lines: dict[Stream, list[Steps]] = defaultdict(list)
    beats: dict[Stream, list[Steps]] = defaultdict(list)
    for stream, records, steps in stepped:
        beating = np.array([kind == HEARTBEAT for kind in records.kinds])[records.kind]
        for parts, part in ((lines[stream], steps), (beats[stream], steps[beating])):
            parts.append(_distinct(part))
            if len(parts) > 64:
                parts[:] = [_distinct(np.concatenate(parts))]
    active = {
        stream: Activity(_distinct(np.concatenate(lines[stream])), _distinct(np.concatenate(beats[stream])))
        for stream in lines
    }
    first, last = min(each.lines[0] for each in active.values()), max(each.lines[-1] for each in active.values())
    return {
        feed: covered(
            [each for stream, each in active.items() if feed in feeds[stream]], length, max_silence, first, last
        )
        for feed in sorted(set().union(*feeds.values()))
    }


def _distinct(steps: Steps) -> Steps:
    """As np.unique, which hashes, but several times faster on steps that are nearly in order."""
    steps = np.sort(steps, kind="stable")
    return steps[np.diff(steps, prepend=steps[:1] - 1) > 0]


def _rows(spans: Mapping[str, Spans], length: int, start: int | None, end: int | None, limit: int) -> Steps:
    """The step of each row."""
    periods = merged(np.concatenate(list(spans.values())), _LONGEST_HOLE // length)
    extent = f"The logs run from {iso(periods[0, 0] * length)} to {iso((periods[-1, 1] + 1) * length)}"
    if start is not None:
        periods[:, 0] = np.maximum(periods[:, 0], start // length)
    if end is not None:
        periods[:, 1] = np.minimum(periods[:, 1], (end - 1) // length)
    count = int(np.maximum(periods[:, 1] - periods[:, 0] + 1, 0).sum())
    if not count:
        raise StoplabError(f"{extent}, and have nothing between --since and --until.")
    if count > limit:
        raise StoplabError(
            f"{extent}, which makes {count:,} steps, over the limit of {limit:,}. "
            "Choose a longer --step, or a part of the logs with --since and --until."
        )
    return np.concatenate([np.arange(first, last + 1) for first, last in periods])


def _rows_of(window: Window, rows: Steps, length: int, zone: tzinfo | None) -> slice:
    first, last = window.steps(length, zone)
    start, end = np.searchsorted(rows, [first, last + 1]).tolist()
    if start == end:
        raise StoplabError(
            f"The window '{window.text}' is outside the logs, which run from {iso(rows[0] * length)} to "
            f"{iso((rows[-1] + 1) * length)}. Check it, and --year and --timezone."
        )
    return slice(start, end)


def _empty_trace(
    rows: Steps,
    length: int,
    channels: Channels,
    seen: Mapping[str, Any],
    attacks: list[slice],
    provenance: dict[str, Any],
) -> Trace:
    """Zeros where a feed was seen. An intrusion lasts to the end of its episode, so each one's end starts a new one."""
    intrusion = np.full(len(rows), 0 if attacks else MISSING)
    for attack in attacks:
        intrusion[attack] = 1
    begins = np.r_[True, (np.diff(rows) > 1) | (np.diff(intrusion) < 0)]
    episode = np.cumsum(begins)
    step = np.arange(len(rows)) - np.flatnonzero(begins)[episode - 1] + 1
    counts = np.full((len(rows), len(channels.names)), MISSING)
    for column, name in enumerate(channels.names):
        if feed_of(name) in seen:
            counts[seen[feed_of(name)], column] = 0
    time = (rows * length).view("datetime64[us]")
    return Trace(episode, step, intrusion, channels.names, counts, time, provenance=provenance)


def _notes(
    seen: Mapping[str, Any], read: Mapping[Kind, int], channels: Channels, totals: Mapping[str, int]
) -> list[str]:
    notes = [
        f"No log covers {feed} in {int((~rows).sum()):,} of {len(rows):,} steps, which are missing, not zero."
        for feed, rows in seen.items()
        if not rows.all()
    ]
    unused = [name for name in channels.ignored if not any(is_named(kind, name) for kind in read)]
    notes += [f"--ignore {name!r} matches nothing in these logs." for name in unused]
    if not any(totals.values()):
        notes.append("Every count is zero: the logs were read, but hold no alert and no login attempt that counts.")
    return notes


def _noisiest(totals: Mapping[Kind, int], channels: Channels) -> list[dict[str, Any]]:
    alerts = sorted((kind for kind in totals if kind.feed == ALERTS), key=lambda kind: (totals[kind], kind.signature))
    examples = {kind.rule: kind for kind in alerts}
    rules: Counter[str] = Counter()
    for kind in alerts:
        rules[kind.rule] += totals[kind]
    return [
        {
            "rule": rule.removeprefix("1:"),
            "signature": examples[rule].signature,
            "priority": examples[rule].priority,
            "count": count,
            "share": count / rules.total(),
            "ignored": channels.of(examples[rule]) is None,
        }
        for rule, count in rules.most_common(NOISIEST)
    ]
