"""The filter: from counts to the probability that an intrusion is under way.

It keeps a weight for each hidden regime. A step moves the weights by the transition matrix, multiplies them by each
observed channel's likelihood and rescales them. The belief is the weight of the intrusion regimes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.compiled import inlined, kernel, variant
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import MISSING, Floats, Integers, normalized

LIGHTEST = 1e-100  # every regime keeps this weight, so that no run of evidence rules it out for good
_RESCALE = 1e150


class FilterTables(NamedTuple):
    transition: Floats  # [regime, next regime]
    reach: Integers  # [regime, 2]: the span of next regimes outside which its row of `transition` is 0
    likelihoods: Floats  # [stops taken, bin of any channel, regime]
    edges: Integers
    offsets: Integers
    quiet: int  # the number of quiet regimes


def filter_tables(model: Model) -> FilterTables:
    regimes = model.observations.regimes
    transition = regimes.transition(model.intrusion_probability)
    possible = transition > 0
    reach = np.column_stack([possible.argmax(axis=1), len(possible) - possible[:, ::-1].argmax(axis=1)])
    likelihoods = model.observations.likelihoods()
    return FilterTables(transition, reach, likelihoods, *model.observations.layout(), regimes.sizes[0])


def opening_weights(model: Model) -> Floats:
    """The weights at the start of an episode, above a row of working space."""
    quiet, active = model.observations.regimes.sizes
    weights = np.full((2, quiet + active), LIGHTEST)
    weights[0, :quiet] += normalized(model.observations.regimes.initial)
    return weights


@inlined
def locate(edges: Integers, offsets: Integers, channel: int, count: int) -> int:
    """The place of a count's bin among all channels' bins."""
    low, high = offsets[channel], offsets[channel + 1] - 1
    if count >= edges[high]:
        return high
    if edges[high] == high - low:
        return low + count
    while high - low > 1:
        middle = (low + high) >> 1
        if edges[middle] <= count:
            low = middle
        else:
            high = middle
    return low


@inlined
def predict(transition: Floats, reach: Integers, weights: Floats) -> None:
    for regime in range(len(transition)):
        weights[1, regime] = 0.0
    for before in range(len(transition)):
        weight = weights[0, before]
        for after in range(np.uint64(reach[before, 0]), np.uint64(reach[before, 1])):  # unsigned, so it vectorizes
            weights[1, after] += weight * transition[before, after]


@inlined
def weigh(likelihoods: Floats, stops_taken: int, place: int, weights: Floats) -> None:
    table, total = variant(likelihoods, stops_taken), 0.0
    for regime in range(weights.shape[1]):
        weights[1, regime] *= likelihoods[table, place, regime]
        total += weights[1, regime]
    if total < 1 / _RESCALE:
        for regime in range(weights.shape[1]):
            weights[1, regime] *= _RESCALE


@inlined
def settle(quiet: int, weights: Floats) -> float:
    """Rescale the working row into the weights, and return the odds of an intrusion."""
    calm = active = 0.0
    for regime in range(quiet):
        calm += weights[1, regime]
    for regime in range(quiet, weights.shape[1]):
        active += weights[1, regime]
    scale = 1 / (calm + active)
    for regime in range(weights.shape[1]):
        weights[0, regime] = weights[1, regime] * scale + LIGHTEST
    return (active * scale + LIGHTEST) / (calm * scale + LIGHTEST)


@kernel
def advance(
    transition: Floats,
    reach: Integers,
    likelihoods: Floats,
    edges: Integers,
    offsets: Integers,
    quiet: int,
    weights: Floats,
    counts: Integers,
    stops_taken: int,
) -> float:
    """Filter one row and return the belief. It takes a `FilterTables` unpacked, which is quicker to pass."""
    if len(transition) == 2:  # with one regime for each state, the loops over regimes would take most of the time
        calm, active = weights[0, 0] * transition[0, 0], weights[0, 0] * transition[0, 1] + weights[0, 1]
        table = variant(likelihoods, stops_taken)
        for channel in range(len(counts)):
            if counts[channel] >= 0:
                place = locate(edges, offsets, channel, counts[channel])
                calm, active = calm * likelihoods[table, place, 0], active * likelihoods[table, place, 1]
                if calm + active < 1 / _RESCALE:
                    calm, active = calm * _RESCALE, active * _RESCALE
        weights[0, 0], weights[0, 1] = calm / (calm + active) + LIGHTEST, active / (calm + active) + LIGHTEST
        return weights[0, 1]
    predict(transition, reach, weights)
    for channel in range(len(counts)):
        if counts[channel] >= 0:
            weigh(likelihoods, stops_taken, locate(edges, offsets, channel, counts[channel]), weights)
    odds = settle(quiet, weights)
    return odds / (1 + odds)


@kernel
def _run(
    tables: FilterTables, weights: Floats, counts: Integers, taken: Integers, until: float, beliefs: Floats
) -> int:
    transition, reach, likelihoods, edges, offsets, quiet = tables
    for row in range(len(counts)):
        beliefs[row] = advance(transition, reach, likelihoods, edges, offsets, quiet, weights, counts[row], taken[row])
        if beliefs[row] >= until:
            return row + 1
    return len(counts)


@kernel
def _explain(tables: FilterTables, weights: Floats, counts: Integers, taken: Integers, odds: Floats) -> None:
    for row in range(len(counts)):
        predict(tables.transition, tables.reach, weights)
        odds[row, 0] = settle(tables.quiet, weights)
        for channel in range(counts.shape[1]):
            if counts[row, channel] >= 0:
                place = locate(tables.edges, tables.offsets, channel, counts[row, channel])
                weigh(tables.likelihoods, taken[row], place, weights)
            odds[row, channel + 1] = settle(tables.quiet, weights)


class Explanation(NamedTuple):
    """Why the belief moved. A row's log-odds are its `prior` plus its `evidence`."""

    beliefs: Floats  # [row]
    prior: Floats  # [row], the log-odds before the row's counts
    evidence: Floats  # [row, channel]; with hidden regimes, what a channel adds to the channels before it


