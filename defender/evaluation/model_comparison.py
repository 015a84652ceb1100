"""Our policy beside the baselines, on the same simulated episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoplab.defender.evaluation.baselines import TUNED, baseline
from stoplab.defender.learner.spsa import learn
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.policy import Policy
from stoplab.defender.simulator.simulation import Progress, Simulation, default_episodes, simulate_together

RIVALS = (*TUNED, "shiryaev", "any-alert", "upper-bound")


@dataclass(frozen=True)
class Comparison:
    """Simulations by the policies' names. Each one's `lead` is over the first."""

    simulations: dict[str, Simulation]

    def rows(self) -> list[dict[str, Any]]:
        return [{"name": name, **simulation.facts()} for name, simulation in self.simulations.items()]

    def table(self) -> tuple[list[str], list[list[str]]]:
        first = next(iter(self.simulations))
        header = ["policy", "reward", f"against {first}", "length", "interrupted", "early stop", "intrusion duration"]
        rows = []
        for name, simulation in self.simulations.items():
            reward, length, interrupted, early, duration = simulation.metrics
            means = [f"{length.mean:.1f}", f"{interrupted.mean:.1%}", f"{early.mean:.1%}", f"{duration.mean:.2f}"]
            rows.append([name, str(reward), "" if name == first else str(simulation.lead), *means])
        return header, rows


def compare_policies(
    model: Model,
    policies: Sequence[Policy],
    episodes: int | None = None,
    seed: int = 0,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    episodes = default_episodes(model, policies) if episodes is None else episodes
    results = simulate_together(model, policies, episodes, seed, threads=threads, progress=progress)
    simulations: dict[str, Simulation] = {}
    for number, (policy, result) in enumerate(zip(policies, results, strict=True), 1):
        simulations[f"{policy.name} ({number})" if policy.name in simulations else policy.name] = result
    return Comparison(simulations)


def compare_on_model(
    model: Model,
    extra: Sequence[Policy] = (),
    episodes: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """The solver's policy, T-SPSA's, any `extra` ones and the baselines. Each is tuned on other episodes."""
    ours = [baseline("optimal", model, seed), learn(model, seed).policy]
    rivals = [baseline(name, model, seed) for name in RIVALS]
    return compare_policies(model, [*ours, *extra, *rivals], episodes, seed, progress=progress)
