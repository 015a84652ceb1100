"""The adaptive attacker: its strategy, and an object that plays it one row at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from operator import attrgetter

import numpy as np

from stoplab.defender.game.chains import refined
from stoplab.defender.game.game import Game
from stoplab.defender.game.mixed import GameFilter, Plan, look_up
from stoplab.defender.problem.observations import Floats, Integers
from stoplab.defender.problem.runner import Defender

defenders_statistic = attrgetter("statistic")


class Move(StrEnum):
    WAIT = "wait"
    START = "start"
    ABANDON = "abandon"


@dataclass(frozen=True, eq=False)
class GameAttacker:
    """The probability of starting, and of abandoning, as a function of one number that is linear between the knots.

    That number is the belief of the attacker's own filter if it has a `plan`, and else its `view` of the defender.
    """

    game: Game
    knots: Floats
    transitions: Floats  # [state, stops left - 1, knot]
    plan: Plan | None = None
    view: Callable[[Defender], float] = defenders_statistic


def expected_attacker(game: Game, plan: Plan) -> GameAttacker:
    """The attacker that a plan's filter expects. It follows that filter, whoever defends."""
    knots, _, onset, survivors = refined(plan)
    kept = survivors[:, 1:] / (game.survival[:, None] * knots[1:])
    transitions = np.array([onset / (1 - knots), 1 - np.column_stack([kept[:, 0], kept])])
    return GameAttacker(game, knots, np.clip(transitions, 0, 1), plan)


class Adversary:
    """An attacker in one episode after another, in the simulator or in a lab."""

    def __init__(self, attacker: GameAttacker, seed: int = 0) -> None:
        self.attacker = attacker
        self._filter = attacker.plan and GameFilter(attacker.game.averaged.model, attacker.plan)
        self.reset(seed)

    def reset(self, seed: int = 0) -> None:
        """Begin an episode."""
        self._random = np.random.default_rng([seed, 1])  # not the numbers of a defender with the same seed
        self._stops_left = self.attacker.game.stops
        self._opening, self.intruding = True, False
        if self._filter:
            self._filter.reset()

    def act(self, counts: Sequence[int] | Integers, defender: Defender) -> Move:
        """The move for a row, whose counts are in the order of the game's channels. Call it after `defender.observe`.

        Moves are simultaneous: the attacker reads the defender's statistic and its probability of stopping, and
        uses the decision itself only from the next row on.
        """
        attacker, left = self.attacker, self._stops_left
        if self._filter:
            if not self._opening:
                self._filter.update(counts, attacker.game.stops - left)
            self._filter.expect(left)
        seen = self._filter.belief if self._filter else attacker.view(defender)
        self._opening, self._stops_left = False, defender.stops_left
        probability = look_up(attacker.knots, attacker.transitions[int(self.intruding), left - 1], float(seen))
        if self._random.random() >= probability:
            return Move.WAIT
        self.intruding = not self.intruding
        return Move.START if self.intruding else Move.ABANDON
