"""Live logs as steps of counts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, tzinfo
from pathlib import Path

from stoplab.sensors.channels import Channels, feed_of
from stoplab.sensors.dates import DAY, live_calendar
from stoplab.sensors.follow.following import FileFollower, PipeFollower, Place, is_rotation_of
from stoplab.sensors.formats.log_files import STDIN, context, shown
from stoplab.sensors.formats.scanning import ScanOptions, as_text, scan
from stoplab.sensors.formats.table import Layout, header_layout
from stoplab.sensors.ingest.survey import FileReport, refuse_unusable
from stoplab.sensors.records import Records

Cause = tuple[str, str, str]  # channel, signature, source
_MOST_CAUSES = 200  # in a step; past it, a new source is counted without its address


@dataclass
class Progress:
    """What must be kept to go on after a restart."""

    next_step: int | None = None  # None until the first line of logs that are read from their start
    places: dict[str, Place] = field(default_factory=dict)
    feeds: dict[str, set[str]] = field(default_factory=dict)
    pending: list[tuple[int, list[tuple[Cause, int]]]] = field(default_factory=list)  # read, in steps not yet ended


@dataclass(frozen=True)
class LiveStep:
    step: int  # counted from 1970
    counts: dict[str, int | None]
    causes: Counter[Cause]
    unread: int
    after_gap: bool


@dataclass
class _Log:
    follower: FileFollower | PipeFollower
    layout: Layout | None
    feeds: set[str]  # empty until a line shows what kind of log it is
    report: FileReport
    before: bytes = b""

    def reports(self, channel: str) -> bool:
        return feed_of(channel) in self.feeds or not self.feeds


class LiveLogs:
    """A record counts in the step of its own time, unless that step has ended or not begun: then it counts now."""

    def __init__(
        self,
        paths: Sequence[str | Path],
        channels: Channels,
        step: int,
        zone: tzinfo | None,
        layout: Layout | None,
        progress: Progress,
        say: Callable[[str], None],
    ) -> None:
        self._channels, self._step, self._zone, self._say = channels, step, zone, say
        self._next = progress.next_step
        self._pending = defaultdict(Counter, {step: Counter(dict(causes)) for step, causes in progress.pending})
        self._unread = 0
        self._logs: dict[str, _Log] = {}
        for name in live_names(paths):
            log = _Log(PipeFollower(), layout, progress.feeds.get(name, set()), FileReport(shown(name)))
            if name != STDIN:
                head, end = FileFollower.first_lines_and_end(Path(name))
                log.layout = layout or header_layout(as_text(head))
                report, found = FileReport(name), scan(head, ScanOptions(layout=log.layout))
                report.add(found)
                refuse_unusable(report, (kind for records in found.records for kind in records.kinds))
                log.feeds = log.feeds.union(*(records.feeds for records in found.records))
                start = Place() if self._next is None else end
                log.follower = FileFollower(Path(name), progress.places.get(name, start))
            self._logs[name] = log

    @property
    def ended(self) -> bool:
        return all(log.follower.ended for log in self._logs.values())

    def reports(self, channel: str) -> bool:
        """Whether a log of the channel's kind was named, or one whose kind is not known yet."""
        return any(log.reports(channel) for log in self._logs.values())

    def progress(self) -> Progress:
        return Progress(
            self._next,
            {name: log.follower.place for name, log in self._logs.items()},
            {name: log.feeds for name, log in self._logs.items()},
            [(step, list(causes.items())) for step, causes in self._pending.items()],
        )

    def read(self, now: int) -> None:
        """Take in the new lines, in step `now`."""
        for log in self._logs.values():
            for content in filter(None, log.follower.read()):
                found = scan(content, ScanOptions(log.before, log.layout))
                log.before = context(log.before, content)
                if found.unread and not log.report.unread:
                    self._say(f"{log.report.path}: cannot read the line {found.examples[0][1]!r}.")
                log.report.add(found)
                self._unread += found.unread
                for records in found.records:
                    log.feeds |= records.feeds
                    self._add(records, now)
        if self._next is None:
            self._next = min(self._pending, default=now)

    def steps(self, end: int) -> Iterator[LiveStep]:
        """Close the steps before `end`. Over a day with no line at all is a gap, and is passed over."""
        assert self._next is not None
        present = [log for log in self._logs.values() if log.follower.present]
        seen = [name for name in self._channels.names if any(log.reports(name) for log in present)]
        for active in [*sorted(step for step in self._pending if step < end), end]:
            gap = (active - self._next) * self._step > max(DAY, 2 * self._step)
            for step in range(min(active, end - 1) if gap else self._next, min(active + 1, end)):
                causes = self._pending.pop(step, Counter())
                counts: dict[str, int | None] = dict.fromkeys(self._channels.names) | dict.fromkeys(seen, 0)
                for (channel, _, _), count in causes.items():
                    counts[channel] = (counts.get(channel) or 0) + count
                unread, self._unread, self._next = self._unread, 0, step + 1
                yield LiveStep(step, counts, causes, unread, gap)

    def close(self) -> None:
        for log in self._logs.values():
            log.follower.close()

    def _add(self, records: Records, now: int) -> None:
        calendar = live_calendar(records.days, self._zone, date.today())
        steps = calendar.times(records.days, records.day, records.micros) // self._step
        steps = steps.clip(self._next or 0, max(now, self._next or 0))
        channels = [self._channels.of(kind) for kind in records.kinds]
        columns = (column.tolist() for column in (steps, records.kind, records.source, records.count))
        for (step, kind, source, count), times in Counter(zip(*columns, strict=True)).items():
            causes = self._pending[step]  # a record that counts nothing still shows that the step is no gap
            if channel := channels[kind]:
                cause = (channel, records.kinds[kind].signature, records.sources[source])
                causes[cause if cause in causes or len(causes) < _MOST_CAUSES else (*cause[:2], "")] += count * times


def live_names(paths: Sequence[str | Path]) -> list[str]:
    """The logs to follow. Rotated copies, which `auth.log*` also names, would count each line again."""
    names = sorted({STDIN if path == STDIN else str(Path(path).absolute()) for path in paths})
    return [name for name in names if not any(is_rotation_of(name, live) for live in names)]
