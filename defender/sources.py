"""Where rows come from: the simulator, a recorded trace or a live lab."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from stoplab.defender.arena import patience
from stoplab.defender.model import Model
from stoplab.defender.observations import Integers
from stoplab.defender.sampling import Sampler
from stoplab.errors import StoplabError

if TYPE_CHECKING:
    from stoplab.stream.trace import Trace

_ROWS_AHEAD = 128


class Row(NamedTuple):
    counts: Integers  # in the source's channel order, with -1 for a missing one; the caller's to keep
    intrusion: bool | None  # None if unknown
    stops_in_force: int | None = None  # if they are not the stops that the source was told of, as in a recording


class Source(Protocol):
    @property
    def channels(self) -> tuple[str, ...]: ...

    def begin(self, seed: int | None) -> None:
        """Begin an episode: the first of those that the seed stands for, or with None the next one."""

    def observe(self) -> Row | None:
        """The next row, or None if the episode has run out."""

    def stop(self) -> None:
        """Put the next stop in force."""

    def close(self) -> None: ...


class SimulatedSource:
    """After `begin(seed)` its episodes are, in order, those that `simulate` plays with that seed."""

    def __init__(self, model: Model) -> None:
        self.channels = model.channels
        self._model, self._patience = model, patience(model)
        self._seed, self._episode = int(np.random.default_rng().integers(2**63)), -1

    def begin(self, seed: int | None) -> None:
        self.select(*((self._seed, self._episode + 1) if seed is None else (seed % 2**63, 0)))

    def select(self, seed: int, episode: int, start: int | None = None) -> None:
        """Begin one particular episode, and if `start` is given, let the intrusion start in that row."""
        self._seed, self._episode = seed, episode
        self._sampler = Sampler(self._model, seed, episode, start)
        self.start = self._sampler.start
        self._row = self._taken = 0
        self._ahead: list[Integers] = []

    def observe(self) -> Row | None:
        if self._row == self.start + self._patience:
            return None
        if not self._ahead:
            self._ahead = list(self._sampler.draw(_ROWS_AHEAD, self._taken)[::-1])
        self._row += 1
        return Row(self._ahead.pop(), self._row > self.start)

    def stop(self) -> None:
        self._taken += 1
        if self._taken < self._model.observations.variants:
            self._sampler.put_back(len(self._ahead))
            self._ahead = []

    def close(self) -> None:
        """Nothing is held open."""


class TraceSource:
    """The episodes of a trace, in a circle. A seed picks the one to begin with. Stops do not change a recording."""

    def __init__(self, trace: "Trace") -> None:
        if not len(trace):
            raise StoplabError("The trace has no rows.")
        self.channels = tuple(trace.channels)
        self._trace = trace
        self._bounds = trace.bounds()
        self._episode = -1

    def begin(self, seed: int | None) -> None:
        self._episode = (self._episode + 1 if seed is None else seed) % (len(self._bounds) - 1)
        self._rows = iter(range(self._bounds[self._episode], self._bounds[self._episode + 1]))

    def observe(self) -> Row | None:
        row, trace = next(self._rows, None), self._trace
        if row is None:
            return None
        in_force = 0 if trace.stops_taken is None else max(int(trace.stops_taken[row]), 0)
        intrusion = bool(trace.intrusion[row]) if trace.intrusion[row] >= 0 else None
        return Row(trace.counts[row].copy(), intrusion, in_force)

    def stop(self) -> None:
        """The rows were recorded without it."""

    def close(self) -> None:
        """Nothing is held open."""
