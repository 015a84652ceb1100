"""The paper's whole experiment: record three attackers, identify, solve, learn, compare, and defend live.

Each stage leaves its files in one folder and is passed over if they are there, so a run that was cut short goes on.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from queue import SimpleQueue
from threading import Event
from typing import Any

from stoplab import configs
from stoplab.common import engine
from stoplab.common.errors import StoplabError
from stoplab.common.files import write_text
from stoplab.defender.evaluation.assessment import Assessment, assess
from stoplab.defender.evaluation.baselines import TUNED, baseline
from stoplab.defender.evaluation.policy_names import load_policy
from stoplab.defender.identification.fitting import Identification, identification, identify
from stoplab.defender.learner.spsa import learn
from stoplab.defender.problem.policy import Policy
from stoplab.defender.solver.dynamic_programming import Solution, solve
from stoplab.defender.solver.grading import LearningCurve, learning_curve
from stoplab.emulation.running import RunningLab
from stoplab.experiments.collect import collect
from stoplab.experiments.evaluate import evaluate
from stoplab.experiments.journal import fingerprint
from stoplab.traces.files import read_trace
from stoplab.traces.trace import Trace

ATTACKERS = ("novice", "experienced", "expert")
OURS = "stoplab"
ASSEMBLED_EPISODES = 600
FEWEST_STEPS = 1500  # in all: six episodes of each attacker, two of them held out

Progress = Callable[[int, int], None]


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


def record(labs: Sequence[RunningLab], folder: Path, attacker: str, steps: int, seed: int, progress: Progress) -> Trace:
    return collect(labs, attacker, steps, out=folder / f"{attacker}.csv", resume=True, seed=seed, progress=progress)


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
    assessments = {name: assess(held_out, policy, ASSEMBLED_EPISODES, seed) for name, policy in policies.items()}
    return Study(trace, found, plain, learning_curve(learning, plain, seed), policies, assessments)


def defend(
    labs: Sequence[RunningLab],
    folder: Path,
    studies: Mapping[str, Study],
    episodes: int,
    extra: str | None = None,
    seed: int = 0,
    say: engine.Say = engine.quiet,
) -> dict[str, dict[str, dict[str, Any]]]:
    """Play our policy, the IPS alone and any extra policy live. Returns `Evaluation.facts` by attacker and policy."""
    idle: SimpleQueue[RunningLab] = SimpleQueue()
    for lab in labs:
        idle.put(lab)
    halted = Event()

    def check(done: int, total: int) -> None:
        if halted.is_set():
            raise StoplabError("The run was interrupted.")

    def play(attacker: str, label: str, policy: Policy) -> dict[str, Any]:
        out = folder / f"live-{attacker}-{label}"
        asked = fingerprint(policy, [episodes, seed, len(studies[attacker].trace)])
        summary = out / "summary.json"
        if not asked or not summary.exists() or json.loads(summary.read_text())["asked"] != asked:
            lab = idle.get()
            try:
                say(f"Defending live: {episodes} episodes of {policy.name} against the {attacker}")
                done = evaluate(lab, policy, attacker, episodes, out=out, seed=seed, overwrite=True, progress=check)
            finally:
                idle.put(lab)
            write_text(summary, json.dumps(done.facts() | {"asked": asked}, indent=1))
        return dict(json.loads(summary.read_text()))

    runs = [(attacker, OURS, each.policies[OURS]) for attacker, each in studies.items()]
    if extra and extra != "ips":
        runs += [(name, "extra", each.policies[extra]) for name, each in studies.items() if extra in each.policies]
    runs += [(attacker, "ips", baseline("ips", each.found.model)) for attacker, each in studies.items()]
    results: dict[str, dict[str, dict[str, Any]]] = {attacker: {} for attacker in studies}
    with ThreadPoolExecutor(len(labs)) as pool:
        try:
            for (attacker, _, policy), facts in zip(runs, pool.map(lambda run: play(*run), runs), strict=True):
                results[attacker][policy.name] = facts
        finally:
            halted.set()
    return results
