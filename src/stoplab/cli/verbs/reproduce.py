from pathlib import Path
from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import Figures, Force, Ids, Json, Overwrite, Pipeline, Recorded, Seed, Step
from stoplab.common.units import duration


def command(
    lab: Annotated[str, typer.Option(help="The lab to run it on.")] = "paper",
    policy: Annotated[str | None, typer.Option(help="One more policy to compare, also live.")] = None,
    out: Annotated[Path, typer.Option(help="The output folder. An unfinished run in it is resumed.")] = Path(
        "reproduction"
    ),
    steps: Annotated[int, typer.Option(help="Steps to record, over the three attackers.")] = 21_000,
    episodes: Annotated[int, typer.Option(min=0, help="Live episodes for each attacker and policy.")] = 20,
    labs: Annotated[int, typer.Option(min=1, max=64, help="Labs to run side by side.")] = 2,
    recorded: Recorded = False,
    pipeline: Pipeline = "embedded",
    ids: Ids = "suricata",
    step: Step = "0.25s",
    figures: Figures = None,
    overwrite: Overwrite = False,
    force: Force = False,
    name: Annotated[str, typer.Option(help="The name of the lab that it starts.")] = "reproduce",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """The paper's whole experiment: three attackers, the baselines, simulation and emulation."""
    from stoplab import reproduce
    from stoplab.experiments.reproduction_report import headline

    with output.progress("Steps") as progress:
        done = reproduce(
            lab,
            out=out,
            policy=policy,
            steps=steps,
            episodes=episodes,
            labs=labs,
            recorded=recorded,
            figures=figures,
            name=name,
            seed=seed,
            overwrite=overwrite,
            force=force,
            progress=progress,
            say=output.say,
            pipeline=pipeline,
            ids=ids,
            step_seconds=duration(step),
        )
    table = headline(done.studies, done.live)
    text = output.table(table.header, table.rows)
    found = {attacker: each.facts() | {"live": done.live.get(attacker, {})} for attacker, each in done.studies.items()}
    output.result(as_json, {"report": done.report, "attackers": found}, text, f"Report: {done.report}")
