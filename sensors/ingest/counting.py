"""The second pass over a set of logs: from their records to the rows of a trace, and the events behind them."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stoplab.sensors.channels import STANDARD, Channels, standard_channel
from stoplab.sensors.ingest.coverage import Steps
from stoplab.sensors.records import Records
from stoplab.traces.events import TOP, Event
from stoplab.traces.trace import MISSING, Trace

_ENCODER = msgspec.json.Encoder()


@dataclass(frozen=True)
class Counted:
    """What a block of records adds to a trace."""

    cells: NDArray[np.int64]  # of the flattened counts, each once
    counts: NDArray[np.int64]
    totals: NDArray[np.int64]  # of the standard channels
    events: bytes


def count(trace: Trace, row_steps: Steps, channels: Channels, records: Records, steps: Steps, events: bool) -> Counted:
    """Count the records, which fall in `steps`. Those in no row, or in a missing cell, are left out."""
    columns = {name: index for index, name in enumerate(trace.channels)}
    channel = np.array([columns.get(channels.of(kind) or "", -1) for kind in records.kinds])
    standard = np.array([STANDARD.index(standard_channel(kind)) for kind in records.kinds])
    keep = np.flatnonzero(channel[records.kind] >= 0)
    row = np.minimum(np.searchsorted(row_steps, steps[keep]), len(row_steps) - 1)
    seen = (row_steps[row] == steps[keep]) & (trace.counts[row, channel[records.kind[keep]]] != MISSING)
    keep, row = keep[seen], row[seen]

    sources = np.array([*records.sources, ""], object)
    shape = (len(trace), len(records.kinds), len(sources))
    row, kind, source, count = _summed((row, records.kind[keep], records.source[keep]), shape, records.count[keep])
    cells, counts = _summed((row * len(columns) + channel[kind],), (trace.counts.size,), count)
    totals = np.bincount(standard[kind], count, len(STANDARD)).astype(np.int64)
    if not events:
        return Counted(cells, counts, totals, b"")

    # A step's few largest pairs of signature and source get a line each, and so does the rest of each signature.
    by_size = np.argsort((row << 32) - np.minimum(count, 2**31))
    source[by_size[np.arange(len(row)) - np.searchsorted(row, row) >= TOP]] = len(sources) - 1
    row, kind, source, count = _summed((row, kind, source), shape, count)
    names = np.array(trace.channels, object)[channel]
    signatures = np.array([each.signature for each in records.kinds], object)
    fields = (trace.episode[row], trace.step[row], names[kind], count, signatures[kind], sources[source])
    return Counted(cells, counts, totals, _ENCODER.encode_lines(map(Event, *(each.tolist() for each in fields))))


def _summed(keys: tuple[NDArray[Any], ...], shape: tuple[int, ...], counts: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """The different keys in order, as columns, and then the sum of each one's counts."""
    flat = np.ravel_multi_index(keys, shape)
    order = np.argsort(flat)
    firsts = np.flatnonzero(np.diff(flat[order], prepend=-1))
    return *(key[order[firsts]] for key in keys), np.add.reduceat(counts[order], firsts, dtype=np.int64)
