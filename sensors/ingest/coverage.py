"""When a log was being written. Only then does the lack of a record mean a count of zero.

Steps are numbered from 1970, and a span is a row [first, last] of an array.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stoplab.sensors.dates import SECOND
from stoplab.sensors.ingest.calendars import Stream
from stoplab.sensors.records import HEARTBEAT, Records

Steps = NDArray[np.int64]
Spans = NDArray[np.int64]

_SHORTEST_GAP = 600 * SECOND  # between two files
_SHORTEST_OUTAGE = 120 * SECOND
_MISSED_BEATS = 5
_BEATS_TO_KNOW_THE_INTERVAL = 10


@dataclass(frozen=True)
class Activity:
    """The steps in which one stream has any line, and those in which it has a heartbeat. Both are sorted."""

    lines: Steps
    beats: Steps


def merged(spans: Spans, longest_pause: int) -> Spans:
    """Join spans that have at most `longest_pause` steps between them."""
    spans = spans[np.argsort(spans[:, 0])]
    reach = np.maximum.accumulate(spans[:, 1])
    breaks = np.flatnonzero(spans[1:, 0] - reach[:-1] - 1 > longest_pause)
    return np.column_stack([spans[np.r_[0, breaks + 1], 0], reach[np.r_[breaks, -1]]])


def inside(steps: Steps, spans: Spans) -> NDArray[np.bool_]:
    """Which steps are in any of the spans, which are sorted and apart."""
    span = np.searchsorted(spans[:, 0], steps, side="right") - 1
    return (span >= 0) & (steps <= spans[span, 1])


def coverage(
    stepped: Iterator[tuple[Stream, Records, Steps]], feeds: Mapping[Stream, set[str]], step: int, max_silence: int
) -> dict[str, Spans]:
    """The spans that each feed covers, from blocks of records and the step of each record."""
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
        feed: _covered(
            [each for stream, each in active.items() if feed in feeds[stream]], step, max_silence, first, last
        )
        for feed in sorted(set().union(*feeds.values()))
    }


def _distinct(steps: Steps) -> Steps:
    """As np.unique, which hashes, but several times faster on steps that are nearly in order."""
    steps = np.sort(steps, kind="stable")
    return steps[np.diff(steps, prepend=steps[:1] - 1) > 0]


def _covered(streams: Sequence[Activity], step: int, max_silence: int, first: int, last: int) -> Spans:
    """The spans that the streams of one feed cover, in a trace that runs from step `first` to `last`.

    Inside a file a silence is calm, up to `max_silence` microseconds or a few missed heartbeats. Between files, and
    before and after them, it is calm only if it is not much longer than the calm seen inside them.
    """
    limit = max_silence // step
    spans, longest_calm = [], 0
    for stream in streams:
        own_limit = limit
        if len(stream.beats) >= _BEATS_TO_KNOW_THE_INTERVAL:
            interval = int(np.median(np.diff(stream.beats)))
            own_limit = min(limit, max(_MISSED_BEATS * interval, _SHORTEST_OUTAGE // step))
        pauses = np.diff(stream.lines) - 1
        longest_calm = max(longest_calm, int(pauses[pauses <= own_limit].max(initial=0)))
        spans.append(merged(np.column_stack([stream.lines, stream.lines]), own_limit))
    calm = min(limit, max(2 * longest_calm, _SHORTEST_GAP // step))
    # Only the outer ends of a file reach out: an outage inside it stays one.
    ends = np.array([[first - 1] * 2, [last + 1] * 2, *(each[[0, -1], [0, 1]] for each in spans)])
    files = merged(ends, 0)
    bridges = np.column_stack([files[:-1, 1], files[1:, 0]])
    return merged(np.concatenate([*spans, bridges[bridges[:, 1] - bridges[:, 0] - 1 <= calm]]), 0).clip(first, last)
