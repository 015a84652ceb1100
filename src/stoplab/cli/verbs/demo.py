import time
from typing import Annotated, Any

import typer

from stoplab.cli import output
from stoplab.cli.options import Figures, Folder, Ids, Json, Overwrite, Pipeline, Recorded, Seed, Step
from stoplab.common.files import unused_path
from stoplab.common.units import duration


def command(
    out: Folder = None,
    steps: Annotated[int, typer.Option(min=80, help="How many steps to record for the model.")] = 260,
    recorded: Recorded = False,
    pipeline: Pipeline = "embedded",
    ids: Ids = "suricata",
    step: Step = "0.25s",
    figures: Figures = None,
    overwrite: Overwrite = False,
    name: Annotated[str | None, typer.Option(help="Name of the demo's lab.", show_default="one of its own")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """The whole loop on the small lab: up, collect, identify, solve, defend live, report, down."""
    from stoplab.experiments.demo import demo

    began, folder = time.perf_counter(), out or unused_path("stoplab-demo")
    lab: dict[str, Any] = {"name": name, "pipeline": pipeline, "ids": ids, "step_seconds": duration(step)}
    with output.progress("Steps") as progress:
        facts, verdict = demo(folder, steps, recorded, figures, seed, overwrite, output.say, progress, **lab)
    output.result(as_json, facts | {"seconds": time.perf_counter() - began}, verdict, f"Report: {facts['report']}")
