"""How far a learned policy is from the solver's."""

from typing import NamedTuple

import numpy as np

from stoplab.defender.learner.spsa import Learning, estimate_value
from stoplab.defender.problem.observations import Floats
from stoplab.defender.problem.policy import Policy, threshold_policy
from stoplab.defender.simulator.compiled_simulator import affordable
from stoplab.defender.solver.dynamic_programming import Solution, policy_value


class Grade(NamedTuple):
    value: float
    gap: float  # the solution's value minus this one


def grade(policy: Policy, solution: Solution, seed: int = 0, effort: float = 1.0) -> Grade:
    """By dynamic programming if the solution is exact. Otherwise both are simulated on the same episodes."""
    if solution.exact and (value := policy_value(policy, len(solution.beliefs))) is not None:
        value = min(value, solution.value)  # it can pass the optimum only by the grid's error
        return Grade(value, solution.value - value)
    episodes = affordable(policy.model, effort * 2e7, least=50)
    value = estimate_value(policy, episodes, seed).mean
    return Grade(value, estimate_value(solution.policy, episodes, seed).mean - value)


class LearningCurve(NamedTuple):
    episodes: Floats  # simulated so far
    thresholds: Floats  # [point, stops left - 1]
    gaps: Floats


def learning_curve(learning: Learning, solution: Solution, seed: int = 0, points: int = 30) -> LearningCurve:
    """The gap at some of the iterations, more of them early ones."""
    last = len(learning.history) - 1
    iterations = np.unique(np.round(last * np.linspace(0, 1, points) ** 2).astype(int))
    thresholds = learning.history[iterations]
    policies = (threshold_policy(learning.policy.model, each) for each in thresholds)
    gaps = np.array([grade(policy, solution, seed, effort=0.2).gap for policy in policies])
    return LearningCurve(iterations * (learning.episodes / last), thresholds, gaps)
