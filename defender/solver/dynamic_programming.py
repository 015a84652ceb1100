"""The optimal policy, by dynamic programming on the belief.

With `l` stops left, V_l(b) = max(stop(b, l) + γ E V_{l-1}(b'), continue(b, l) + γ E V_l(b')), and V_0 = 0. Each level
is a single stopping problem, solved on a grid by policy iteration. Nothing is assumed about the stopping set's shape.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stoplab.defender.problem.grid import (
    SUREST,
    Intervals,
    belief_grid,
    intervals_where,
    is_tp2,
    log_likelihood_ratios,
    logit,
    spread,
)
from stoplab.defender.problem.model import CONTINUE, STOP, Model, regrets, upper_bound
from stoplab.defender.problem.observations import Floats
from stoplab.defender.problem.policy import Policy, sets_policy, threshold_policy
from stoplab.defender.problem.rules import BeliefRule
from stoplab.defender.problem.threads import one_thread

_GRIDS = (200, 400, 800, 1600)
_TOLERANCE = 2e-5  # of the value, as a share of the upper bound


@dataclass(frozen=True, eq=False)
class Solution:
    """Each sequence by stops left begins with one stop left.

    With hidden regimes the belief is not a sufficient statistic. Then `exact` is false, the thresholds are tuned and
    `value` is estimated by simulation, and `values` and `tp2` describe the model with its regimes averaged out.
    """

    policy: Policy
    value: float
    exact: bool
    beliefs: Floats  # the grid
    values: Floats  # [stops left - 1, grid point]
    stopping_sets: tuple[Intervals, ...]
    tp2: bool
    margin: float = 0.0  # the grid's estimated error in `value`, or half the width of a simulated one's 95% interval

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The belief from which on the policy always stops."""
        return tuple(intervals[-1][0] for intervals in self.stopping_sets)

    @property
    def connected(self) -> bool:
        return all(len(intervals) == 1 for intervals in self.stopping_sets)

    @property
    def nested(self) -> bool:
        """Whether a belief that calls for a stop also does so with more stops left."""
        return all(
            any(start <= low + 1e-6 and high <= end + 1e-6 for start, end in more)
            for fewer, more in pairwise(self.stopping_sets)
            for low, high in fewer
        )


