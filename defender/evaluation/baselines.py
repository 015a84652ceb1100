"""The policies to compare with, by name."""

from stoplab.common.errors import StoplabError, choices
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.policy import Policy, threshold_policy
from stoplab.defender.problem.rules import Ips, MovingSum, UpperBound

TUNED = ("count-threshold", "moving-sum", "cusum")
BASELINES = ("optimal", "upper-bound", "shiryaev", "any-alert", "ips", *TUNED, "ppo")
SHIRYAEV_THRESHOLD = 0.75


def baseline(name: str, model: Model, seed: int = 0) -> Policy:
    """The baseline of that name. Those with parameters are fitted to the model in simulation."""
    match name:
        case "upper-bound":
            return Policy(model, UpperBound(), name)
        case "ips":
            return Policy(model, Ips(), name)
        case "shiryaev":
            return threshold_policy(model, [SHIRYAEV_THRESHOLD] * model.stops, name)
        case "any-alert":
            alerts = tuple(channel for channel in model.channels if channel != "logins") or model.channels
            return Policy(model, MovingSum(channels=alerts, levels=(1,) * model.stops), name)
        case "optimal":
            from stoplab.defender.solver.dynamic_programming import solve

            return solve(model, seed=seed).policy
        case "ppo":
            from stoplab.defender.learner.ppo import train_ppo

            return train_ppo(model, seed=seed)
        case _ if name in TUNED:
            from stoplab.defender.learner.tuning import tune

            return tune(name, model, seed)
    raise StoplabError(f"There is no baseline '{name}'. {choices(name, BASELINES)}")
