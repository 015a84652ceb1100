"""Solving by any method, checking the methods against each other, and sweeping a parameter."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stoplab.common.errors import StoplabError, choices
from stoplab.defender.mdp.policy_iteration import policy_iteration
from stoplab.defender.mdp.process import Floats, Mdp, MdpSolution

METHODS = {"pi": "policy iteration", "vi": "value iteration", "q": "Q-learning"}
AGREEMENT = 0.02  # of the largest optimal cost: what Q-learning's noise is allowed
MAX_POINTS = 10_000
PRECISION = 1e-9  # of a sweep's range, in locating a change of decision


def solve_mdp(
    mdp: Mdp, method: str | None = None, *, tolerance: float = 1e-8, steps: int | None = None, seed: int = 0
) -> MdpSolution:
    """Solve by ``pi``, ``vi`` or ``q``. The default is exact: policy iteration, or backward induction to a horizon."""
    if method is not None and method not in METHODS:
        raise StoplabError(f"'{method}' is not a method. {choices(method, METHODS)}")
    if method == "pi" or (method is None and mdp.horizon is None):
        return policy_iteration(mdp)
    from stoplab.defender.mdp import iteration  # Numba takes longer to load than policy iteration to finish

    if method == "q":
        return iteration.q_learning(mdp, steps, seed)
    return iteration.value_iteration(mdp, tolerance) if mdp.horizon is None else iteration.backward_induction(mdp)


@dataclass(frozen=True)
class Checked:
    """One method's solution beside that of policy iteration."""

    solution: MdpSolution
    difference: float  # the largest in any state's cost
    agrees: bool


def cross_check(mdp: Mdp, *, tolerance: float = 1e-8, steps: int | None = None, seed: int = 0) -> dict[str, Checked]:
    """Solve by all three methods. One agrees if its costs, and the true costs of its actions, are near the optimum."""
    mdp.require_no_horizon("The cross-check")
    solutions = {method: solve_mdp(mdp, method, tolerance=tolerance, steps=steps, seed=seed) for method in METHODS}
    exact = solutions["pi"].costs
    regret, allowed = mdp.action_costs(exact) - exact, AGREEMENT * np.abs(exact).max()

    def check(solution: MdpSolution) -> Checked:
        difference = float(np.abs(solution.costs - exact).max())
        lost = regret[solution.policy, np.arange(len(exact))].max() / (1 - mdp.discount)
        return Checked(solution, difference, bool(max(difference, lost) <= allowed))

    return {method: check(solution) for method, solution in solutions.items()}


@dataclass(frozen=True)
class Change:
    """Where, in a sweep, a state's optimal action changes."""

    at: float
    state: str
    before: str
    after: str


@dataclass(frozen=True, eq=False)
class Sweep:
    parameter: str
    states: tuple[str, ...]
    values: Floats
    costs: Floats  # [value, state]
    policy: np.ndarray  # [value, state]
    changes: tuple[Change, ...]


def sweep(build: Callable[..., Mdp], parameter: str, low: float, high: float, points: int = 41) -> Sweep:
    """Solve ``build(parameter=value)`` exactly from `low` to `high`, and bisect for each change of decision."""
    if not -np.inf < low < high < np.inf or not 2 <= points <= MAX_POINTS:
        raise StoplabError(
            f"A sweep of {parameter} goes from a lower to a higher number, in 2 to {MAX_POINTS:,} points."
        )
    whole = parameter == "horizon"
    values = np.unique(np.linspace(low, high, points).round()) if whole else np.linspace(low, high, points)
    first = build(**{parameter: values[0]})

    def solve(value: float) -> MdpSolution:
        return solve_mdp(build(**{parameter: value}))

    def changes(left: float, right: float, before: np.ndarray, after: np.ndarray) -> list[Change]:
        differing = np.flatnonzero(before != after)
        middle = (left + right) // 2 if whole else (left + right) / 2
        if len(differing) and left < middle < right and right - left > PRECISION * (high - low):
            between = solve(middle).policy
            return changes(left, middle, before, between) + changes(middle, right, between, after)
        return [Change(right, first.states[s], first.actions[before[s]], first.actions[after[s]]) for s in differing]

    costs, policy = np.empty((len(values), len(first.states))), np.empty((len(values), len(first.states)), np.intp)
    for point, solution in enumerate(map(solve, values)):
        costs[point], policy[point] = solution.costs, solution.policy
    steps = zip(pairwise(values.tolist()), pairwise(policy), strict=True)
    found = tuple(change for ends, policies in steps for change in changes(*ends, *policies))
    return Sweep(parameter, first.states, values, costs, policy, found)
