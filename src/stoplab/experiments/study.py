"""The part of the paper's experiment that needs no lab: identify, solve, learn and compare, on recordings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from stoplab import configs
from stoplab.defender.evaluation.assessment import Assessment, assess
from stoplab.defender.evaluation.baselines import TUNED, baseline
from stoplab.defender.evaluation.policy_names import load_policy
from stoplab.defender.identification.fitting import Identification, identification, identify
from stoplab.defender.learner.spsa import learn
from stoplab.defender.problem.policy import Policy
from stoplab.defender.solver.dynamic_programming import Solution, solve
from stoplab.defender.solver.grading import LearningCurve, learning_curve
from stoplab.traces.files import read_trace
from stoplab.traces.trace import Trace

ATTACKERS = ("novice", "experienced", "expert")
OURS = "stoplab"
ASSEMBLED_EPISODES = 600


@dataclass(frozen=True, eq=False)
class Study:
    """All that is found about one attacker without a lab."""

    trace: Trace
    found: Identification
    plain: Solution  # of the paper's model
    curve: LearningCurve  # of T-SPSA on that model
    policies: Mapping[str, Policy]
    assessments: Mapping[str, Assessment]

    def facts(self) -> dict[str, Any]:
        return {
            "steps": len(self.trace),
            "kind": self.found.choice.design.kind,
            "policies": {
                name: {
                    "reward": each.recorded.reward.mean,
                    "simulated_reward": each.simulated.reward.mean,
                    "share": each.share if each.simulated.reward.mean else None,
                    "shortfall": each.shortfall.mean,
                    "shortfall_interval": each.shortfall.interval,
                }
                for name, each in self.assessments.items()
            },
        }


def recorded_trace(attacker: str) -> Trace:
    """The recording of the paper's lab that ships with Stoplab."""
    return read_trace(configs.FOLDER / "traces" / f"{attacker}.parquet")


def split(trace: Trace) -> tuple[Trace, Trace]:
    """The first two thirds of the episodes, and the last third, which identification never sees."""
    bounds = trace.bounds()
    cut = bounds[2 * (len(bounds) - 1) // 3]
    return trace[:cut], trace[cut:]


def study(traces: Mapping[str, Trace], attacker: str, extra: str | None = None, seed: int = 0) -> Study:
    """`extra` is one more policy: a baseline, a py: object, or a file, which counts if it has as many stops."""
    trace = traces[attacker]
    # Rare bursts of the clients decide the reward, and the clients are the same whoever attacks.
    others = [[part[part.intrusion == 0] for part in split(each)] for name, each in traces.items() if name != attacker]
    training, held_out = zip(split(trace), *others, strict=True)
    stops = trace.provenance["stops"]
    found, plain_model = identification(training, stops), identify(training, stops, kind="plain")
    plain, learning = solve(plain_model, seed=seed), learn(plain_model, seed)
    policies = {OURS: solve(found.model, seed=seed).policy, "plain": plain.policy, "t-spsa": learning.policy}
    policies |= {name: baseline(name, plain_model, seed) for name in ("shiryaev", "any-alert")}
    policies |= {name: baseline(name, found.model, seed) for name in TUNED}
    if extra and extra != "ips" and (given := load_policy(extra, found.model)).model.stops == stops:
        policies[extra] = given
    policies["upper-bound"] = baseline("upper-bound", plain_model)
    policies = {name: replace(policy, name=name) for name, policy in policies.items()}
    assessments = {
        name: assess(held_out, policy, ASSEMBLED_EPISODES, seed, force=True) for name, policy in policies.items()
    }
    return Study(trace, found, plain, learning_curve(learning, plain, seed), policies, assessments)
