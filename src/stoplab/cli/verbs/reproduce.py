from pathlib import Path
from typing import Annotated, Any

import typer

from stoplab.cli import output
from stoplab.cli.options import Figures, Ids, Json, Pipeline, Seed, Step
from stoplab.common.errors import StoplabError


def command(
    lab: Annotated[str, typer.Option(help="The lab to run it on.")] = "paper",
    policy: Annotated[str | None, typer.Option(help="One more policy to compare, also live.")] = None,
    out: Annotated[Path, typer.Option(help="Its folder. A run that was cut short goes on.")] = Path("reproduction"),
    steps: Annotated[int, typer.Option(help="Steps to record, over the three attackers.")] = 21_000,
    episodes: Annotated[int, typer.Option(min=0, help="Live episodes for each attacker and policy.")] = 20,
    labs: Annotated[int, typer.Option(min=1, max=64, help="Labs to run side by side.")] = 2,
    recorded: Annotated[bool, typer.Option("--recorded", help="Use the shipped recording, and no Docker.")] = False,
    pipeline: Pipeline = "embedded",
    ids: Ids = "suricata",
    step: Step = "0.25s",
    figures: Figures = None,
    name: Annotated[str, typer.Option(help="Name of its lab.")] = "reproduce",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """The paper's whole experiment: three attackers, the baselines, simulation and emulation."""
    from contextlib import ExitStack

    from stoplab.common import engine
    from stoplab.common.files import write_text
    from stoplab.common.units import duration
    from stoplab.defender.evaluation.policy_names import load_policy
    from stoplab.defender.problem.policy_file import save_policy
    from stoplab.emulation.launch import launch, with_copies
    from stoplab.emulation.teardown import down
    from stoplab.experiments import reproduce
    from stoplab.experiments.reproduction_report import headline, reproduction_sections
    from stoplab.reports import style
    from stoplab.reports.page import write_report

    if figures:
        style.check_format(figures)
    if steps < reproduce.FEWEST_STEPS:
        raise StoplabError(f"The experiment needs --steps {reproduce.FEWEST_STEPS} or more.")
    if policy and policy != "ppo":
        load_policy(policy, "three-channels")  # a mistake shows now, and not after the recording
    with ExitStack() as held:
        if recorded:
            running, traces = [], {attacker: reproduce.recorded_trace(attacker) for attacker in reproduce.ATTACKERS}
        else:
            held.enter_context(engine.lock(f"reproduce-{name}", "It is running already. Give this one another --name."))
            if (marker := out / ".running").exists() and marker.read_text() == name:
                down(name)  # left by a run that was killed
            options: dict[str, Any] = {"pipeline": pipeline, "ids": ids, "seed": seed}
            first = held.enter_context(launch(lab, name=name, step_seconds=duration(step), say=output.say, **options))
            write_text(marker, name)
            held.callback(marker.unlink)
            running, traces = held.enter_context(with_copies(first, labs - 1, output.say)), {}
            for index, attacker in enumerate(reproduce.ATTACKERS):
                with output.progress(f"Recording the {attacker}") as progress:
                    traces[attacker] = reproduce.record(running, out, attacker, -(-steps // 3), seed + index, progress)
        studies = {}
        for attacker in traces:
            output.say(f"Identifying, solving and comparing for the {attacker}")
            studies[attacker] = reproduce.study(traces, attacker, policy, seed)
            save_policy(studies[attacker].policies[reproduce.OURS], out / f"{attacker}-policy.yaml")
        live = (
            reproduce.defend(running, out, studies, episodes, policy, seed, output.say) if running and episodes else {}
        )
    report, table = out / "report.html", headline(studies, live)
    write_report(report, "Intrusion prevention through optimal stopping", reproduction_sections(studies, live), figures)
    found = {attacker: each.facts() | {"live": live.get(attacker, {})} for attacker, each in studies.items()}
    text = f"{output.table(table.header, table.rows)}\nReport: {report}"
    output.result(as_json, {"report": report, "attackers": found}, text)
