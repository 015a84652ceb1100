import time
from dataclasses import replace
from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import Json, ModelName, Policies, Seed


def command(
    model: ModelName,
    policy: Policies = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="By default, as many as take about a second.")] = None,
    threads: Annotated[int | None, typer.Option(min=1, max=1024, help="By default, one for each core.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Score policies on the same simulated episodes: by default, the optimal one."""
    from stoplab import load_model, load_policy, upper_bound
    from stoplab.defender.evaluation.model_comparison import compare_policies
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
    rows = [(name.replace("_", " "), value) for name, value in first.metrics._asdict().items()]
    lines = [output.table(*comparison.table()) if len(simulations) > 1 else output.table(["metric", "mean"], rows)]
    steps = sum(each.steps for each in simulations.values())
    lines.append(f"{first.episodes:,} episodes, {steps:,} steps, {seconds:.2f} s. Intervals are 95%.")
    for name, each in simulations.items():
        if each.cut_off:
            lines.append(f"{each.cut_off:,} episodes of {name} were cut off, as its last stop did not come.")
    values = {"seconds": seconds, "upper_bound": upper_bound(world), "seed": seed, "policies": comparison.rows()}
    output.result(as_json, first.facts() | values, *lines)
