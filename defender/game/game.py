"""The stopping game: zero-sum, with simultaneous moves.

After each row the defender continues or stops, and the attacker, who sees everything but that move, waits or makes its
own. Its first move starts the intrusion with the next row. Its second abandons the intrusion, which ends the game with
no reward for that row. The game also ends with the defender's last stop, and during an intrusion with probability
``prevention / l`` a row, where `l` is the number of stops left before the row's move.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.model import CONTINUE, MAX_STOPS, STOP, Model
from stoplab.defender.problem.observations import Floats

MAX_DISCOUNT = 0.9999
MAX_REWARD = 1e9


def averaged(model: Model) -> Model:
    """The model with any hidden regimes averaged out.

    The game's filters run on this one. A filter that tracks the regimes could be led to mistake an attack for load.
    """
    return replace(model, observations=model.observations.marginal())


@dataclass(frozen=True, eq=False)
class Game:
    """Only the observations of `model` matter. The defaults are the paper's, and rewards are the defender's."""

    model: Model
    stops: int = 7
    discount: float = 0.99
    stop_reward: float = 20.0  # divided by the stops left, as is the next
    false_stop_reward: float = -2.0
    intrusion_reward: float = -1.0
    prevention: float = 0.5

    def __post_init__(self) -> None:
        demands = {
            f"1 to {MAX_STOPS} stops": self.stops in range(1, MAX_STOPS + 1),
            f"a discount above 0 and at most {MAX_DISCOUNT}": 0 < self.discount <= MAX_DISCOUNT,
            f"a stop reward from 0 to {MAX_REWARD:g}": 0 <= self.stop_reward <= MAX_REWARD,
            f"a false stop reward below 0, down to {-MAX_REWARD:g}": -MAX_REWARD <= self.false_stop_reward < 0,
            f"an intrusion reward below 0, down to {-MAX_REWARD:g}": -MAX_REWARD <= self.intrusion_reward < 0,
            "a prevention probability from 0 and below 1": 0 <= self.prevention < 1,
        }
        for demand, met in demands.items():
            if not met:
                raise StoplabError(f"The game needs {demand}.")

    @property
    def parameters(self) -> dict[str, float]:
        return {field: getattr(self, field) for field in self.__dataclass_fields__ if field != "model"}

    @cached_property
    def rewards(self) -> Floats:
        """By [state, action, stops left - 1], unless the attacker abandons."""
        left, table = np.arange(1, self.stops + 1), np.zeros((2, 2, self.stops))
        table[0, STOP] = self.false_stop_reward / left
        table[1, STOP] = self.stop_reward / left
        table[1, CONTINUE] = self.intrusion_reward
        return table

    @cached_property
    def survival(self) -> Floats:
        """The probability that an intrusion lasts another row, by stops left - 1."""
        return 1 - self.prevention / np.arange(1, self.stops + 1)

    @cached_property
    def averaged(self) -> "Game":
        """The same game with any hidden regimes averaged out."""
        return replace(self, model=averaged(self.model))

    @cached_property
    def defenders_model(self) -> Model:
        """The model for a policy in this game to carry: the given one, unless it has another number of stops."""
        if self.model.stops == self.stops:
            return self.model
        return replace(self.model, stops=self.stops, discount=self.discount, rewards=self.rewards)

    def score(self, start: int | None, stop_rows: Sequence[int], rows: int, abandoned: bool = False) -> float:
        """The defender's reward for a recorded episode, in which the attacker may have abandoned in the last row.

        `start` is the intrusion's first row. Prevention is not drawn: each row counts by the probability that the
        intrusion has lasted until then, which gives the same mean with less noise.
        """
        reward, weight, level = 0.0, 1.0, self.stops - 1
        for row in range(rows - abandoned):
            state = int(start is not None and row >= start)
            stops = min(stop_rows.count(row), level + 1)  # in a lab, a late stop can share a row with the next
            paid = self.rewards[state, STOP if stops else CONTINUE, level + 1 - max(stops, 1) : level + 1]
            reward += weight * float(paid.sum())
            weight *= self.discount * (float(self.survival[level]) if state else 1)
            level -= stops
            if level < 0:
                break
        return reward
