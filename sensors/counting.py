"""The second pass over a set of logs: from their records to the rows of a trace, and the events behind them."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from stoplab.sensors.channels import STANDARD, Channels, standard_channel
from stoplab.sensors.coverage import Steps
from stoplab.sensors.records import Records
from stoplab.stream.trace import MISSING, Trace
from stoplab.stream.trace_events import TOP, Event

_ENCODER = msgspec.json.Encoder()


@dataclass(frozen=True)
class Counted:
    """The records of a block that count in a trace."""

    records: Records
    row: NDArray[np.int64]
    channel: NDArray[np.int64]  # by kind
    kind: NDArray[np.int32]
    source: NDArray[np.int32]
    count: NDArray[np.int32]

    def standard_totals(self) -> Iterator[tuple[str, int]]:
        standard = np.array([STANDARD.index(standard_channel(kind)) for kind in self.records.kinds])
        return zip(STANDARD, np.bincount(standard[self.kind], self.count, 3).astype(int).tolist(), strict=True)


def add(trace: Trace, row_steps: Steps, channels: Channels, records: Records, steps: Steps) -> Counted:
    """Add the records, which fall in `steps`, to the trace's counts. Those in a missing cell or in no row are left."""
    columns = {name: index for index, name in enumerate(trace.channels)}
    channel = np.array([columns.get(channels.of(kind) or "", -1) for kind in records.kinds])
    row = np.minimum(np.searchsorted(row_steps, steps), len(row_steps) - 1)
    column = channel[records.kind]
    keep = (column >= 0) & (row_steps[row] == steps) & (trace.counts[row, column] != MISSING)
    row, count = row[keep], records.count[keep]
    np.add.at(trace.counts.reshape(-1), row * len(columns) + column[keep], count.astype(np.int64))
    return Counted(records, row, channel, records.kind[keep], records.source[keep], count)


def event_lines(trace: Trace, counted: Counted) -> bytes:
    """A line for each of a step's few largest pairs of signature and source, and one for the rest of each signature."""
    if not len(counted.row):
        return b""
    records = counted.records
    sources = np.array([*records.sources, ""], object)
    shape = (len(trace), len(records.kinds), len(sources))

    def summed(columns: tuple[NDArray[np.integer], ...], count: NDArray[np.integer]) -> tuple[NDArray[np.int64], ...]:
        keys, which = np.unique(np.ravel_multi_index(columns, shape), return_inverse=True)
        return *np.unravel_index(keys, shape), np.bincount(which, count).astype(np.int64)

    row, kind, source, count = summed((counted.row, counted.kind, counted.source), counted.count)
    by_size = np.lexsort((-count, row))
    source[by_size[np.arange(len(row)) - np.searchsorted(row, row) >= TOP]] = len(sources) - 1
    row, kind, source, count = summed((row, kind, source), count)

    names = np.array(trace.channels, object)[counted.channel]
    signatures = np.array([each.signature for each in records.kinds], object)
    columns = (trace.episode[row], trace.step[row], names[kind], count, signatures[kind], sources[source])
    return _ENCODER.encode_lines(list(map(Event, *(column.tolist() for column in columns))))
