"""Writing a lab's trace while it is recorded, so that a kill or a full disk loses no finished step."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs, writing
from stoplab.common.priorities import alert_channel
from stoplab.protos.events_pb2 import Event
from stoplab.stream.steps import CHANNELS
from stoplab.traces.csv_file import csv_line
from stoplab.traces.events import events_path
from stoplab.traces.files import check_trace_path, read_trace, write_trace
from stoplab.traces.meta import meta_path, read_meta, write_meta
from stoplab.traces.trace import Trace

HEADER = csv_line(["episode", "step", "intrusion", *CHANNELS, "time", "stops_taken", "attacker_action", "late"])


def describe_events(events: Iterable[Event]) -> Iterator[dict[str, Any]]:
    """Each alert and login, with the keys of an events file."""
    for event in events:
        if event.HasField("alert"):
            alert = event.alert
            yield {
                "channel": alert_channel(alert.priority),
                "count": 1,
                "signature": alert.signature,
                "source": alert.source,
                "destination": alert.destination,
                "priority": alert.priority,
            }
        elif event.HasField("login"):
            login = event.login
            yield {
                "channel": "logins",
                "count": login.attempts,
                "signature": f"{'accepted' if login.accepted else 'failed'} login",
                "source": login.source,
                "host": event.sensor,
                "user": login.user,
            }


def growing_path(trace_path: Path) -> Path:
    """The CSV file to which rows are appended. A Parquet trace is made from it at the end."""
    return trace_path if trace_path.suffix.lower() == ".csv" else Path(f"{trace_path}.partial.csv")


def trace_files(*paths: str | Path) -> list[Path]:
    """Each trace, with the events and the provenance that lie beside it."""
    metas = [meta_path(path) for path in paths if Path(path).suffix.lower() != ".parquet"]
    return [*map(Path, paths), *map(events_path, paths), *metas]


def recording_files(trace_path: Path) -> list[Path]:
    """Every file that a `Recorder` writes."""
    check_trace_path(trace_path)
    growing = growing_path(trace_path)
    files = list(dict.fromkeys([*trace_files(trace_path), growing, meta_path(growing)]))
    with writing(trace_path):
        if any(file.is_fifo() or file.is_char_device() for file in files):
            raise OSError("a recording is read back, so it cannot go to a pipe or a device")
    return files


def check_recording(
    trace_path: Path, inputs: Iterable[str | None] = (), overwrite: bool = False
) -> tuple[int, dict[str, Any]] | None:
    """Apply `check_outputs`. Returns the whole rows and the provenance of a recording that may be continued."""
    files, growing = recording_files(trace_path), growing_path(trace_path)
    check_outputs(files, inputs, overwrite=True)
    if overwrite:
        return None
    with suppress(StoplabError, OSError):  # what cannot be read is no recording
        if not growing.exists():
            trace = read_trace(trace_path)
            return len(trace), trace.provenance
        with growing.open("rb") as file:
            if file.readline() == HEADER.encode():
                return sum(line.endswith(b"\n") for line in file), read_meta(growing)
    check_outputs(files)
    return None


class Recorder(AbstractContextManager["Recorder"]):
    """Any thread may write. With `resume`, it goes on after the rows that are there; without, it replaces them."""

    def __init__(self, path: str | Path, provenance: Mapping[str, Any], resume: bool = False) -> None:
        self.path = Path(path)
        self.rows = self._episodes = 0
        self._growing = growing_path(self.path)
        self._lock = threading.Lock()
        if resume and not self._growing.exists():
            write_trace(read_trace(self.path), self._growing)
        write_meta(self._growing, provenance)
        with writing(path):
            self._table, self._events = (_Lines(each, resume) for each in (self._growing, events_path(self.path)))
        if not self._table.size:
            self._append(self._table, HEADER)
        elif self._table.size > len(HEADER):
            before = read_trace(self._growing)
            self.rows, self._episodes = len(before), int(before.episode.max())
            # The events of a step whose row was never written belong to an episode of their own.
            self._episodes += self._events.size > 0

    def next_episode(self) -> int:
        with self._lock:
            self._episodes += 1
            return self._episodes

    def write(self, cells: Sequence[object], event_lines: Iterable[str]) -> None:
        """One row, in the order of HEADER. Its events go first, so that no row lacks them."""
        with self._lock:
            self._append(self._events, "".join(event_lines))
            self._append(self._table, csv_line(cells))
            self.rows += 1

    def finish(self) -> Trace:
        """Put each episode's rows together, in the format that the path names."""
        self.close()
        trace = read_trace(self._growing)
        write_trace(trace, self.path)
        if self._growing != self.path:
            self._growing.unlink()
            meta_path(self._growing).unlink()
        return trace

    def close(self) -> None:
        self._table.close()
        self._events.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _append(self, file: "_Lines", text: str) -> None:
        with writing(self.path, f"Its {self.rows:,} finished steps are safe."):
            file.append(text.encode())


class _Lines:
    """A file that holds only whole lines."""

    def __init__(self, path: Path, keep: bool) -> None:
        self._file = path.open("ab+", buffering=0)
        self.size = 0
        if keep:
            tail = self._file.seek(max(path.stat().st_size - 2**20, 0))
            self.size = tail + self._file.read().rfind(b"\n") + 1
        self._file.truncate(self.size)

    def append(self, lines: bytes) -> None:
        try:
            written = 0
            while written < len(lines):
                written += self._file.write(lines[written:])
        except OSError:
            self._file.truncate(self.size)
            raise
        self.size += written

    def close(self) -> None:
        if not self._file.closed:
            os.fsync(self._file.fileno())
            self._file.close()
