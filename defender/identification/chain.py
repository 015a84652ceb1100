"""Hidden Markov chains of regimes, fitted by Baum-Welch."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from stoplab.defender.identification.runs import Runs
from stoplab.defender.identification.smoothing import smoothed_tables
from stoplab.defender.problem.compiled import compiled
from stoplab.defender.problem.observations import normalized

TOLERANCE = 3e-4  # the gain in log-likelihood a step below which a fit is done
ROUNDS = 30
SAMPLE = 24_000  # steps
MAX_LABELS = 16  # for the script, and as many for the actions
REPEATS = 4  # intrusions that must share a point of the script for it to get a regime


@dataclass(frozen=True)
class RegimeChain:
    entry: np.ndarray  # [regime before the run, regime]; one row if that makes no difference
    transitions: np.ndarray  # [regime, next regime]
    tables: np.ndarray  # [stops taken, channel, regime, bin]

    @property
    def size(self) -> int:
        return len(self.transitions)


class Expectation(NamedTuple):
    """The result of Baum-Welch's E-step on some runs."""

    log_likelihood: np.ndarray  # [run]
    last: np.ndarray  # [run, regime]: the regime of its last step
    entries: np.ndarray  # the rest are expected counts, shaped like the chain's fields
    transitions: np.ndarray
    histograms: np.ndarray


def e_step(chain: RegimeChain, runs: Runs, after: RegimeChain | None = None, counts: bool = True) -> Expectation:
    """`after` is the chain of the steps that lead up to each run. Without `counts`, only the forward pass is made."""
    before = e_step(after, runs.leads, counts=False).last if after else np.ones((len(runs), 1))
    starts = np.where(runs.continued[:, None], 1 / chain.size, before @ chain.entry)
    by_bin = np.ascontiguousarray(chain.tables.swapaxes(2, 3))
    log_likelihood, first, last, transitions, histograms = _forward_backward(
        runs.steps.symbols, runs.steps.stops_taken, runs.start, runs.end, starts, chain.transitions, by_bin, counts
    )
    entries = chain.entry * (before.T @ (first / starts * ~runs.continued[:, None]))
    return Expectation(log_likelihood, last, entries, transitions, histograms.swapaxes(2, 3))


def log_likelihoods(chain: RegimeChain, runs: Runs, after: RegimeChain | None = None) -> np.ndarray:
    return e_step(chain, runs, after, counts=False).log_likelihood


def converge(
    improve: Callable[[RegimeChain, Runs], tuple[RegimeChain, float]], chain: RegimeChain, runs: Runs
) -> RegimeChain:
    """Repeat `improve` on a sample of the runs until the log-likelihood levels off, then once on all of them."""
    sample, best = runs.thinned(SAMPLE), -np.inf
    for _ in range(ROUNDS):
        chain, log_likelihood = improve(chain, sample)
        if log_likelihood < best + TOLERANCE * sample.rows:
            break
        best = log_likelihood
    return improve(chain, runs)[0] if len(sample) < len(runs) else chain


def fit_chain(
    chain: RegimeChain, runs: Runs, tail: float, after: RegimeChain | None = None, memory: bool = True
) -> RegimeChain:
    """Without `memory`, each step draws its regime afresh."""

    def improve(chain: RegimeChain, runs: Runs) -> tuple[RegimeChain, float]:
        seen = e_step(chain, runs, after)
        tables = smoothed_tables(seen.histograms, runs.steps.bins, tail)
        return chain_from(seen.entries, seen.transitions, tables, memory), seen.log_likelihood.sum()

    return converge(improve, chain, runs)


def chain_from(entries: np.ndarray, transitions: np.ndarray, tables: np.ndarray, memory: bool = True) -> RegimeChain:
    """The chain for these counts. Each row gets one pseudo-count, divided by how common the regimes are."""
    shares = normalized(entries.sum(axis=0) + transitions.sum(axis=0) + 0.1)
    if not memory:
        return RegimeChain(np.tile(shares, (len(entries), 1)), np.tile(shares, (len(transitions), 1)), tables)
    entry = normalized(entries + normalized(entries.sum(axis=0) + shares))
    return RegimeChain(entry, normalized(transitions + shares), tables)


def labelled_chain(runs: Runs, labels: np.ndarray, tail: float, entries: int = 1) -> RegimeChain:
    """A chain to start from, with `labels` as the regimes of the rows `runs.index`."""
    size, bins = int(labels.max()) + 1, runs.steps.bins
    follows = runs.ages[1:] > 0
    transitions = np.bincount((labels[:-1] * size + labels[1:])[follows], minlength=size * size).reshape(size, size)
    first = np.bincount(labels[runs.ages == 0], minlength=size)
    tables = smoothed_tables(runs.histograms(labels, size)[None], bins, tail)
    return chain_from(np.tile(first, (entries, 1)), transitions, np.repeat(tables, runs.steps.variants, axis=0))


