"""``stoplab simulate``"""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import Json, ModelName, Seed

if TYPE_CHECKING:
    from stoplab.defender.simulator.simulation import Simulation


def command(
    model: ModelName,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="A policy file, a baseline's name or py:module:object. Repeat it to compare on the same episodes.",
            show_default="optimal",
        ),
    ] = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="By default, as many as take about a second.")] = None,
    threads: Annotated[int | None, typer.Option(min=1, max=1024, help="By default, one for each core.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Score a policy in simulation."""
    from stoplab.defender.evaluation.model_comparison import compare_policies
    from stoplab.defender.evaluation.policy_names import load_policy
    from stoplab.defender.problem.model import upper_bound
    from stoplab.defender.problem.model_file import load_model
    from stoplab.defender.simulator.simulation import warm_up

    world = load_model(model)
    policies = [replace(load_policy(spec, world), name=spec) for spec in policy or ["optimal"]]
    warm_up(world, policies)
    with output.progress("Episodes") as progress:
        began = time.perf_counter()
        comparison = compare_policies(world, policies, episodes, seed, threads=threads, progress=progress)
        seconds = time.perf_counter() - began
    simulations = comparison.simulations
    first = next(iter(simulations.values()))
    lines = [output.table(*comparison.table()) if len(simulations) > 1 else _metrics(first)]
    steps = sum(each.steps for each in simulations.values())
    lines.append(f"{first.episodes:,} episodes, {steps:,} steps, {seconds:.2f} s. Intervals are 95%.")
    for name, each in simulations.items():
        if each.cut_off:
            lines.append(f"{each.cut_off:,} episodes of {name} were cut off, as its last stop did not come.")
    values = {"seconds": seconds, "upper_bound": upper_bound(world), "seed": seed, "policies": comparison.rows()}
    output.result(as_json, first.facts() | values, "\n".join(lines))


def _metrics(simulation: "Simulation") -> str:
    rows = [(name.replace("_", " "), value) for name, value in simulation.metrics._asdict().items()]
    return output.table(["metric", "mean"], rows)
