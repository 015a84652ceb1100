from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import stoplab
from stoplab.cli import output
from stoplab.cli.options import Channels, Force, HtmlReport, Json, Kind, Overwrite, Policies, Seed
from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs


def command(
    sources: Annotated[list[str], typer.Argument(metavar="TRACE...|MODEL", help="Traces, or one model.")],
    policy: Policies = None,
    kind: Kind = "auto",
    channel: Channels = None,
    episodes: Annotated[int | None, typer.Option(min=2, help="How many episodes of a model to simulate.")] = None,
    report: HtmlReport = None,
    overwrite: Overwrite = False,
    force: Force = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Put our policy beside the baselines, on held-out traces or in simulation."""
    from stoplab import compare_on_traces, load_model, load_policy, read_trace
    from stoplab.defender.evaluation.model_comparison import compare_on_model
    from stoplab.stream.recorder import trace_files

    def given(model: "stoplab.Model") -> "list[stoplab.Policy]":
        return [replace(load_policy(spec, model), name=spec) for spec in policy or []]

    check_outputs([report], [*sources, *trace_files(*sources), *(policy or [])], overwrite)
    if report:
        from stoplab.reports.comparison import write_model_comparison, write_trace_comparison
    values: dict[str, Any]
    if len(sources) == 1 and Path(sources[0]).suffix.lower() not in (".csv", ".parquet", ".tsv", ".txt"):
        if channel or kind != "auto":
            raise StoplabError("--kind and --channel choose how traces are fitted. Leave them out for a model.")
        model = load_model(sources[0])
        with output.progress("Episodes") as progress:
            simulated = compare_on_model(model, given(model), episodes, seed, progress)
        if report:
            write_model_comparison(report, simulated)
        values, lines = {"policies": simulated.rows()}, [output.table(*simulated.table())]
    elif episodes:
        raise StoplabError("--episodes is for a model. On traces, each recorded episode is held out in turn.")
    else:
        traces, names = [read_trace(path) for path in sources], [name.lower() for name in channel or []]
        with output.progress("Folds") as tell:
            done = compare_on_traces(traces, given, kind=kind, channels=names, seed=seed, force=force, progress=tell)
        if report:
            write_trace_comparison(report, done)
        values = {"verdict": done.verdict, "incidents": done.incidents, "quiet_steps": done.quiet_steps}
        values["policies"] = [
            {"name": each.name, **each.tuned.facts()}
            | {"at_equal_false_stops": each.equal.facts() if each.equal else None, "tuned": each.settings}
            for each in done.contenders
        ]
        lines = [output.table(*done.table()), done.caption, done.verdict]
    output.result(as_json, values | {"report": report}, *lines, *output.wrote(report))
