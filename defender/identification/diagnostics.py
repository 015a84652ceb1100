"""How well a model fits its data, how far apart its states are, and whether the data was enough."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stoplab.defender.identification.bins import Bins
from stoplab.defender.identification.chain import SAMPLE
from stoplab.defender.identification.choice import FOLDS
from stoplab.defender.identification.fitting import Identification
from stoplab.defender.identification.kinds import fit
from stoplab.defender.identification.runs import Runs
from stoplab.defender.identification.splicing import Splicer
from stoplab.defender.problem.belief import Filter
from stoplab.defender.problem.grid import is_tp2
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import Observations, normalized
from stoplab.defender.problem.threads import one_thread
from stoplab.defender.simulator.sampling import Sampler

LAGS = 20
BELIEF_EDGES = (0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
CERTAIN = 0.99
ENOUGH_INTRUSIONS = 20
MOST_UNSEEN = 0.02
MOST_GAIN = 0.05  # log-likelihood a step, from half of the data to all of it


@dataclass(frozen=True)
class ChannelFit:
    name: str
    seen: np.ndarray  # [state, bin]: steps
    fitted: np.ndarray  # [state, bin]: probabilities, with the regimes averaged out
    tp2: bool

    @property
    def kl(self) -> float:
        """The divergence of the intrusion's distribution from the quiet one, in nats: one step's mean evidence."""
        quiet, intrusion = self.fitted
        return float(intrusion @ np.log(intrusion / quiet))

    @property
    def unseen(self) -> float:
        """The Good-Turing chance that the next count falls in an empty bin, in the state where it is higher."""
        return float(((self.seen == 1).sum(axis=1) / np.maximum(self.seen.sum(axis=1), 1)).max())


class Reliability(NamedTuple):
    """Held-out steps with about the same belief."""

    belief: float
    intrusion: float  # the share of them that were of an intrusion
    steps: int


@dataclass(frozen=True)
class Diagnosis:
    """The optional fields are None or empty if the data has no order of steps, or too few to hold some out."""

    bins: Bins
    channels: tuple[ChannelFit, ...]
    intrusions: int | None = None
    autocorrelation: np.ndarray | None = None  # [data or model, channel, lag - 1], of log(1 + count) while quiet
    calibration: tuple[Reliability, ...] = ()
    gain: float | None = None  # held-out log-likelihood a step, from half of the data to all of it

    @property
    def lacks(self) -> list[str]:
        """Each sign that the data is not enough."""
        signs = [
            f"{channel.unseen:.0%} of new '{channel.name}' counts will be unlike any seen"
            for channel in self.channels
            if channel.unseen > MOST_UNSEEN
        ]
        if self.intrusions is not None and self.intrusions < ENOUGH_INTRUSIONS:
            signs.append(f"it has {self.intrusions} of the {ENOUGH_INTRUSIONS} intrusions that show how they begin")
        if self.gain is not None and self.gain > MOST_GAIN:
            signs.append(f"its second half still improved the held-out fit by {self.gain:.2f} nats a step")
        return signs

    @property
    def verdict(self) -> str:
        return f"More data would help: {'; '.join(self.lacks)}." if self.lacks else "There is enough data."


def channel_fits(model: Model, bins: Bins, tallies: np.ndarray) -> tuple[ChannelFit, ...]:
    """`tallies` is [state, channel, bin]."""
    fits = []
    for at, channel in enumerate(model.observations.marginal().channels):
        fitted = normalized(np.array([np.bincount(bins.index(channel.edges), row) for row in channel.after(0)]))
        fits.append(ChannelFit(channel.name, tallies[:, at], fitted, is_tp2(Observations((channel,)))))
    return tuple(fits)


@one_thread()
def diagnose(found: Identification) -> Diagnosis:
    model, bins = found.model, found.quiet.steps.bins
    channels = channel_fits(
        model, bins, np.stack([runs.histograms()[:, 0] for runs in (found.quiet, found.intrusions)])
    )
    quiet, intrusions = found.quiet.thinned(SAMPLE), found.intrusions.thinned(SAMPLE // 2)
    drawn = Sampler(model, 0, 0, SAMPLE + 1).draw(SAMPLE, 0)
    real = _autocorrelation(quiet.steps.counts[quiet.index], quiet.ages)
    autocorrelation = np.stack([real, _autocorrelation(drawn, np.arange(SAMPLE))])
    if min(len(quiet), intrusions.onsets) < 2:
        return Diagnosis(bins, channels, found.intrusions.onsets, autocorrelation)

    (calm, held_calm), (active, held_active) = (runs.split(0, min(FOLDS, len(runs))) for runs in (quiet, intrusions))
    whole, half = (fit(found.choice.design, calm[::every], active[::every]) for every in (1, 2))
    scores = [np.concatenate(each.log_likelihoods(held_calm, held_active)).sum() for each in (whole, half)]
    gain = float(scores[0] - scores[1]) / (held_calm.rows + held_active.rows)
    calibration = _calibration(found.model_of(whole), held_calm, held_active) if held_active.onsets else ()
    return Diagnosis(bins, channels, found.intrusions.onsets, autocorrelation, calibration, gain)


def _autocorrelation(counts: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """[channel, lag - 1], over pairs of observed steps within one run."""
    seen = counts >= 0
    values = np.log1p(np.maximum(counts, 0))
    values = (values - values.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)) * seen

    def covariance(lag: int) -> np.ndarray:
        rows = np.flatnonzero(ages >= lag)
        pairs = (seen[rows] & seen[rows - lag]).sum(axis=0)
        return (values[rows] * values[rows - lag]).sum(axis=0) / np.maximum(pairs, 1)

    return np.transpose([covariance(lag) for lag in range(1, LAGS + 1)] / np.maximum(covariance(0), 1e-12))


def _calibration(model: Model, quiet: Runs, intrusions: Runs) -> tuple[Reliability, ...]:
    """On episodes whose starts follow the model's `p`, since the belief is only meant to be right for those."""
    splicer, belief, p = Splicer(quiet, intrusions), Filter(model), model.intrusion_probability
    beliefs, states = [], []
    for splice in splicer.episodes(p, int(np.clip(50_000 * p, 2, 300)), seed=0):
        onset, start, _ = splice
        end = intrusions.end[np.searchsorted(intrusions.start, onset)]
        rows = np.r_[splicer.lead_up(splice, np.arange(start - 1, 0, -1)), onset:end]
        belief.reset()
        beliefs.append(belief.run(quiet.steps.counts[rows], quiet.steps.stops_taken[rows], until=CERTAIN))
        states.append(quiet.steps.intrusion[rows[: len(beliefs[-1])]])
    held, truth = np.concatenate(beliefs), np.concatenate(states)
    groups = np.digitize(held, BELIEF_EDGES)
    members = (groups == group for group in np.unique(groups))
    return tuple(Reliability(float(held[rows].mean()), float(truth[rows].mean()), int(rows.sum())) for rows in members)
