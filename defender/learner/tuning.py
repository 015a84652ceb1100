"""Fitting the levels of the count rules to a model, by direct search on common random numbers."""

from collections.abc import Callable
from functools import cache

import numpy as np

from stoplab.defender.problem.model import Model, regrets
from stoplab.defender.problem.observations import Floats
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Cusum, MovingSum
from stoplab.defender.simulator.compiled_simulator import CompiledSimulator, affordable

WINDOWS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
_SCREENING_STEPS, _POLISHING_STEPS = 1.5e5, 2e6  # for each set of levels tried
_RUNG = 1.4

CountRule = MovingSum | Cusum
Cost = Callable[[Floats], float]


def best_rule(name: str, model: Model, screen: Callable[[CountRule], tuple[float, float]]) -> tuple[CountRule, float]:
    """The channels and window of a ``count-threshold``, ``moving-sum`` or ``cusum``, and its level.

    `screen` gives a rule's lowest cost, simulated or recorded, and the level that has it.
    """
    screen, ones = cache(screen), (1.0,) * model.stops
    rule: CountRule = Cusum(levels=ones)
    if name != "cusum":
        groups = dict.fromkeys([model.channels, *((channel,) for channel in model.channels)])
        window = 8 if name == "moving-sum" else 1
        channels = min((MovingSum(channels=each, window=window, levels=ones) for each in groups), key=screen).channels
        windows = WINDOWS if name == "moving-sum" else (1,)
        rule = min((MovingSum(channels=channels, window=each, levels=ones) for each in windows), key=screen)
    return rule, screen(rule)[1]


def tune(name: str, model: Model, seed: int = 0) -> Policy:
    """The best such rule that a search in simulation finds, with a level for each stop."""
    stream = int(np.random.default_rng(seed).integers(2**63))  # not the episodes on which `simulate` will score it
    rule, level = best_rule(
        name, model, lambda each: _common_level(_cost(model, each, stream, _SCREENING_STEPS), model.stops)
    )
    cost = _cost(model, rule, stream, _POLISHING_STEPS)
    levels = np.full(model.stops, level)
    # Move all levels together, then the last few of them, then each alone.
    each = np.eye(model.stops)
    levels = _descend(cost, levels, np.vstack([np.cumsum(each, axis=0)[::-1], each[1:]]))
    tuned = rule.model_copy(update={"levels": _rounded(rule, levels)})
    return Policy(model, tuned, name, {"method": "direct search in simulation", "seed": seed})


def _rounded(rule: CountRule, levels: Floats) -> tuple[float, ...]:
    return tuple((np.ceil(levels) if isinstance(rule, MovingSum) else np.round(levels, 3)).tolist())


def _cost(model: Model, rule: CountRule, stream: int, steps: float) -> Cost:
    """The mean regret as a function of the levels."""
    simulator, table = CompiledSimulator(model, Policy(model, rule)), regrets(model)
    # No belief is filtered here, so hidden regimes cost little.
    episodes = affordable(model, steps, least=100, filtered=False)

    @cache
    def regret(levels: tuple[float, ...]) -> float:
        return float(simulator.costs(np.array(levels), table, stream, 0, episodes).mean())

    return lambda levels: regret(_rounded(rule, levels))


def _common_level(cost: Cost, stops: int) -> tuple[float, float]:
    """The least cost with one level for all stops, and that level."""
    at_once = cost(np.zeros(stops))
    best, level = (at_once, 0.0), 0.1
    while level < 1e15:
        here = cost(np.full(stops, level))
        best = min(best, (here, level))
        if here > 1.2 * at_once:  # from here on the rule only waits longer, and its episodes take longer to simulate
            break
        level *= _RUNG
    levels = _descend(cost, np.full(stops, best[1]), np.ones((1, stops)))
    return cost(levels), float(levels[0])


def _descend(cost: Cost, levels: Floats, directions: Floats) -> Floats:
    """Scale the levels along each direction for as long as that lowers the cost, with ever finer factors."""
    for factor in _RUNG ** (0.5 ** np.arange(5)):
        for direction in directions:
            for move in (factor**direction, factor**-direction):
                while cost(levels * move) < cost(levels):
                    levels = levels * move
    return levels
