"""``stoplab compare``"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stoplab.cli import output
from stoplab.cli.options import Channels, Force, HtmlReport, Json, Kind, Overwrite, Seed
from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs

if TYPE_CHECKING:
    from stoplab.defender.evaluation.trace_comparison import Contender
    from stoplab.defender.problem.model import Model
    from stoplab.defender.problem.policy import Policy


def command(
    sources: Annotated[list[str], typer.Argument(metavar="TRACE...|MODEL", help="Traces, or one model.")],
    policy: Annotated[
        list[str] | None, typer.Option(help="One more policy file, baseline or py:module:object. Repeat it for more.")
    ] = None,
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
    output.result(as_json, values | {"report": report}, text + (f"\nWrote {report}." if report else ""))


def _given(specs: list[str], model: "Model") -> list["Policy"]:
    from stoplab.defender.evaluation.policy_names import load_policy

    return [replace(load_policy(spec, model), name=spec) for spec in specs]


def _on_model(
    source: str, specs: list[str], episodes: int | None, report: Path | None, seed: int
) -> tuple[dict[str, Any], str]:
    from stoplab.defender.evaluation.model_comparison import compare_on_model
    from stoplab.defender.problem.model_file import load_model

    model = load_model(source)
    with output.progress("Episodes") as progress:
        comparison = compare_on_model(model, _given(specs, model), episodes, seed, progress)
    if report:
        from stoplab.reports.comparison import write_model_comparison

        write_model_comparison(report, comparison)
    return {"policies": comparison.rows()}, output.table(*comparison.table())


def _on_traces(
    paths: list[str], specs: list[str], kind: str, channels: list[str], report: Path | None, seed: int, force: bool
) -> tuple[dict[str, Any], str]:
    from stoplab.defender.evaluation.trace_comparison import compare_on_traces
    from stoplab.traces.files import read_trace

    traces, names = [read_trace(path) for path in paths], [name.lower() for name in channels]
    with output.progress("Folds") as progress:
        comparison = compare_on_traces(
            traces,
            lambda model: _given(specs, model),
            kind=kind,
            channels=names,
            seed=seed,
            force=force,
            progress=progress,
        )
    if report:
        from stoplab.reports.comparison import write_trace_comparison

        write_trace_comparison(report, comparison)
    values: dict[str, Any] = {"policies": list(map(_facts, comparison.contenders)), "verdict": comparison.verdict}
    values |= {"incidents": comparison.incidents, "quiet_steps": comparison.quiet_steps}
    return values, "\n".join([output.table(*comparison.table()), comparison.caption, comparison.verdict])


def _facts(contender: "Contender") -> dict[str, Any]:
    equal = contender.equal.facts() if contender.equal else None
    return {
        "name": contender.name,
        **contender.tuned.facts(),
        "at_equal_false_stops": equal,
        "tuned": contender.settings,
    }
