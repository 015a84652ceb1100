from dataclasses import replace
from functools import partial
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
    from stoplab.stream.recorder import trace_files

    check_outputs([report], [*sources, *trace_files(*sources), *(policy or [])], overwrite)
    if len(sources) == 1 and Path(sources[0]).suffix.lower() not in (".csv", ".parquet", ".tsv", ".txt"):
        if channel or kind != "auto":
            raise StoplabError("--kind and --channel choose how traces are fitted. Leave them out for a model.")
        values, text = _on_model(sources[0], policy or [], episodes, report, seed)
    elif episodes:
        raise StoplabError("--episodes is for a model. On traces, each recorded episode is held out in turn.")
    else:
        values, text = _on_traces(sources, policy or [], kind, channel or [], report, seed, force)
    output.result(as_json, values | {"report": report}, text, *output.wrote(report))


def _given(specs: list[str], model: "stoplab.Model") -> "list[stoplab.Policy]":
    return [replace(stoplab.load_policy(spec, model), name=spec) for spec in specs]


def _on_model(
    source: str, specs: list[str], episodes: int | None, report: Path | None, seed: int
) -> tuple[dict[str, Any], str]:
    from stoplab.defender.evaluation.model_comparison import compare_on_model

    model = stoplab.load_model(source)
    with output.progress("Episodes") as progress:
        comparison = compare_on_model(model, _given(specs, model), episodes, seed, progress)
    if report:
        from stoplab.reports.comparison import write_model_comparison

        write_model_comparison(report, comparison)
    return {"policies": comparison.rows()}, output.table(*comparison.table())


def _on_traces(
    paths: list[str], specs: list[str], kind: str, channels: list[str], report: Path | None, seed: int, force: bool
) -> tuple[dict[str, Any], str]:
    traces, names = [stoplab.read_trace(path) for path in paths], [name.lower() for name in channels]
    with output.progress("Folds") as progress:
        comparison = stoplab.compare_on_traces(
            traces, partial(_given, specs), kind=kind, channels=names, seed=seed, force=force, progress=progress
        )
    if report:
        from stoplab.reports.comparison import write_trace_comparison

        write_trace_comparison(report, comparison)
    policies = [
        {"name": each.name, **each.tuned.facts()}
        | {"at_equal_false_stops": each.equal.facts() if each.equal else None, "tuned": each.settings}
        for each in comparison.contenders
    ]
    values: dict[str, Any] = {"policies": policies, "verdict": comparison.verdict}
    values |= {"incidents": comparison.incidents, "quiet_steps": comparison.quiet_steps}
    return values, "\n".join([output.table(*comparison.table()), comparison.caption, comparison.verdict])
