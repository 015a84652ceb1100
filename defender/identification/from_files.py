"""A model from files that hold either traces or a table of histograms."""

from collections.abc import Sequence
from pathlib import Path

from stoplab.common.errors import StoplabError, choices
from stoplab.defender.identification.choice import Choice
from stoplab.defender.identification.diagnostics import Diagnosis, channel_fits, diagnose
from stoplab.defender.identification.fitting import identification
from stoplab.defender.identification.histogram_file import read_histograms
from stoplab.defender.identification.histograms import binned, identify_histograms
from stoplab.defender.identification.kinds import Design
from stoplab.defender.problem.model import Model
from stoplab.traces.files import read_trace


def identify_files(
    paths: Sequence[str | Path],
    stops: int = 1,
    kind: str = "auto",
    intrusion_probability: float | None = None,
    channels: Sequence[str] | None = None,
    step_seconds: float | None = None,
) -> tuple[Model, Choice, Diagnosis]:
    """The model, why its kind was chosen, and how well it fits."""
    histograms = next(filter(None, map(read_histograms, map(Path, paths))), None)
    if histograms is None:
        found = identification(
            [read_trace(path) for path in paths], stops, kind, intrusion_probability, channels, step_seconds
        )
        return found.model, found.choice, diagnose(found)
    if len(paths) > 1:
        raise StoplabError("A table of histograms cannot be joined with other files. Put all its rows in one file.")
    for name in channels or ():
        if name not in histograms:
            raise StoplabError(f"{paths[0]} has no channel '{name}'. {choices(name, histograms)}")
    histograms = {name: histograms[name] for name in channels or histograms}
    model = identify_histograms(
        histograms, stops, kind=kind, intrusion_probability=intrusion_probability, step_seconds=step_seconds
    )
    bins, tallies = binned(histograms)
    choice = Choice(Design(model.provenance["identification"]["kind"]), "histograms have no order of steps")
    return model, choice, Diagnosis(bins, channel_fits(model, bins, tallies))
