import time
from typing import Annotated, Any

import typer

from stoplab.cli import output
from stoplab.cli.options import Json, Overwrite, PolicyOut, Probability, Seed, Stops, Traces
from stoplab.common.files import check_outputs


def command(
    traces: Traces,
    out: PolicyOut = None,
    stops: Stops = 1,
    load: Annotated[list[float], typer.Option(help="A multiple of the recorded client load.")] = [0.5, 2.0],  # noqa: B006
    p_factor: Annotated[list[float], typer.Option(help="A multiple of p.")] = [0.5, 2.0],  # noqa: B006
    resamples: Annotated[int, typer.Option(min=0, max=100, help="Bootstrap resamples of the episodes.")] = 3,
    p: Probability = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn one policy for other client loads, attackers and p."""
    from stoplab import randomize, read_trace, save_policy
    from stoplab.stream.recorder import trace_files

    check_outputs([out], trace_files(*traces), overwrite)
    began = time.perf_counter()
    recorded = [read_trace(path) for path in traces]
    result = randomize(
        recorded,
        stops,
        loads=load,
        p_factors=p_factor,
        resamples=resamples,
        intrusion_probability=p,
        seed=seed,
        say=output.say,
    )
    if out:
        save_policy(result.policy, out)
    summaries = {which: result.summary(which) for which in ("randomized", "nominal")}
    family = [
        {"name": each.name, "upper_bound": each.upper_bound}
        | {"randomized": each.randomized.mean, "nominal": each.nominal.mean}
        for each in result.members
    ]
    values: dict[str, Any] = {"thresholds": result.policy.thresholds, **summaries, "family": family, "policy": out}
    rows = [(each.name, each.randomized, each.nominal, f"{each.upper_bound:.3f}") for each in result.members]
    lines = [output.table(["model", "randomized", "nominal", "upper bound"], rows)]
    for which, summary in summaries.items():
        text = "mean {mean:.1f}, worst {worst:.1f} ({worst_share:.0%} of the bound, with {worst_model})."
        lines.append(f"{which.capitalize()}: {text.format(**summary)}")
    output.result(as_json, values | {"seconds": time.perf_counter() - began}, *lines, *output.wrote(out))