class Filter:
    """Counts come in the model's channel order, with -1 for a missing one."""

    def __init__(self, model: Model) -> None:
        self.tables = filter_tables(model)
        self.opening = opening_weights(model)
        self._weights = self.opening.copy()
        self._counts = np.full(len(model.channels), MISSING)
        self.update(self._counts)  # loads the compiled code now, and not in a live step
        self.reset()

    def reset(self) -> None:
        self._weights[:] = self.opening
        self.belief = 0.0

    def update(self, counts: Sequence[int] | Integers, stops_taken: int = 0) -> float:
        """Take in one row, observed with `stops_taken` stops in force."""
        if len(counts) != len(self._counts) or stops_taken < 0:
            raise StoplabError(f"A row needs {len(self._counts)} counts, one a channel, and 0 or more stops taken.")
        self._counts[:] = counts
        self.belief = advance(*self.tables, self._weights, self._counts, stops_taken)
        return self.belief

    def expect(self, stops_left: int) -> None:
        """Note the stops left before a row's decision. Only a filter whose attacker watches them has a use for it."""

    def run(self, counts: ArrayLike, stops_taken: ArrayLike = 0, until: float = math.inf) -> Floats:
        """Take in rows [row, channel] and return their beliefs, ending with the first that reaches `until`."""
        rows, taken = self._batch(counts, stops_taken)
        beliefs = np.empty(len(rows))
        done = _run(self.tables, self._weights, rows, taken, float(until), beliefs)
        self.belief = float(beliefs[done - 1]) if done else self.belief
        return beliefs[:done]

    def explain(self, counts: ArrayLike, stops_taken: ArrayLike = 0) -> Explanation:
        """Take in rows as `run` does, and tell how far each channel moved each row's log-odds."""
        rows, taken = self._batch(counts, stops_taken)
        odds = np.empty((len(rows), 1 + rows.shape[1]))
        _explain(self.tables, self._weights, rows, taken, odds)
        beliefs, log_odds = odds[:, -1] / (1 + odds[:, -1]), np.log(odds)
        self.belief = float(beliefs[-1]) if len(rows) else self.belief
        return Explanation(beliefs, log_odds[:, 0], np.diff(log_odds))

    def _batch(self, counts: ArrayLike, stops_taken: ArrayLike) -> tuple[Integers, Integers]:
        rows = np.ascontiguousarray(counts, dtype=np.int64)
        if rows.ndim != 2 or rows.shape[1] != len(self._counts):
            raise StoplabError(f"Counts of shape {rows.shape} do not fit a model of {len(self._counts)} channels.")
        return rows, np.full(len(rows), np.maximum(stops_taken, 0), np.int64)

    @property
    def state(self) -> list[float]:
        """The weight of each regime. Assign a saved state to go on from it."""
        return self._weights[0].tolist()

    @state.setter
    def state(self, saved: Sequence[float]) -> None:
        weights = np.asarray(saved, dtype=float)
        if weights.shape != self._weights[0].shape or not ((weights >= 0).all() and 0.99 < weights.sum() < 1.01):
            raise StoplabError("The saved belief does not fit this model.")
        self._weights[0] = weights
        self.belief = float(weights[self.tables.quiet :].sum() / weights.sum())
