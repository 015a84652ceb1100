"""The rows of an ingested trace: which steps get one, which are missing, and which are intrusions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoplab.common.errors import StoplabError
from stoplab.sensors.channels import feed_of
from stoplab.sensors.dates import DAY, iso, repeated
from stoplab.sensors.ingest.coverage import Spans, Steps, inside, merged
from stoplab.sensors.ingest.windows import Window, unix_micros
from stoplab.traces.trace import MISSING, Trace

MAX_STEPS = 10_000_000
MAX_CELLS = 50_000_000
_LONGEST_HOLE = 30 * DAY  # a longer time that no log covers gets no rows, and a new episode follows it


@dataclass(frozen=True)
class Timeline:
    steps: Steps  # of each row, counted from 1970
    length: int  # of a step, in microseconds
    zone: tzinfo | None  # of times that name none

    def rows_of(self, window: Window) -> slice:
        first, last = window.steps(self.length, self.zone)
        start, end = np.searchsorted(self.steps, [first, last + 1]).tolist()
        if start == end:
            raise StoplabError(
                f"The window '{window.text}' is outside the logs, which run {_extent(self.steps, self.length)}. "
                "Check it, and --year and --timezone."
            )
        return slice(start, end)

    def seen(self, spans: Spans, gaps: Sequence[Window], wall_clock: bool) -> NDArray[np.bool_]:
        """The rows in which a feed was observed. A wall clock never shows the second of two hours that look alike."""
        seen = inside(self.steps, spans)
        for gap in gaps:
            seen[self.rows_of(gap)] = False
        if wall_clock:
            starts = self.steps * self.length
            seen &= ~(repeated(starts, self.zone) & repeated(starts + self.length - 1, self.zone))
        return seen

    def blank_trace(
        self,
        channels: tuple[str, ...],
        seen: Mapping[str, NDArray[np.bool_]],
        intrusions: Sequence[Window],
        provenance: dict[str, Any],
    ) -> Trace:
        """Zeros where a feed was seen. An intrusion lasts to the end of its episode, so its end starts a new one."""
        rows = len(self.steps)
        intrusion = np.full(rows, 0 if intrusions else MISSING)
        for window in intrusions:
            intrusion[self.rows_of(window)] = 1
        begins = np.r_[True, (np.diff(self.steps) > 1) | (np.diff(intrusion) < 0)]
        episode = np.cumsum(begins)
        step = np.arange(rows) - np.flatnonzero(begins)[episode - 1] + 1
        counts = np.full((rows, len(channels)), MISSING)
        for column, name in enumerate(channels):
            if feed_of(name) in seen:
                counts[seen[feed_of(name)], column] = 0
        time = (self.steps * self.length).view("datetime64[us]")
        return Trace(episode, step, intrusion, channels, counts, time, provenance=provenance)


def timeline(
    spans: Sequence[Spans],
    length: int,
    zone: tzinfo | None,
    since: datetime | None,
    until: datetime | None,
    channels: int,
) -> Timeline:
    periods = merged(np.concatenate(spans), _LONGEST_HOLE // length)
    extent = _extent(periods.ravel(), length)
    if since:
        periods[:, 0] = np.maximum(periods[:, 0], unix_micros(since, zone) // length)
    if until:
        periods[:, 1] = np.minimum(periods[:, 1], (unix_micros(until, zone) - 1) // length)
    count, limit = int(np.maximum(periods[:, 1] - periods[:, 0] + 1, 0).sum()), min(MAX_STEPS, MAX_CELLS // channels)
    if not count:
        raise StoplabError(f"The logs run {extent}, and have nothing between --since and --until.")
    if count > limit:
        raise StoplabError(
            f"The logs run {extent}, which makes {count:,} steps, over the limit of {limit:,}. "
            "Choose a longer --step, or a part of the logs with --since and --until."
        )
    return Timeline(np.concatenate([np.arange(first, last + 1) for first, last in periods]), length, zone)


def _extent(steps: Steps, length: int) -> str:
    return f"from {iso(steps[0] * length)} to {iso((steps[-1] + 1) * length)}"
