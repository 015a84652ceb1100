"""The stopping problem.

The hidden state is 0 (quiet) or 1 (intrusion). Row 0 of an episode is quiet, and each later row starts the intrusion
with probability `intrusion_probability`. After each row the defender continues or stops, and is rewarded by the row's
state, the action and the stops left. The last stop ends the episode.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.observations import Floats, Integers, InvalidModel, Observations

CONTINUE, STOP = 0, 1
MAX_STOPS = 100
MAX_REWARD = 1e15
MIN_INTRUSION_PROBABILITY = 1e-9


@dataclass(frozen=True)
class Rewards:
    """The paper's rewards, and one for a stop with no intrusion, which the paper leaves at 0."""

    stop: float = 50.0
    service: float = 1.0
    intrusion: float = -10.0
    false_stop: float = 0.0

    def table(self, stops: int) -> Floats:
        table = np.empty((2, 2, stops))
        table[0, CONTINUE] = self.service
        table[1, CONTINUE] = self.service + self.intrusion / stops
        table[0, STOP] = self.false_stop
        table[1, STOP] = self.stop / (4 * np.arange(1, stops + 1))
        return table


RewardFunction = Callable[[bool, bool, int], float]


def tabulate(reward: RewardFunction, stops: int) -> Floats:
    """The reward table of a function of (intrusion, stop, stops_left)."""
    both, left = (False, True), range(1, stops + 1)
    return np.array([[[reward(state, stop, each) for each in left] for stop in both] for state in both], dtype=float)


@dataclass(frozen=True, eq=False)
class Model:
    """A validated stopping problem. `dataclasses.replace` gives a changed one."""

    observations: Observations
    intrusion_probability: float = 0.01
    stops: int = 1
    discount: float = 1.0
    rewards: Rewards | Floats = field(default_factory=Rewards)  # a table is [state, action, stops left - 1]
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not MIN_INTRUSION_PROBABILITY <= self.intrusion_probability < 1:
            problem = f"must be at least {MIN_INTRUSION_PROBABILITY:g} and below 1, not {self.intrusion_probability:g}."
            raise InvalidModel(["intrusion_probability"], problem)
        if not (isinstance(self.stops, int | np.integer) and 1 <= self.stops <= MAX_STOPS):
            raise InvalidModel(["stops"], f"must be a whole number from 1 to {MAX_STOPS}, not {self.stops}.")
        if not 0 < self.discount <= 1:
            raise InvalidModel(["discount"], f"must be above 0 and at most 1, not {self.discount:g}.")
        if self.reward_table.shape != (2, 2, self.stops):
            raise InvalidModel(
                ["rewards"], f"give a reward for each state and action, and 1 to {self.stops} stops left."
            )
        if not (np.abs(self.reward_table) <= MAX_REWARD).all():
            raise InvalidModel(["rewards"], f"each must be a number between {-MAX_REWARD:g} and {MAX_REWARD:g}.")
        self._check_that_stopping_pays()

    def _check_that_stopping_pays(self) -> None:
        later = 0.0
        for step, stop in self.reward_table[1].T:
            later = stop + self.discount * later
            if step >= (1 - self.discount) * later:
                problem = (
                    f"stopping never pays: each step of an intrusion still earns {step:g}, so it is best left to run. "
                    "Make the intrusion reward more negative, or lower the service reward or the number of stops."
                )
                raise InvalidModel(["rewards"], problem)

    @property
    def channels(self) -> tuple[str, ...]:
        return self.observations.names

    def columns_in(self, available: Sequence[str]) -> Integers:
        """Where each of this model's channels is among those of a trace, a lab or another model."""
        if missing := [name for name in self.channels if name not in available]:
            raise StoplabError(f"The policy needs the channel '{missing[0]}'. There are only: {', '.join(available)}.")
        return np.array([available.index(name) for name in self.channels])

    @cached_property
    def reward_table(self) -> Floats:
        """The rewards as [state, action, stops left - 1]."""
        rewards = self.rewards
        return rewards.table(self.stops) if isinstance(rewards, Rewards) else np.array(rewards, float, order="C")


def informed_values(model: Model) -> Floats:
    """What each action is worth to a defender who sees the state, as [state, action, stops left - 1]."""
    p, discount = model.intrusion_probability, model.discount
    values = model.reward_table.copy()
    quiet = intrusion = 0.0  # the best values with one stop fewer
    for level in np.moveaxis(values, 2, 0):
        level[0, STOP] += discount * ((1 - p) * quiet + p * intrusion)
        level[1, STOP] += discount * intrusion
        intrusion = level[1, STOP]
        waiting = (level[0, CONTINUE] + discount * p * intrusion) / (1 - discount + discount * p)
        quiet = max(waiting, level[0, STOP])
        level[0, CONTINUE] += discount * ((1 - p) * quiet + p * intrusion)
        level[1, CONTINUE] += discount * intrusion
    return values


def regrets(model: Model) -> Floats:
    """What each action gives up against the best, for one who sees the state, as [state, action, stops left - 1].

    Any policy's value is the upper bound less its expected sum of these.
    """
    values = informed_values(model)
    return values.max(axis=1, keepdims=True) - values


def upper_bound(model: Model) -> float:
    """The value of a defender who sees the state."""
    return float(informed_values(model)[0, :, -1].max())
