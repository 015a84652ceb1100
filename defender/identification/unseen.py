"""Assumed attacks and surges of harmless traffic, which a few days of logs cannot have shown.

Both add counts to the usual traffic on some channels. An attack is taken to add them at a steady rate, as a tool does,
or far beyond anything seen. A surge of harmless traffic adds them in bursts, as people do, and within the range seen.
Without the surges, only an intrusion could explain a day that is busier than the recorded ones.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from stoplab.defender.identification.bins import Bins
from stoplab.defender.identification.chain import RegimeChain
from stoplab.defender.identification.phases import mixture_of, overlay
from stoplab.defender.identification.runs import Runs
from stoplab.defender.problem.observations import normalized

# Rates are counts a step, in units of 1, or of a tenth of the channel's median if that is more.
STEADY_RATES = (2.0, 5.0, 11.0, 24.0)
STEADY_SHAPE = 20.0  # of their negative binomials: just wide enough to cover the rates between
FLOOD = 40  # from here up, any rate is as likely as any other
SURGE_RATES = (3.0, 12.0, 40.0)
SURGE_SHAPE = 2.0
SURGE_STEPS = 200
MOST_PHASES = 64
BLUR = 0.25


def blurred(quiet: RegimeChain, bins: Bins) -> RegimeChain:
    """`quiet`, allowing for counts near those seen. Alerts that came in fours may come singly on another day."""
    return replace(quiet, tables=(1 - BLUR) * quiet.tables + BLUR * quiet.tables @ bins.kernels[1])


def with_steady_attacks(seen: RegimeChain | None, intrusions: Runs, traffic: RegimeChain, runs: Runs) -> RegimeChain:
    """The chain `seen` in the `intrusions`, or a steady attack or a flood on top of `traffic`."""
    bins, units = runs.steps.bins, _units(runs)
    steady = bins.negative_binomial(STEADY_RATES * units, STEADY_SHAPE)
    flood = normalized(bins.power_law(1) * (bins.edges >= np.minimum(FLOOD * units[:, None], bins.edges[-1])))
    unseen = mixture_of([_on_top(traffic, rates, bins) for rates in (steady, flood)], [0.5, 0.5])
    if seen is None:
        return unseen
    # By Laplace's rule, the next attack is as likely to be of a new kind as to be like any one of those seen.
    both = mixture_of([seen, unseen], [intrusions.onsets, 1])
    # Nothing is known of an attack that outlasts the recorded ones. Were a silent one to stay silent for ever, time
    # alone would raise the belief, and the best policy would stop by the clock.
    outlasts, transitions = intrusions.onsets / (intrusions.rows + 1), both.transitions.copy()
    transitions[: seen.size] = np.hstack(
        [(1 - outlasts) * seen.transitions, outlasts * np.tile(unseen.entry, (seen.size, 1))]
    )
    return replace(both, transitions=transitions)


def with_surges(
    quiet: RegimeChain, intrusion: RegimeChain, traffic: RegimeChain, runs: Runs
) -> tuple[RegimeChain, RegimeChain]:
    """Both chains, once quiet spells may have surges on top of `traffic`: about one in a recording like `runs`."""
    bins = runs.steps.bins
    means = np.minimum(SURGE_RATES * _units(runs), _quantile(runs, 0.999) / 2 + 0.1)
    rates = bins.negative_binomial(means, SURGE_SHAPE)
    surge = _on_top(traffic, rates, bins, switch=0.02)
    begins, ends = 1 / (runs.rows + 2), 1 / min(SURGE_STEPS, 2 + runs.rows / 50)
    transitions = np.block(
        [
            [(1 - begins) * quiet.transitions, begins * np.tile(surge.entry, (quiet.size, 1))],
            [ends * np.tile(quiet.entry, (surge.size, 1)), (1 - ends) * surge.transitions],
        ]
    )
    onset = np.broadcast_to(intrusion.entry, (quiet.size, intrusion.size))
    onset = np.vstack([onset, np.tile(quiet.entry @ onset, (surge.size, 1))])
    return replace(mixture_of([quiet, surge], [ends, begins]), transitions=transitions), replace(intrusion, entry=onset)


def _quantile(runs: Runs, share: float) -> np.ndarray:
    """[channel, 1]: the count that this share of the steps do not exceed."""
    below = runs.histograms().cumsum(axis=-1)
    return runs.steps.bins.centres[(below < share * below[..., -1:]).sum(axis=-1)]


def _units(runs: Runs) -> np.ndarray:
    return np.maximum(1, _quantile(runs, 0.5) / 10)


def _on_top(traffic: RegimeChain, rates: np.ndarray, bins: Bins, switch: float = 0.0) -> RegimeChain:
    """`traffic` plus one of the `rates` [channel, rate, bin] on one set of channels, drawn anew with `switch`."""
    variants, channels = traffic.tables.shape[:2]
    if channels <= 3:
        sets = np.array(list(product([False, True], repeat=channels))[1:])
    else:
        sets = np.vstack([np.eye(channels, dtype=bool), np.ones(channels, bool)])
    if len(sets) * rates.shape[1] > MOST_PHASES:
        rates = rates.mean(axis=1, keepdims=True)
    tables = np.where(sets.T[:, :, None, None], rates[:, None], bins.zero).reshape(channels, -1, len(bins))
    size = tables.shape[1]
    phases = RegimeChain(
        np.full((1, size), 1 / size),
        (1 - switch) * np.eye(size) + switch / size,
        np.repeat(tables[None], variants, axis=0),
    )
    chain = overlay(traffic, phases, bins)
    return replace(chain, entry=traffic.entry @ chain.entry)
