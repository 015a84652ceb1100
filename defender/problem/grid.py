"""The belief on a grid, for dynamic programming.

A belief between two points is split between them so that its mean is kept. That is linear interpolation of the value
function, whose error is of second order in the spacing.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stoplab.defender.problem.observations import Floats, Observations

Intervals = tuple[tuple[float, float], ...]

SUREST = 25.0  # the highest log-odds at which a threshold is sought: a float cannot tell much higher beliefs apart
_LATTICE = 0.01  # outcomes of several channels are merged if their log-likelihood ratios are this close
_DECISIVE = 40.0  # a log-likelihood ratio past which the belief is 0 or 1 to a float's precision


# An exact solution needs nothing else from SciPy, and importing scipy.special would add half to the time of
# `stoplab solve`. Code that loads Numba should use SciPy's `logit` and `expit`.
def logit(belief: ArrayLike) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(belief) - np.log1p(np.negative(belief))


def sigmoid(log_odds: ArrayLike) -> Floats:
    return np.exp(-np.logaddexp(0, np.negative(log_odds)))


def belief_grid(intrusion_probability: float, points: int = 400, top: float = 4.5) -> Floats:
    """Beliefs from 0 to 1: even in log-odds from those of the prior up to `top`, and ever sparser toward both ends."""
    low = min(float(logit(intrusion_probability)), 0.0) - 0.5
    tail = points // 16
    middle = np.linspace(low, top, points - 2 * tail - 2)
    spacing = middle[1] - middle[0]
    below, above = low - np.geomspace(6, spacing, tail), top + np.geomspace(spacing, SUREST + 2 - top, tail)
    return sigmoid(np.concatenate([[-np.inf], below, middle, above, [np.inf]]))


class Scores(NamedTuple):
    """The distribution of what one row adds to a statistic, such as its log-likelihood ratio to the log-odds."""

    values: Floats
    masses: Floats  # [state, value]

    def in_order(self) -> "Scores":
        """The values that can occur, in rising order."""
        order = np.flatnonzero(self.masses.any(axis=0))
        order = order[np.argsort(self.values[order])]
        return Scores(self.values[order], np.ascontiguousarray(self.masses[:, order]))


def convolved(first: Scores, second: Scores, spacing: float, limit: float) -> Floats:
    """The masses [state, cell] of the sum of two independent scores, each clipped to ±`limit` and put on a lattice."""

    def on_lattice(scores: Scores) -> list[Floats]:
        cells = np.rint(np.clip(scores.values, -limit, limit) / spacing).astype(np.int64)
        return [np.bincount(cells - cells.min(), masses).astype(float) for masses in scores.masses]

    return np.array([np.convolve(*both) for both in zip(on_lattice(first), on_lattice(second), strict=True)])


def log_likelihood_ratios(observations: Observations, stops_taken: int = 0) -> Scores:
    """All that a step's counts say about the state, in rising order. Hidden regimes are averaged out.

    The log-likelihood ratios of independent channels add, so their distributions are convolved on a fine lattice, and
    the joint distribution of the counts is never listed.
    """

    def scored(masses: Floats) -> Scores:
        logs = np.log(np.maximum(masses, np.finfo(float).tiny))
        return Scores(logs[1] - logs[0], masses)

    channels = [scored(channel.after(stops_taken)) for channel in observations.marginal().channels]
    return reduce(lambda first, second: scored(convolved(first, second, _LATTICE, _DECISIVE)), channels).in_order()


def spread(grid: Floats, priors: Floats, ratios: Scores) -> Floats:
    """The probability [prior, grid point] that one observation takes each prior belief to each point."""
    # The outcomes that land between two points are a run of the sorted ones, so running sums give each cell's mass.
    inner = logit(grid[1:-1]) - np.clip(logit(priors), -1e4, 1e4)[:, None]
    cuts = np.zeros((len(priors), len(grid)), np.int64)
    cuts[:, 1:-1], cuts[:, -1] = np.searchsorted(ratios.values, inner), len(ratios.values)
    quiet = np.diff(np.append(0, np.cumsum(ratios.masses[0]))[cuts]) * (1 - priors)[:, None]
    intrusion = np.diff(np.append(0, np.cumsum(ratios.masses[1]))[cuts]) * priors[:, None]
    mass = quiet + intrusion
    upward = np.clip((intrusion * (1 - grid[:-1]) - quiet * grid[:-1]) / np.diff(grid), 0, mass)
    transitions = np.zeros(cuts.shape)
    transitions[:, :-1] = mass - upward
    transitions[:, 1:] += upward
    return transitions


def is_tp2(observations: Observations) -> bool:
    """Whether on each channel a higher count never speaks less for an intrusion. Then the joint is TP2 as well."""
    for channel in observations.marginal().channels:
        for pair in channel.table:
            seen = pair[:, pair.any(axis=0)]
            if (seen[0, :-1] * seen[1, 1:] < seen[0, 1:] * seen[1, :-1] * (1 - 1e-6)).any():
                return False
    return True


def intervals_where(grid: Floats, advantage: Floats) -> Intervals:
    """The intervals of beliefs in which `advantage`, taken as linear between the points, is not negative."""
    inside = advantage >= 0
    left = np.flatnonzero(inside[:-1] != inside[1:])
    crossings = grid[left] + np.diff(grid)[left] * advantage[left] / (advantage[left] - advantage[left + 1])
    ends = [0.0] * int(inside[0]) + crossings.tolist() + [1.0] * int(inside[-1])
    return tuple(zip(ends[::2], ends[1::2], strict=True))