def solve(model: Model, *, points: int | None = None, seed: int = 0, effort: float = 1.0) -> Solution:
    """The best policy and its value. `seed` and `effort` apply only where thresholds are tuned by simulation.

    Unless `points` fixes it, the grid is refined until the value settles. Weak evidence needs the finer grids.
    """
    if not model.observations.memoryless:
        return _tuned(_solve_on_grid(model, points or _GRIDS[0]), seed, effort)
    coarsest, *finer = (points // 2, points) if points else _GRIDS
    solution = _solve_on_grid(model, coarsest)
    for size in finer:
        coarse, solution = solution, _solve_on_grid(model, size)
        error = abs(solution.value - coarse.value) / 3  # half the spacing leaves a quarter of the error
        if error <= _TOLERANCE * max(abs(upper_bound(model)), abs(solution.value)):
            break
    return replace(solution, margin=error)


def _solve_on_grid(model: Model, points: int) -> Solution:
    grid = belief_grid(model.intrusion_probability, points, _highest_log_odds(model))
    waits, sets = np.zeros(len(grid), bool), []

    def optimize(level: int, transitions: Floats, stop: Floats, keep_on: Floats) -> Floats:
        nonlocal waits
        values, waits = best_stopping(transitions, stop, keep_on, waits)
        sets.append(intervals_where(grid, stop - keep_on - transitions @ values))
        return values

    values = _induct(model, grid, optimize)
    return Solution(
        sets_policy(model, tuple(sets), "optimal", method="dynamic programming"),
        value=float(values[-1, 0]),
        exact=True,
        beliefs=grid,
        values=values,
        stopping_sets=tuple(sets),
        tp2=is_tp2(model.observations),
    )


def policy_value(policy: Policy, points: int = 400) -> float | None:
    """The value of a belief rule on its own memoryless model. None for other policies, and one that may never stop."""
    model, rule = policy.model, policy.rule
    if not (model.observations.memoryless and isinstance(rule, BeliefRule)):
        return None
    if not all(rule.stop_probability(1.0, left + 1) for left in range(model.stops)):
        return None
    top = min(max([_highest_log_odds(model), *(logit(policy.thresholds or ()) + 0.5)]), SUREST)
    grid = belief_grid(model.intrusion_probability, points, top)
    # A point stands for the beliefs around it, and stops as often as they do.
    around = np.interp(np.arange(len(grid))[:, None] + [-0.375, -0.125, 0.125, 0.375], np.arange(len(grid)), grid)
    around[0], around[-1] = 0, 1

    def follow(level: int, transitions: Floats, stop: Floats, keep_on: Floats) -> Floats:
        chance = np.vectorize(rule.stop_probability)(around, level + 1).mean(axis=1)
        waiting = np.eye(len(grid)) - (1 - chance)[:, None] * transitions
        return np.linalg.solve(waiting, chance * stop + (1 - chance) * keep_on)

    return float(_induct(model, grid, follow)[-1, 0])


def _highest_log_odds(model: Model) -> float:
    """A little above the log-odds at which one more step of intrusion costs as much as the risk of a false stop."""
    regret = regrets(model)
    break_even = np.log(max((regret[0, STOP] / regret[1, CONTINUE]).max(), 1))
    return float(np.clip(break_even + 0.5, 4.5, SUREST))


def _induct(model: Model, grid: Floats, solve_level: Callable[[int, Floats, Floats, Floats], Floats]) -> Floats:
    """The values [stops left - 1, point], from one stop left upward.

    `solve_level` gets the level, the discounted transition matrix, the value of a stop and the reward for continuing.
    """
    priors = grid + (1 - grid) * model.intrusion_probability
    rewards = np.tensordot(model.reward_table, [1 - grid, grid], axes=(0, 0))  # [action, stops left - 1, point]

    @lru_cache(maxsize=1)
    def transitions_of(variant: int) -> Floats:
        return model.discount * spread(grid, priors, log_likelihood_ratios(model.observations, variant))

    values, after_stop = np.empty((model.stops, len(grid))), np.zeros(len(grid))
    with one_thread():
        for level in range(model.stops):
            transitions = transitions_of(min(model.stops - 1 - level, model.observations.variants - 1))
            values[level] = solve_level(level, transitions, rewards[STOP, level] + after_stop, rewards[CONTINUE, level])
            # The row after the stop that leads to this level is drawn with this level's stops in force.
            after_stop = transitions @ values[level]
    return values


def best_stopping(
    transitions: Floats, stop: Floats, keep_on: Floats, waits: NDArray[np.bool_]
) -> tuple[Floats, NDArray[np.bool_]]:
    """Policy iteration, from a guess at the points at which to wait. Returns the values and those points."""
    gain = keep_on + transitions @ stop - stop  # of waiting one step and then stopping
    noise = 1e-12 * np.abs(gain).max()
    first = True
    while True:
        surplus = np.zeros(len(stop))
        surplus[waits] = np.linalg.solve(np.eye(waits.sum()) - transitions[waits][:, waits], gain[waits])
        # After the first improvement the set only grows. Keeping to that ends the loop whatever the rounding.
        better = (gain + transitions @ surplus > noise) | (waits & (not first))
        if (better == waits).all():
            return stop + surplus, waits
        waits, first = better, first and bool((waits & ~better).any())


def _tuned(averaged: Solution, seed: int, effort: float) -> Solution:
    from stoplab.defender.learner.spsa import refine  # an exact solution does without Numba and its start-up time

    model = averaged.policy.model
    thresholds, value = refine(model, averaged.thresholds, seed, effort)
    return replace(
        averaged,
        policy=threshold_policy(model, thresholds, "tuned", method="simulation", seed=seed),
        value=value.mean,
        margin=value.margin,
        exact=False,
        stopping_sets=tuple(((threshold, 1.0),) for threshold in thresholds),
    )
