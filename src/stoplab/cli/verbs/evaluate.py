from typing import Annotated

import typer

from stoplab.cli import options, output
from stoplab.cli.options import AttackerName, BaselineModel, Figures, Force, Json, Name, Overwrite, Seed, StopActions
from stoplab.common.files import check_outputs, unused_path


def command(
    policy: options.PolicyName,
    attacker: AttackerName = "novice",
    episodes: Annotated[int, typer.Option(min=1, help="How many live episodes.")] = 10,
    model: BaselineModel = None,
    out: options.Folder = None,
    stop_actions: StopActions = None,
    patience: Annotated[int, typer.Option(min=1, help="Cut an episode off after this many steps of intrusion.")] = 200,
    figures: Figures = None,
    force: Force = False,
    overwrite: Overwrite = False,
    name: Name = "default",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Defend a running lab, and set the result beside the simulated one."""
    from stoplab import attach, load_attacker, load_policy
    from stoplab.experiments.evaluate import evaluate, evaluation_files
    from stoplab.experiments.evaluation_report import evaluation_sections, metric_table
    from stoplab.experiments.journal import JOURNAL
    from stoplab.reports.page import report_files, write_report

    folder = out or unused_path("evaluation")
    report, played = folder / "report.html", evaluation_files(folder)
    resumed = played if (folder / JOURNAL).exists() else []  # `evaluate` checks that it is the same run
    check_outputs([*played, *report_files(report, figures)], [attacker, policy, model], overwrite, resumed)
    described, chosen = load_attacker(attacker), load_policy(policy, model)
    with attach(name) as running, output.progress("Episodes") as progress:
        evaluation = evaluate(
            running,
            chosen,
            described,
            episodes,
            out=folder,
            stop_actions=stop_actions.split(",") if stop_actions else None,
            patience=patience,
            seed=seed,
            force=force,
            overwrite=overwrite,
            progress=progress,
            say=output.say,
        )
        running.reset()
    facts = evaluation.facts()
    write_report(report, "Stoplab: a policy in the lab", evaluation_sections(evaluation), figures)
    table = metric_table(facts)
    lines = [output.table(table.header, table.rows), f"The upper bound on these starts is {facts['upper_bound']:.2f}."]
    if facts["stop_p95_ms"] is not None:
        lines.append("Stops were in force after {stop_p95_ms:.0f} ms (p95), {stop_max_ms:.0f} at most.".format(**facts))
    lines.append(
        "The attacker was shut out in {shut_out} of {episodes} episodes; {cut_off} were cut off.".format(**facts)
    )
    files = {"report": report, "trace": folder / "trace.csv", "results": folder / "results.csv"}
    output.result(as_json, facts | files, *lines, f"Report: {report}")
