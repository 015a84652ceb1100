"""The chain of a defender whose memory is more than one number, estimated by playing against it.

The attacker then knows the defender by its statistic, in coarse bins, and by how likely it is to stop now. A best
response to that picture is a real attacker, so what it achieves bounds the defender's worst case from above.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import count

import numpy as np

from stoplab.defender.game.attacker import GameAttacker
from stoplab.defender.game.chains import BeliefChain, Transitions
from stoplab.defender.game.game import Game
from stoplab.defender.game.play import Duel
from stoplab.defender.problem.observations import Floats, normalized
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Custom
from stoplab.defender.problem.runner import Defender

ROWS = 150_000
BINS = 12
CHANCES = (1e-9, 0.5)  # edges of the classes of stop probability
_START = 0.05  # the probing attacker's, each row


def probe(game: Game, policy: Policy, seed: int) -> tuple[BeliefChain, Callable[[Defender], float]]:
    """The estimated chain, and the function that gives a defender's point on it."""
    transitions = np.zeros((2, game.stops, 2))
    transitions[0] = _START
    duel = Duel(policy, GameAttacker(game, np.array([0.0, 1.0]), transitions))
    chances = () if _randomizes_secretly(duel, seed) else CHANCES
    rows: list[tuple[float, ...]] = []
    for episode in count():
        for row, turn in enumerate(duel.turns(seed, episode)):
            rows.append((duel.defender.statistic, duel.defender.stop_probability, row, *turn[:3]))
        if len(rows) >= ROWS:
            break
    table = np.array(rows)
    row, state, level, stop = table[:, 2:].astype(int).T
    shares = np.linspace(0, 1, BINS + 1)[1:-1]
    edges = np.unique([np.quantile(table[state == each, 0], shares) for each in np.unique(state)]).tolist()
    size = (len(edges) + 1) * (len(chances) + 1)

    def point_of(statistic: float, chance: float) -> int:
        return bisect_right(edges, statistic) + (len(edges) + 1) * bisect_right(chances, chance)

    point = np.array([point_of(*seen[:2]) for seen in rows])
    decisions = np.zeros((game.stops, 2, size, 2))
    np.add.at(decisions, (level, state, point, stop), 1)
    steps, before = np.zeros((game.stops, 2, 3, size, size)), np.flatnonzero(row[1:])
    kind = state[before] + state[before + 1]  # quiet, onset, intrusion
    np.add.at(steps, (level[before], stop[before], kind, point[before], point[before + 1]), 1)
    # A pseudo-count of one row, distributed as over all numbers of stops left, covers the points that were never met.
    stops = normalized(decisions + normalized(decisions.sum(axis=(0, 1)) + 1e-9))[..., 1].swapaxes(0, 1)
    pooled = steps.sum(axis=(0, 1))
    steps = normalized(steps + normalized(pooled + normalized(pooled.sum(axis=1, keepdims=True) + 1e-9)))
    opening: Floats = normalized(np.bincount(point[row == 0], minlength=size).astype(float))
    chain = BeliefChain(np.arange(size + 0.0), opening, stops, lambda level, action: Transitions(*steps[level, action]))
    return chain, lambda defender: point_of(defender.statistic, defender.stop_probability)


def _randomizes_secretly(duel: Duel, seed: int) -> bool:
    """Whether a user's policy is random without showing its probability, which would then give its decision away."""
    rule = duel.defender.policy.rule
    if not isinstance(rule, Custom) or hasattr(rule.agent, "stop_probability"):
        return False
    return any(list(duel.turns(seed, episode, 0)) != list(duel.turns(seed, episode, 1)) for episode in range(50))
