"""The simulator as a source of rows."""

import numpy as np

from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import Integers
from stoplab.defender.simulator.compiled_simulator import patience
from stoplab.defender.simulator.sampling import Sampler
from stoplab.defender.sources import Row

_ROWS_AHEAD = 128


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
