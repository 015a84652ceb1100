import os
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
    from stoplab.emulation.launch import launch
    from stoplab.experiments.demo import check_demo_folder, demo, demo_recorded, verdict

    began, folder = time.perf_counter(), out or unused_path("stoplab-demo")
    check_demo_folder(folder, figures, overwrite)
    if recorded:
        report, facts = demo_recorded(folder, seed, figures)
        text = "Found {found} of {episodes} intrusions. Mean delay: {delay:.1f} steps. False stops: {false_stops}."
        output.result(
            as_json, facts | {"report": report.resolve()}, text.format(**facts), f"Report: {report.resolve()}"
        )
        return
    options: dict[str, Any] = {"pipeline": pipeline, "ids": ids, "step_seconds": duration(step)}
    with (
        launch("small", name=name or f"demo{os.getpid()}", seed=seed, say=output.say, **options) as running,
        output.progress("Steps") as progress,
    ):
        done = demo(running, folder, steps, seed, figures, output.say, progress)
        output.say("Removing the lab")
    values = done.evaluation.facts() | {"report": done.report.resolve(), "attacker_cut_off": done.shut_out}
    values |= {"thresholds": done.solution.thresholds, "seconds": time.perf_counter() - began}
    output.result(as_json, values, verdict(done), f"Report: {done.report.resolve()}")
