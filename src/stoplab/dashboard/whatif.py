"""What follows from a changed model or a changed threshold, quickly enough to follow a drag."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.dashboard.requests import Changes
from stoplab.dashboard.runs import one_at_a_time
from stoplab.defender.evaluation.baselines import baseline
from stoplab.defender.problem.model import Model, Rewards, upper_bound
from stoplab.defender.problem.observations import Floats, InvalidModel
from stoplab.defender.problem.policy import Policy, threshold_policy
from stoplab.defender.simulator.compiled_simulator import COMPILED_RULES, affordable
from stoplab.defender.simulator.metrics import estimate, measure
from stoplab.defender.simulator.simulation import play
from stoplab.defender.solver.dynamic_programming import Solution, solve

LEAST_PROBABILITY = 1e-5  # of an intrusion in a step; below it, one simulated episode takes seconds
SWEEP = (0.05, 0.2, 0.5, 0.75, 0.9, 0.97, 0.99, 0.999)  # the thresholds of the trade-off curve
TUNING_EFFORT = 0.1  # as a share of what `solve` spends on a model with hidden regimes
COMPILED_STEPS = 1_000_000  # simulated for each policy, counted as those of the simplest model
STEPWISE_STEPS = 40_000
MOST_EPISODES, LEAST_EPISODES = 5_000, 10


def parameters(model: Model) -> dict[str, float]:
    """What may be changed. A table of rewards ties down the rewards and the number of stops."""
    rewards = model.rewards
    if not isinstance(rewards, Rewards):
        return {"p": model.intrusion_probability}
    named = {"stop": rewards.stop, "service": rewards.service, "intrusion": rewards.intrusion}
    return {"p": model.intrusion_probability, "stops": model.stops} | named


@lru_cache(maxsize=32)
def changed(model: Model, changes: Changes) -> Model:
    given = changes.model_dump(exclude_none=True)
    if not given:
        return model
    if given.keys() - parameters(model).keys():
        raise StoplabError("This model's rewards are a table, so only p can be changed here. Edit its file instead.")
    p, stops = given.pop("p", model.intrusion_probability), given.pop("stops", model.stops)
    rewards = replace(model.rewards, **given) if isinstance(model.rewards, Rewards) else model.rewards
    try:
        return replace(model, intrusion_probability=p, stops=stops, rewards=rewards)
    except InvalidModel as invalid:
        raise StoplabError(f"That model cannot be solved ({invalid.place[0]}): {invalid.problem}") from None


def check_simulable(model: Model) -> None:
    if model.intrusion_probability < LEAST_PROBABILITY:
        raise StoplabError(
            f"With p below {LEAST_PROBABILITY:.5f}, episodes are too long to simulate here. Raise p under What if."
        )


@lru_cache(maxsize=32)
def solution(model: Model, seed: int) -> Solution:
    if not model.observations.memoryless:
        check_simulable(model)
    return solve(model, seed=seed, effort=TUNING_EFFORT)


def consequences(model: Model, policies: dict[str, Policy], seed: int) -> dict[str, Any]:
    """The model's solution and trade-off curve, and the scores of the policies, which are given by their role."""
    check_simulable(model)
    best = solution(model, seed)
    if best.policy not in policies.values():
        policies = policies | {"optimal": best.policy}
    # The scores come first, so that the curve's threads find the upper bound's episodes played.
    scores = [
        {"role": role, "label": policy.name, "thresholds": policy.thresholds} | _score(model, policy, seed)
        for role, policy in policies.items()
    ]
    return {
        "exact": best.exact,
        "value": best.value,
        "upper_bound": upper_bound(model),
        "beliefs": best.beliefs.round(5),
        "values": best.values.astype(np.float32).round(4),
        "stopping_sets": best.stopping_sets,
        "trade_off": _trade_off(model, seed),
        "scores": scores,
    }


@lru_cache(maxsize=32)
def _trade_off(model: Model, seed: int) -> list[dict[str, float]]:
    def point(threshold: float) -> dict[str, float]:
        return {"threshold": threshold} | _score(model, threshold_policy(model, [threshold] * model.stops), seed)

    with ThreadPoolExecutor(len(SWEEP)) as pool:  # the compiled loop lets go of the interpreter's lock
        return list(pool.map(point, SWEEP))


@lru_cache(maxsize=64)
def _score(model: Model, policy: Policy, seed: int) -> dict[str, float]:
    """The delay runs from an intrusion's first row to the first stop in it, over the episodes that have one."""
    steps = COMPILED_STEPS if isinstance(policy.rule, COMPILED_RULES) else STEPWISE_STEPS
    episodes = min(affordable(model, steps, LEAST_EPISODES), MOST_EPISODES)
    with one_at_a_time(policy):
        played = play(model, policy, episodes, seed)
    metrics = measure(model, played)
    lags = played.stop_rows - played.starts[:, None]
    delays = np.where(lags >= 0, lags, np.inf).min(axis=1)
    delays = delays[np.isfinite(delays)]
    # A good policy's reward varies mostly with the intrusion's start, as does the upper bound's, whose mean is known.
    paired = metrics.reward - _informed_rewards(model, episodes, seed) + upper_bound(model)
    reward = min(estimate(paired), estimate(metrics.reward), key=lambda each: each.margin)
    return {
        "episodes": episodes,
        "reward": reward.mean,
        "margin": reward.margin,
        "false_stops": metrics.early_stop.mean(),
        "delay": delays.mean() if len(delays) else np.nan,
    }


@lru_cache(maxsize=8)
def _informed_rewards(model: Model, episodes: int, seed: int) -> Floats:
    return measure(model, play(model, baseline("upper-bound", model), episodes, seed)).reward
