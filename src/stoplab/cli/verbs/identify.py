"""``stoplab identify``"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stoplab.cli import output
from stoplab.cli.options import Channels, HtmlReport, Json, Kind, Overwrite, Probability, Stops
from stoplab.common.errors import StoplabError, choices
from stoplab.common.files import check_outputs
from stoplab.common.units import duration

if TYPE_CHECKING:
    from stoplab.defender.identification.choice import Choice
    from stoplab.defender.identification.diagnostics import Diagnosis
    from stoplab.defender.problem.model import Model


def command(
    traces: Annotated[list[Path], typer.Argument(metavar="TRACE...", help="Traces, or one table of histograms.")],
    out: Annotated[Path, typer.Option(help="Write the model to this file.")],
    stops: Stops = 1,
    kind: Kind = "auto",
    channel: Channels = None,
    p: Probability = None,
    step: Annotated[str | None, typer.Option(help="The length of a step, if the traces do not tell it.")] = None,
    report: HtmlReport = None,
    overwrite: Overwrite = False,
    seed: Annotated[int, typer.Option(hidden=True)] = 0,  # accepted, as scripts pass it; the fit is not random
    as_json: Json = False,
) -> None:
    """Fit a model to traces or histograms."""
    from stoplab.defender.problem.model_file import save_model
    from stoplab.stream.recorder import trace_files

    check_outputs([out, report], trace_files(*traces), overwrite)
    began = time.perf_counter()
    names = [name.lower() for name in channel or ()]
    model, choice, diagnosis = _identified(traces, stops, kind, p, names, duration(step) if step else None)
    save_model(model, out)
    seconds = time.perf_counter() - began
    if report:
        from stoplab.reports.identification import write_identification_report

        write_identification_report(report, model, choice, diagnosis)
    values = _facts(model, choice, diagnosis) | {"model": out, "report": report, "seconds": seconds}
    written = " and ".join(str(path) for path in (out, report) if path)
    output.result(as_json, values, f"{_describe(model, choice, diagnosis)}\nWrote {written}.")


def _identified(
    paths: list[Path], stops: int, kind: str, p: float | None, channels: list[str], seconds: float | None
) -> tuple["Model", "Choice", "Diagnosis"]:
    from stoplab.defender.identification.choice import Choice
    from stoplab.defender.identification.diagnostics import Diagnosis, channel_fits, diagnose
    from stoplab.defender.identification.fitting import identification
    from stoplab.defender.identification.histogram_file import read_histograms
    from stoplab.defender.identification.histograms import binned, identify_histograms
    from stoplab.defender.identification.kinds import Design
    from stoplab.traces.files import read_trace

    histograms = next(filter(None, map(read_histograms, paths)), None)
    if histograms is None:
        found = identification([read_trace(path) for path in paths], stops, kind, p, channels, seconds)
        return found.model, found.choice, diagnose(found)
    if len(paths) > 1:
        raise StoplabError("A table of histograms cannot be joined with other files. Put all its rows in one file.")
    for name in channels:
        if name not in histograms:
            raise StoplabError(f"{paths[0]} has no channel '{name}'. {choices(name, histograms)}")
    histograms = {name: histograms[name] for name in channels or histograms}
    model = identify_histograms(histograms, stops, kind=kind, intrusion_probability=p, step_seconds=seconds)
    bins, tallies = binned(histograms)
    choice = Choice(Design(model.provenance["identification"]["kind"]), "histograms have no order of steps")
    return model, choice, Diagnosis(bins, channel_fits(model, bins, tallies))


def _facts(model: "Model", choice: "Choice", diagnosis: "Diagnosis") -> dict[str, Any]:
    channels = {each.name: {"kl": each.kl, "tp2": each.tp2, "unseen": each.unseen} for each in diagnosis.channels}
    if diagnosis.autocorrelation is not None:
        for facts, lags in zip(channels.values(), diagnosis.autocorrelation[0], strict=True):
            facts["autocorrelation"] = lags[0]
    return model.provenance["identification"] | {
        "intrusion_probability": model.intrusion_probability,
        "stops": model.stops,
        "regimes": model.observations.regimes.sizes,
        "held_out": {trial.design.kind: trial.score for trial in choice.trials},
        "channels": channels,
        "calibration": [group._asdict() for group in diagnosis.calibration],
        "enough_data": not diagnosis.lacks,
        "lacks": diagnosis.lacks,
    }


def _describe(model: "Model", choice: "Choice", diagnosis: "Diagnosis") -> str:
    from stoplab.reports.identification_text import channel_table, summary

    return "\n".join([*summary(model, choice), output.table(*channel_table(diagnosis)), diagnosis.verdict])
