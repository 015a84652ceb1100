"""The first pass over a set of logs: read each once, learn what it holds, and put its records aside on disk.

Dates cannot be settled until every line has been seen, and standard input cannot be read twice.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, starmap
from typing import IO

import numpy as np
from isal.isal_zlib import crc32
from msgspec.structs import replace

from stoplab.common.errors import StoplabError
from stoplab.sensors.dates import SECOND, Day
from stoplab.sensors.formats.log_files import blocks, shown
from stoplab.sensors.formats.scanning import EXAMPLES, Scan, ScanOptions, scan
from stoplab.sensors.formats.table import Layout, is_snort_row
from stoplab.sensors.ingest.calendars import Stream
from stoplab.sensors.ingest.workers import Result, shared_out
from stoplab.sensors.records import ALERTS, Kind, Records

MAX_KINDS = 200_000  # past it, a new message is tallied under its rule alone
_PATIENCE = 8  # blocks with no record, after which a file is of no known kind
_FINGERPRINTS = 2000
_NO_PRIORITY = {
    "csv": "Snort 2's alert_csv cannot give one, so use alert_fast. In Snort 3, add priority to alert_csv's fields and "
    "name the columns with --columns",
    "json": "Add it in snort.lua: alert_json = { fields = 'seconds timestamp rule msg class priority proto src_addr' }",
}


@dataclass
class FileReport:
    path: str
    formats: list[str] = field(default_factory=list)
    lines: int = 0
    records: int = 0
    unread: int = 0
    examples: list[tuple[int, str]] = field(default_factory=list)  # unread lines and their numbers

    def add(self, found: Scan) -> None:
        self.examples = [*self.examples, *((self.lines + line, text) for line, text in found.examples)][:EXAMPLES]
        self.formats = list(dict.fromkeys([*self.formats, *(records.format for records in found.records)]))
        self.lines += found.lines
        self.records += sum(map(len, found.records))
        self.unread += found.unread


class Survey:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._spooled: list[tuple[Stream, int, int]] = []  # each with its offset and size
        self.files: list[FileReport] = []
        self.days: dict[Stream, set[Day]] = defaultdict(set)
        self.feeds: dict[Stream, set[str]] = defaultdict(set)
        self.totals: Counter[Kind] = Counter()
        self.notes: list[str] = []
        self._contents: dict[tuple[int, int], str] = {}
        self._first_alerts: dict[Stream, set[tuple[int, str]]] = defaultdict(set)

    def read(self, path: str, layout: Layout | None) -> None:
        report = FileReport(shown(path))
        totals: Counter[Kind] = Counter()
        size = checksum = 0

        def checked() -> Iterator[tuple[bytes, ScanOptions]]:
            nonlocal size, checksum
            for content, setting in blocks(path, layout):
                size, checksum = size + len(content), crc32(content, checksum)
                yield content, setting

        for number, found in enumerate(shared_out(scan, checked())):
            report.add(found)
            for records in found.records:
                self._add(Stream(report.path, records.format), records, totals)
            if number >= _PATIENCE and report.unread and not report.records:
                break
        refuse_unusable(report, totals)
        streams = [Stream(report.path, format) for format in report.formats]
        if not report.records:
            self.notes.append(f"{report.path} is empty.")
        elif not any(self.feeds[stream] for stream in streams):
            raise StoplabError(f"{report.path} has no line of sshd, vsftpd, Snort or Suricata. Leave it out.")
        if report.records and (twin := self._contents.setdefault((size, checksum), report.path)) != report.path:
            self.notes.append(f"{report.path} is a copy of {twin}, and was counted once.")
            self._forget(streams)
            return
        self._forget([stream for stream in streams if not self.feeds[stream]])
        self.files.append(report)
        self.totals += totals

    def each(self, work: Callable[[Stream, Records], Result], in_workers: bool = False) -> Iterator[Result]:
        """Do `work` on everything that was read. The spool is a nameless file that only this object writes."""

        def unspooled(content: bytes, stream: Stream) -> Result:
            return work(stream, pickle.loads(content))

        jobs = ((self._read_back(offset, size), stream) for stream, offset, size in self._spooled)
        return shared_out(unspooled, jobs) if in_workers else starmap(unspooled, jobs)

    def names_zones(self, feed: str) -> bool:
        return any(day.zone for stream, days in self.days.items() if feed in self.feeds[stream] for day in days)

    def refuse_repeats(self) -> None:
        """Suricata writes each alert to both fast.log and eve.json, and `*` names them both."""
        for (one, these), (other, those) in combinations(self._first_alerts.items(), 2):
            if one.format != other.format and len(these & those) > min(len(these), len(those)) / 2:
                raise StoplabError(
                    f"{one.file} and {other.file} hold the same alerts in two formats, which would count twice. "
                    "Leave one of them out."
                )

    def _read_back(self, offset: int, size: int) -> bytes:
        self._spool.seek(offset)
        return self._spool.read(size)

    def _forget(self, streams: list[Stream]) -> None:
        self._spooled = [each for each in self._spooled if each[0] not in streams]
        for stream in streams:
            for by_stream in (self.days, self.feeds, self._first_alerts):
                by_stream.pop(stream, None)

    def _add(self, stream: Stream, records: Records, totals: Counter[Kind]) -> None:
        self._spooled.append((stream, self._spool.tell(), self._spool.write(pickle.dumps(records, -1))))
        self.days[stream].update(records.days)
        self.feeds[stream] |= records.feeds
        counts = np.bincount(records.kind, records.count, len(records.kinds)).astype(np.int64).tolist()
        for kind, count in zip(records.kinds, counts, strict=True):
            if kind.feed and count:
                fits = len(totals) < MAX_KINDS or kind in totals
                totals[kind if fits else replace(kind, signature=kind.rule)] += count
        if ALERTS in records.feeds and len(seen := self._first_alerts[stream]) < _FINGERPRINTS:
            # A rule and a time to the microsecond, less the hour, which depends on the zone.
            pairs = zip(records.micros[:_FINGERPRINTS].tolist(), records.kind.tolist(), strict=False)
            seen |= {
                (at % (900 * SECOND), rule) for at, kind in pairs if at % 1000 and (rule := records.kinds[kind].rule)
            }


def refuse_unusable(report: FileReport, kinds: Iterable[Kind]) -> None:
    """Refuse a log that would otherwise read as calm, or as nothing but warnings."""
    name = report.path
    if not report.records and report.unread:
        number, text = report.examples[0]
        if is_snort_row(text):
            raise StoplabError(f"{name} is CSV with no header, in no known layout. Name its columns with --columns.")
        raise StoplabError(
            f"{name} is of no known kind: line {number} is {text!r}. Stoplab reads Snort's and Suricata's alerts "
            "(fast, full, CSV, one JSON object a line) and the logs of sshd and vsftpd, each line with its date."
        )
    alerts = [kind for kind in kinds if kind.feed == ALERTS]
    if alerts and all(kind.priority is None for kind in alerts):
        advice = _NO_PRIORITY.get(report.formats[0], "Give the rules a classtype or a priority")
        raise StoplabError(f"{name} has no priorities, so severe alerts cannot be told from warnings. {advice}.")
