"""From a user's own logs to a trace."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import IO, Any

import numpy as np

from stoplab.common.errors import StoplabError, choices
from stoplab.common.files import replacing
from stoplab.sensors.channels import STANDARD, Channels, is_named
from stoplab.sensors.dates import ORDERS, SECOND, time_zone
from stoplab.sensors.formats.log_files import STDIN
from stoplab.sensors.formats.table import named_layout
from stoplab.sensors.ingest import counting
from stoplab.sensors.ingest.calendars import Stream, settle
from stoplab.sensors.ingest.coverage import Steps, coverage
from stoplab.sensors.ingest.survey import FileReport, Survey
from stoplab.sensors.ingest.timeline import timeline
from stoplab.sensors.ingest.windows import moment, window
from stoplab.sensors.records import ALERTS, Kind, Records, by_rule
from stoplab.traces.events import events_path
from stoplab.traces.files import check_trace_path, write_trace
from stoplab.traces.trace import Trace

DEFAULT_STEP = 30.0
NOISIEST = 10
_MANY_RECORDS = 200_000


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
    start, end = (moment(text) if text else None for text in (since, until))

    with _spool() as spool:
        survey = _surveyed(Survey(spool), paths, columns)
        moments = [*filter(None, (start, end)), *(at for each in attacks + outages for at in (each.start, each.end))]
        dates = settle(survey.days, moments, _last_written(paths), year, timezone, date_order)

        def stepped(stream: Stream, records: Records) -> tuple[Stream, Records, Steps]:
            return stream, records, dates.calendars[stream].times(records.days, records.day, records.micros) // length

        channels = Channels.fitted(survey.totals, tuple(map(str, ignore)), by_category, rare)
        spans = coverage(survey.each(stepped), survey.feeds, length, round(max_silence * SECOND))
        rows = timeline(list(spans.values()), length, dates.zone, start, end, len(channels.names))
        seen = {
            feed: rows.seen(spans[feed], outages, bool(timezone) and not survey.names_zones(feed)) for feed in spans
        }
        provenance = {
            "step_seconds": length / SECOND,
            "files": [Path(each.path).name for each in survey.files],
            "logs": {"timezone": timezone, **asdict(channels)},
        }
        trace = rows.blank_trace(channels.names, seen, attacks, provenance)

        def count(stream: Stream, records: Records) -> counting.Counted:
            return counting.count(trace, rows.steps, channels, *stepped(stream, records)[1:], events=bool(out))

        many = sum(file.records for file in survey.files) > _MANY_RECORDS
        totals = _fill(trace, survey.each(count, in_workers=many), out)

    notes = survey.notes + dates.notes + _notes(seen, survey.totals, channels, totals)
    return Ingested(trace, totals, _noisiest(survey.totals, channels), survey.files, notes)


@contextmanager
def _spool() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as spool:
            yield spool
    except OSError as error:
        raise StoplabError(
            f"Cannot keep a temporary file: {error.strerror}. Set TMPDIR to a folder with room."
        ) from None


def _fill(trace: Trace, blocks: Iterator[counting.Counted], out: str | Path | None) -> dict[str, int]:
    """Add the blocks to the trace, write it and its events if there is a path, and return the standard totals."""
    totals = np.zeros(len(STANDARD), np.int64)
    with replacing(events_path(out)) if out else nullcontext(Path(os.devnull)) as path, path.open("wb") as events:
        for block in blocks:
            trace.counts.reshape(-1)[block.cells] += block.counts
            totals += block.totals
            events.write(block.events)
        if out:
            write_trace(trace, out)
    return dict(zip(STANDARD, totals.tolist(), strict=True))


def step_micros(seconds: float) -> int:
    if not 0.001 <= seconds <= 7 * 86_400:
        raise StoplabError("A step must be between 1ms and 7d long. Check --step.")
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


def _surveyed(survey: Survey, paths: list[str], columns: str | None) -> Survey:
    layout = named_layout(columns) if columns else None
    for path in paths:
        survey.read(path, layout)
    if not survey.days:
        raise StoplabError(f"There is nothing to count. {' '.join(survey.notes) or 'Name at least one log.'}")
    survey.refuse_repeats()
    return survey


def _last_written(paths: list[str]) -> date:
    files = [Path(path) for path in paths]
    return max(date.fromtimestamp(file.stat().st_mtime) if file.is_file() else date.today() for file in files)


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
    rules = by_rule({kind: totals[kind] for kind in alerts})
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
