"""The first pass over a set of logs: read each once, learn what it holds, and put its records aside on disk.

Dates cannot be settled until every line has been seen, and standard input cannot be read twice.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, combinations, islice
from typing import IO

import numpy as np
from isal.isal_zlib import crc32

from stoplab.errors import StoplabError
from stoplab.sensors.calendars import Stream
from stoplab.sensors.dates import SECOND, Day
from stoplab.sensors.formats.table import Layout, is_snort_row
from stoplab.sensors.log_files import blocks, shown
from stoplab.sensors.records import ALERTS, Kind, Records
from stoplab.sensors.scanning import EXAMPLES, Block, Scan, scan

MAX_KINDS = 200_000  # past it, a new message is tallied under its rule alone
_BLOCKS_BEFORE_WORKERS = 4
_MAX_WORKERS = 8
_PATIENCE = 8  # blocks with no record, after which a file is of no known kind
_FINGERPRINTS = 2000
NO_PRIORITY = {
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


class Survey:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self.files: list[FileReport] = []
        self.days: dict[Stream, set[Day]] = defaultdict(set)
        self.feeds: dict[Stream, set[str]] = defaultdict(set)
        self.totals: Counter[Kind] = Counter()
        self.notes: list[str] = []
        self._contents: dict[tuple[int, int], str] = {}
        self._first_alerts: dict[Stream, set[tuple[int, str]]] = defaultdict(set)

    def read(self, path: str, layout: Layout | None, advance: Callable[[int], None]) -> None:
        report, start = FileReport(shown(path)), self._spool.tell()
        totals: Counter[Kind] = Counter()
        size = checksum = 0
        for number, (block, found) in enumerate(_scanned(blocks(path, layout))):
            size, checksum = size + len(block.content), crc32(block.content, checksum)
            report.examples += [(report.lines + line, text) for line, text in found.examples][
                : EXAMPLES - len(report.examples)
            ]
            report.lines += found.lines
            report.unread += found.unread
            for records in found.records:
                self._add(report, records, totals)
            if number >= _PATIENCE and report.unread and not report.records:
                break
            advance(len(block.content))
        self._check(report, totals)
        if report.records and (twin := self._contents.setdefault((size, checksum), report.path)) != report.path:
            self.notes.append(f"{report.path} is a copy of {twin}, and was counted once.")
            self._spool.truncate(self._spool.seek(start))
            for format in report.formats:
                for by_stream in (self.days, self.feeds, self._first_alerts):
                    by_stream.pop(Stream(report.path, format), None)
            return
        self.files.append(report)
        self.totals += totals

    def records(self) -> Iterator[tuple[Stream, Records]]:
        """Everything that was read. The spool is a nameless file that only this object writes."""
        end = self._spool.seek(0, os.SEEK_END)
        self._spool.seek(0)
        while self._spool.tell() < end:
            yield pickle.load(self._spool)

    def refuse_repeats(self) -> None:
        """Suricata writes each alert to both fast.log and eve.json, and `*` names them both."""
        for (one, these), (other, those) in combinations(self._first_alerts.items(), 2):
            if one.format != other.format and len(these & those) > min(len(these), len(those)) / 2:
                raise StoplabError(
                    f"{one.file} and {other.file} hold the same alerts in two formats, which would count twice. "
                    "Leave one of them out."
                )

    def _add(self, report: FileReport, records: Records, totals: Counter[Kind]) -> None:
        stream = Stream(report.path, records.format)
        pickle.dump((stream, records), self._spool, pickle.HIGHEST_PROTOCOL)
        self.days[stream].update(records.days)
        self.feeds[stream] |= records.feeds
        report.records += len(records)
        if records.format not in report.formats:
            report.formats.append(records.format)
        counts = np.bincount(records.kind, records.count, len(records.kinds)).astype(np.int64).tolist()
        for kind, count in zip(records.kinds, counts, strict=True):
            if kind.feed and count:
                totals[kind if len(totals) < MAX_KINDS or kind in totals else kind._replace(signature=kind.rule)] += (
                    count
                )
        if ALERTS in records.feeds and len(seen := self._first_alerts[stream]) < _FINGERPRINTS:
            # A rule and a time to the microsecond, less the hour, which depends on the zone.
            pairs = zip(records.micros[:_FINGERPRINTS].tolist(), records.kind.tolist(), strict=False)
            seen |= {
                (at % (900 * SECOND), rule) for at, kind in pairs if at % 1000 and (rule := records.kinds[kind].rule)
            }

    def _check(self, report: FileReport, totals: Counter[Kind]) -> None:
        name = report.path
        if not report.records and report.unread:
            number, text = report.examples[0]
            if is_snort_row(text):
                raise StoplabError(
                    f"{name} is CSV with no header, in no layout that is known. Name them with --columns."
                )
            raise StoplabError(
                f"{name} is of no known kind: line {number} is {text!r}. Stoplab reads Snort's and Suricata's alerts "
                "(fast, full, CSV, one JSON object a line) and the logs of sshd and vsftpd, each line with its date."
            )
        if not report.records:
            self.notes.append(f"{name} is empty.")
        elif not any(self.feeds[Stream(name, format)] for format in report.formats):
            raise StoplabError(f"{name} is a system log with no line of sshd, vsftpd, Snort or Suricata. Leave it out.")
        alerts = [kind for kind in totals if kind.feed == ALERTS]
        if alerts and all(kind.priority is None for kind in alerts):
            mend = NO_PRIORITY.get(report.formats[0], "Give the rules a classtype or a priority")
            raise StoplabError(f"{name} has no priorities, so severe alerts cannot be told from warnings. {mend}.")


def _scanned(source: Iterator[Block]) -> Iterator[tuple[Block, Scan]]:
    """Each block with its scan, in order. A long file is shared among forked workers, where forking is safe."""
    yield from ((block, scan(block)) for block in islice(source, _BLOCKS_BEFORE_WORKERS))
    workers = min(len(os.sched_getaffinity(0)), _MAX_WORKERS) if sys.platform == "linux" else 1
    if workers == 1 or threading.active_count() > 1 or multiprocessing.current_process().daemon:
        yield from ((block, scan(block)) for block in source)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _leave_signals_to_parent) as pool:
        waiting: deque[tuple[Block, Future[Scan]]] = deque()
        for block in chain(source, [None]):
            if block:
                waiting.append((block, pool.submit(scan, block)))
            while len(waiting) > (2 * workers if block else 0):
                done, future = waiting.popleft()
                yield done, future.result()


def _leave_signals_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
