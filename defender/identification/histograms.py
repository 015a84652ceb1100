"""A model from histograms of counts, such as the paper's authors published."""

from collections.abc import Mapping

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.identification.bins import Bins
from stoplab.defender.identification.kinds import HISTOGRAM_KINDS, Fit, from_histograms, observations_of
from stoplab.defender.identification.origin import LAB_PROBABILITY, shared_provenance
from stoplab.defender.identification.smoothing import INTRUSION_TAIL, QUIET_TAIL
from stoplab.defender.problem.model import Model

Histograms = Mapping[str, tuple[Mapping[int, float], Mapping[int, float]]]  # channel: (quiet, intrusion) {count: steps}


def identify_histograms(
    histograms: Histograms,
    stops: int = 1,
    *,
    kind: str = "auto",
    intrusion_probability: float | None = None,
    step_seconds: float | None = None,
) -> Model:
    """Histograms tell nothing of order or of channels together, so the kind is plain (the default) or mixture."""
    kind = "plain" if kind == "auto" else kind
    if kind not in HISTOGRAM_KINDS:
        raise StoplabError(f"Histograms allow the kinds {' and '.join(HISTOGRAM_KINDS)}. '{kind}' needs a trace.")
    bins, tallies = binned(histograms)
    quiet = from_histograms(kind, tallies[None, 0], bins, QUIET_TAIL)
    intrusion = from_histograms(kind, tallies[None, 1], bins, INTRUSION_TAIL)
    p = LAB_PROBABILITY if intrusion_probability is None else intrusion_probability
    facts = {
        "kind": kind,
        "quiet_steps": round(tallies[0].sum(axis=1).max()),
        "intrusion_steps": round(tallies[1].sum(axis=1).max()),
        "intrusion_probability_from": "the default" if intrusion_probability is None else "the caller",
    }
    provenance = shared_provenance([], step_seconds) | {"intrusion_probability": p, "identification": facts}
    return Model(observations_of(Fit(quiet, intrusion), tuple(histograms), bins), p, stops, provenance=provenance)


def binned(histograms: Histograms) -> tuple[Bins, np.ndarray]:
    """Bins that cover the histograms, and their tallies as [state, channel, bin]."""
    if not histograms:
        raise StoplabError("There are no histograms. Give one for each state of at least one channel.")
    for name, pair in histograms.items():
        for state, histogram in enumerate(pair):
            if not sum(histogram.values()) > 0 or min(*histogram, *histogram.values()) < 0:
                raise StoplabError(f"The channel '{name}' needs counts of 0 or more for intrusion {state}. Add them.")
    bins = Bins.covering(max(max(histogram) for pair in histograms.values() for histogram in pair))
    tallies = [
        [np.bincount(bins.index(list(histogram)), list(histogram.values()), len(bins)) for histogram in pair]
        for pair in histograms.values()
    ]
    return bins, np.array(tallies).swapaxes(0, 1)
