"""The kinds of observation model, and how each is fitted."""

from dataclasses import dataclass, replace

import numpy as np

from stoplab.defender.identification.bins import Bins
from stoplab.defender.identification.chain import (
    SAMPLE,
    RegimeChain,
    fit_chain,
    labelled_chain,
    log_likelihoods,
    loudness_labels,
    script_labels,
)
from stoplab.defender.identification.phases import fit_attack, overlay
from stoplab.defender.identification.runs import Runs
from stoplab.defender.identification.smoothing import INTRUSION_TAIL, QUIET_TAIL, count_mixture, smoothed_tables
from stoplab.defender.identification.unseen import blurred, with_steady_attacks, with_surges
from stoplab.defender.problem.observations import Channel, Observations, Regimes

# From the simplest up, which is the order of preference among those that fit equally well.
KINDS = {
    "plain": "the paper's: a smoothed histogram for each channel and state",
    "mixture": "a mixture of Poisson and negative binomial counts for each channel and state",
    "stops": "the plain model, with tables for each number of stops taken",
    "joint": "channels that rise and fall together, each step drawn afresh",
    "phases": "load regimes that last, and on top of them an attack that moves through phases",
    "regimes": "regimes that last, with no tie between those of quiet and those of intrusion",
}
HISTOGRAM_KINDS = ("plain", "mixture")
MANY_INTRUSIONS = 50
ROUGH_LOADS = 2  # calm and busy: the quiet regimes to which assumed attacks and surges are added
_LISTED = 2048  # up to this count, a model without regimes lists every count's probability


@dataclass(frozen=True)
class Design:
    kind: str
    loads: int = 1  # quiet regimes
    levels: int = 1  # an intrusion's regimes, or phases, by loudness
    script: int = 0  # how many of an intrusion's first steps get regimes of their own


@dataclass(frozen=True)
class Fit:
    quiet: RegimeChain
    intrusion: RegimeChain

    def log_likelihoods(self, quiet: Runs, intrusions: Runs) -> tuple[np.ndarray, np.ndarray]:
        return log_likelihoods(self.quiet, quiet), log_likelihoods(self.intrusion, intrusions, self.quiet)


def are_scarce(quiet: Runs, intrusions: Runs) -> bool:
    """Whether these are logs with a few incidents at most, so that the next one may be like none of them."""
    return not intrusions.rows or (intrusions.onsets < MANY_INTRUSIONS and quiet.rows >= max(1000, 3 * intrusions.rows))


def fit_quiet(design: Design, runs: Runs) -> RegimeChain:
    if design.kind in ("plain", "mixture", "stops"):
        return _one_regime(design.kind, runs, QUIET_TAIL)
    start = labelled_chain(runs, loudness_labels(runs, design.loads), QUIET_TAIL)
    return fit_chain(start, runs, QUIET_TAIL, memory=design.kind != "joint")


def fit_rest(design: Design, chain: RegimeChain, quiet: Runs, intrusions: Runs) -> Fit:
    """The whole fit, given the `chain` of the quiet runs."""
    bins = quiet.steps.bins
    if design.kind == "phases" and are_scarce(quiet, intrusions):
        chain, rough = blurred(chain, bins), fit_quiet(Design("regimes", ROUGH_LOADS), quiet.thinned(SAMPLE))
        rough = blurred(rough, bins)
        seen = overlay(chain, fit_phases(design, chain, intrusions), bins) if intrusions.rows else None
        seen = seen if seen and _stands_out(seen, chain, quiet, intrusions) else None
        intrusion = with_steady_attacks(seen, intrusions, rough, quiet)
        return Fit(*with_surges(chain, intrusion, rough, quiet))
    if design.kind == "phases":
        return Fit(chain, overlay(chain, fit_phases(design, chain, intrusions), bins))
    if design.kind in ("joint", "regimes"):
        labels = script_labels(intrusions, design.script, design.levels)
        start = labelled_chain(intrusions, labels, INTRUSION_TAIL, entries=chain.size)
        return Fit(chain, fit_chain(start, intrusions, INTRUSION_TAIL, chain, memory=design.kind != "joint"))
    return Fit(chain, _one_regime(design.kind, intrusions, INTRUSION_TAIL))


def fit(design: Design, quiet: Runs, intrusions: Runs) -> Fit:
    return fit_rest(design, fit_quiet(design, quiet), quiet, intrusions)


def fit_phases(design: Design, quiet: RegimeChain, intrusions: Runs) -> RegimeChain:
    return fit_attack(quiet, intrusions, script_labels(intrusions, design.script, design.levels))


def _stands_out(attacked: RegimeChain, calm: RegimeChain, quiet: Runs, intrusions: Runs) -> bool:
    """Whether the median intrusion looks more like `attacked` than any quiet stretch of the usual length does.

    If not, the chain has only learned the traffic of those hours, and would take every such day for an attack.
    """
    from_any_load = replace(attacked, entry=calm.entry @ attacked.entry)

    def evidence(runs: Runs) -> np.ndarray:
        return log_likelihoods(from_any_load, runs) - log_likelihoods(calm, runs)

    stretches = quiet.thinned(SAMPLE).in_stretches(-(-intrusions.rows // len(intrusions)))
    return bool(np.median(evidence(intrusions)) > evidence(stretches).max())


def _one_regime(kind: str, runs: Runs, tail: float) -> RegimeChain:
    variants = runs.steps.variants if kind == "stops" else 1
    histograms = runs.histograms(np.minimum(runs.steps.stops_taken[runs.index], variants - 1), variants)
    return from_histograms(kind, histograms.swapaxes(0, 1), runs.steps.bins, tail)


def from_histograms(kind: str, histograms: np.ndarray, bins: Bins, tail: float) -> RegimeChain:
    """The chain of one regime, for histograms [stops taken, channel, bin]."""
    estimate = count_mixture if kind == "mixture" else smoothed_tables
    return RegimeChain(np.ones((1, 1)), np.ones((1, 1)), estimate(histograms[:, :, None], bins, tail))


def observations_of(fitted: Fit, names: tuple[str, ...], bins: Bins) -> Observations:
    quiet, intrusion = fitted.quiet, fitted.intrusion
    regimes = Regimes(*map(_rounded, (quiet.entry[0], quiet.transitions, intrusion.entry, intrusion.transitions)))
    tables = np.concatenate([quiet.tables, intrusion.tables], axis=2)
    if regimes.sizes == (1, 1) and bins.edges[-1] <= _LISTED:
        widths = np.append(bins.widths[:-1], 1)
        tables, bins = np.repeat(tables / widths, widths, axis=-1), replace(bins, edges=np.arange(widths.sum()))
    channels = (Channel(name, _rounded(tables[:, at]), bins.edges) for at, name in enumerate(names))
    return Observations(tuple(channels), regimes)


def _rounded(probabilities: np.ndarray) -> np.ndarray:
    """Round to seven digits, which halves the model's file. Each row's largest entry keeps the row's sum at 1."""
    scale = 10.0 ** (6 - np.floor(np.log10(np.maximum(probabilities, 1e-16))))
    rounded = np.where(probabilities > 0, np.maximum(np.round(probabilities * scale) / scale, 1e-16), 0)
    largest = rounded.argmax(axis=-1, keepdims=True)
    rest = 1 - rounded.sum(axis=-1, keepdims=True)
    np.put_along_axis(rounded, largest, np.take_along_axis(rounded, largest, axis=-1) + rest, axis=-1)
    return rounded
