"""A trace as a source of rows."""

from stoplab.common.errors import StoplabError
from stoplab.defender.sources import Row
from stoplab.traces.trace import Trace


class TraceSource:
    """The episodes of a trace, in a circle. A seed picks the one to begin with. Stops do not change a recording."""

    def __init__(self, trace: Trace) -> None:
        if not len(trace):
            raise StoplabError("The trace has no rows.")
        self.channels = tuple(trace.channels)
        self.conditions, self.from_lab = trace.conditions, trace.from_lab
        self._trace, self._in_force = trace, trace.stops_in_force
        self._bounds = trace.bounds()
        self._episode = -1

    def begin(self, seed: int | None) -> None:
        self._episode = (self._episode + 1 if seed is None else seed) % (len(self._bounds) - 1)
        self._rows = iter(range(self._bounds[self._episode], self._bounds[self._episode + 1]))

    def observe(self) -> Row | None:
        row, trace = next(self._rows, None), self._trace
        if row is None:
            return None
        intrusion = bool(trace.intrusion[row]) if trace.intrusion[row] >= 0 else None
        return Row(trace.counts[row].copy(), intrusion, int(self._in_force[row]))

    def stop(self) -> None:
        """The rows were recorded without it."""

    def close(self) -> None:
        """Nothing is held open."""