def loudness_labels(runs: Runs, size: int) -> np.ndarray:
    """At most `size` labels for the rows, by k-means on the logarithm of their counts, from the calmest up."""
    points = np.log1p(np.maximum(runs.steps.counts[runs.index], 0))
    sample = points[:: max(1, len(points) // 4000)]
    distinct = np.unique(sample, axis=0)
    ranked = distinct[np.argsort(distinct.sum(axis=1), kind="stable")]
    centres = ranked[np.unique(np.linspace(0, 0.95 * (len(ranked) - 1), size).round().astype(int))]
    with warnings.catch_warnings(action="ignore"):  # of an empty cluster, which only means one label fewer
        centres, _ = kmeans2(sample, centres, iter=8, minit="matrix")
    return np.unique(vq(points, centres)[0], return_inverse=True)[1]


def script_labels(runs: Runs, depth: int, size: int) -> np.ndarray:
    """Labels that follow an intrusion's script for its first `depth` steps, and are by action or loudness after that.

    Within the script, two rows share a label if the same actions led up to them, or, where the trace names no actions,
    if they are equally far into their intrusions.
    """
    actions = runs.steps.actions[runs.index]
    if depth and 1 < len(np.unique(actions)) <= MAX_LABELS:
        labels = np.unique(actions, return_inverse=True)[1]
    else:
        labels = loudness_labels(runs, size)
    first_scripted = free = labels.max() + 1
    script = np.zeros(len(labels), int)
    for age in range(depth):
        rows = np.flatnonzero(runs.ages == age)
        histories = (script[rows - 1] if age else 0) * (actions.max() + 1) + actions[rows]
        _, script[rows], repeats = np.unique(histories, return_inverse=True, return_counts=True)
        for history in np.flatnonzero(repeats >= REPEATS)[: first_scripted + MAX_LABELS - free]:
            labels[rows[script[rows] == history]] = free
            free += 1
    return np.unique(labels, return_inverse=True)[1]


@compiled(fastmath=True, nogil=True, error_model="numpy")
def _forward_backward(
    symbols: np.ndarray,
    stops_taken: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    starts: np.ndarray,
    transitions: np.ndarray,
    tables: np.ndarray,
    backward: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    runs, size = starts.shape
    variants, channels = tables.shape[:2]
    longest = 1
    for run in range(runs):
        longest = max(longest, end[run] - start[run])
    log_likelihood, first, last = np.zeros(runs), np.zeros((runs, size)), np.zeros((runs, size))
    pairs, histograms = np.zeros((size, size)), np.zeros(tables.shape)
    prior, belief = np.zeros((longest + 1, size)), np.zeros((longest, size))
    ratio, smooth = np.zeros(size), np.zeros(size)
    for run in range(runs):
        length = end[run] - start[run]
        for j in range(size):
            prior[0, j] = last[run, j] = starts[run, j]
        for t in range(length):
            row = start[run] + t
            variant = min(stops_taken[row], variants - 1)
            for j in range(size):
                belief[t, j], prior[t + 1, j] = prior[t, j], 0.0
            for channel in range(channels):
                symbol = symbols[row, channel]
                if symbol >= 0:
                    for j in range(size):
                        belief[t, j] *= tables[variant, channel, symbol, j]
                if channel % 8 == 7 or channel == channels - 1:  # often enough that the product cannot underflow
                    total = 0.0
                    for j in range(size):
                        total += belief[t, j]
                    for j in range(size):
                        belief[t, j] /= total
                    log_likelihood[run] += np.log(total)
            for i in range(size):
                weight = belief[t, i]
                if weight > 1e-30:
                    for j in range(size):
                        prior[t + 1, j] += weight * transitions[i, j]
        if length:
            for j in range(size):
                last[run, j] = smooth[j] = belief[length - 1, j]
        if not backward:
            continue
        for t in range(length - 1, -1, -1):
            row = start[run] + t
            variant = min(stops_taken[row], variants - 1)
            for channel in range(channels):
                symbol = symbols[row, channel]
                if symbol >= 0:
                    for j in range(size):
                        histograms[variant, channel, symbol, j] += smooth[j]
            if t == 0:
                break
            for j in range(size):
                ratio[j] = smooth[j] / (prior[t, j] + 1e-300)
            for i in range(size):
                weight, total = belief[t - 1, i], 0.0
                if weight > 1e-30:
                    for j in range(size):
                        flow = weight * transitions[i, j] * ratio[j]
                        pairs[i, j] += flow
                        total += flow
                smooth[i] = total
        for j in range(size):
            first[run, j] = smooth[j]
    return log_likelihood, first, last, pairs, histograms
