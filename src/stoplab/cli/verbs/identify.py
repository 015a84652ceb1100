import time
from pathlib import Path
from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import Channels, HtmlReport, Json, Kind, Overwrite, Probability, Stops
from stoplab.common.files import check_outputs
from stoplab.common.units import duration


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
    from stoplab import identify_files, save_model
    from stoplab.reports.identification_text import channel_table, summary
    from stoplab.stream.recorder import trace_files

    check_outputs([out, report], trace_files(*traces), overwrite)
    began = time.perf_counter()
    names = [name.lower() for name in channel or ()]
    model, choice, diagnosis = identify_files(traces, stops, kind, p, names, duration(step) if step else None)
    save_model(model, out)
    seconds = time.perf_counter() - began
    if report:
        from stoplab.reports.identification import identification_sections
        from stoplab.reports.page import write_report

        write_report(report, "Identification", list(identification_sections(model, choice, diagnosis)))
    channels = {each.name: {"kl": each.kl, "tp2": each.tp2, "unseen": each.unseen} for each in diagnosis.channels}
    if diagnosis.autocorrelation is not None:
        for facts, lags in zip(channels.values(), diagnosis.autocorrelation[0], strict=True):
            facts["autocorrelation"] = lags[0]
    values = model.provenance["identification"] | {
        "intrusion_probability": model.intrusion_probability,
        "stops": model.stops,
        "regimes": model.observations.regimes.sizes,
        "held_out": {trial.design.kind: trial.score for trial in choice.trials},
        "channels": channels,
        "calibration": [group._asdict() for group in diagnosis.calibration],
        "enough_data": not diagnosis.lacks,
        "lacks": diagnosis.lacks,
    }
    values |= {"model": out, "report": report, "seconds": seconds}
    lines = [*summary(model, choice), output.table(*channel_table(diagnosis)), diagnosis.verdict]
    output.result(as_json, values, *lines, *output.wrote(out, report))
