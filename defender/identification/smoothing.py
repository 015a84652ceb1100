"""Histograms to distributions in which no count is impossible.

A table is a blend of the histogram itself, two blurred copies and a fallback that covers every count. The blend is the
one that best predicts each sample from all the others, so plenty of data keeps its shape and little data is blurred.
The fallback is always worth at least one sample: `n` samples never prove a count rarer than about `1 / n` of it.
"""

import numpy as np

from stoplab.defender.identification.bins import Bins
from stoplab.defender.problem.observations import normalized

# The fallbacks are power laws. The intrusion's is the heavier, so a count above all those seen speaks for intrusion.
QUIET_TAIL = 1.5
INTRUSION_TAIL = 1.0


def smoothed(histograms: np.ndarray, bins: Bins, fallback: np.ndarray) -> np.ndarray:
    """A distribution for each histogram along the last axis."""
    samples = histograms.sum(axis=-1, keepdims=True)
    fallback = np.broadcast_to(fallback, histograms.shape)
    blurred = [histograms @ kernel for kernel in bins.kernels]
    parts = np.stack([*(blur / np.maximum(samples, 1e-300) for blur in blurred), fallback])
    own = np.minimum(histograms, 1)
    others = [blur - own * np.diagonal(kernel) for blur, kernel in zip(blurred, bins.kernels, strict=True)]
    predictions = np.stack([*(np.maximum(other, 0) / np.maximum(samples - 1, 1) for other in others), fallback])

    prior = np.reshape([0.1, 0.5, 0.5, 1.0], (-1,) + (1,) * histograms.ndim)
    # A weight that is too small grows in a few rounds, while one that is too large takes hundreds to shrink.
    blend = (samples + 1) ** np.reshape([1, 0.5, 0.3, 0], prior.shape)
    for _ in range(12):
        shares = blend * predictions
        blend = prior + (shares * (histograms / shares.sum(axis=0))).sum(axis=-1, keepdims=True)
    return normalized((blend * parts).sum(axis=0))


def smoothed_tables(histograms: np.ndarray, bins: Bins, tail: float) -> np.ndarray:
    """Tables for histograms [stops taken, channel, regime, bin].

    A variant falls back on its regime's table, a regime on its channel's, and a channel on a power law.
    """
    whole = histograms.sum(axis=(0, 2), keepdims=True)
    tables = smoothed(whole, bins, bins.power_law(tail))
    # No part of the data may be surer about an unseen count than all of it together.
    floor = bins.power_law(tail) / (whole.sum(axis=-1, keepdims=True) + 1)
    for part in (histograms.sum(axis=0, keepdims=True), histograms):
        if part.shape != tables.shape:
            tables = normalized(np.maximum(smoothed(part, bins, tables), floor))
    return tables


def count_mixture(histograms: np.ndarray, bins: Bins, tail: float) -> np.ndarray:
    """For each histogram, the likeliest mixture of Poisson and negative binomial distributions on a grid of means."""
    means = np.geomspace(0.01, bins.edges[-1], 48)
    components = np.concatenate([bins.negative_binomial(means, shape) for shape in (1e6, 4)])
    samples = histograms.sum(axis=-1, keepdims=True)
    fallback = bins.power_law(tail) / (samples + 1)
    weights = np.full((*histograms.shape[:-1], len(components)), 1 / len(components))
    for _ in range(200):
        weights = normalized(weights * ((histograms / (weights @ components + fallback)) @ components.T) + 1e-12)
    return weights @ components * samples / (samples + 1) + fallback
