"""An intrusion as an attack on top of the usual traffic.

The clients go on as they would have, in the quiet chain's regimes. The attacker moves through phases of its own, and
each phase adds its counts to theirs. A phase that adds nothing therefore looks exactly like quiet, and what is learned
of a phase under one load holds under every other.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from stoplab.defender.identification.bins import Bins
from stoplab.defender.identification.chain import RegimeChain, chain_from, converge, e_step, labelled_chain
from stoplab.defender.identification.runs import Runs
from stoplab.defender.identification.smoothing import INTRUSION_TAIL, smoothed_tables
from stoplab.defender.problem.observations import normalized


def overlay(quiet: RegimeChain, attack: RegimeChain, bins: Bins) -> RegimeChain:
    """The intrusion's chain. Regime `phase * quiet.size + k` is that phase during quiet regime `k`."""
    tables = (attack.tables[:, :, None] @ bins.adding(quiet.tables)).swapaxes(2, 3)
    tables = tables.reshape(*tables.shape[:2], -1, len(bins))
    return RegimeChain(np.kron(attack.entry, quiet.transitions), np.kron(attack.transitions, quiet.transitions), tables)


def sum_of(first: RegimeChain, second: RegimeChain, bins: Bins) -> RegimeChain:
    """The sum of two independent chains that have the same regimes. It is in the louder of their two regimes."""
    one, other = np.divmod(np.arange(first.size**2), first.size)
    loudness = (first.tables[0] @ bins.centres).sum(axis=0)
    louder = np.eye(first.size)[np.where(loudness[one] >= loudness[other], one, other)]  # [pair, regime]
    both, entry = overlay(second, first, bins), np.kron(first.entry, second.entry)
    long_run = entry @ np.linalg.matrix_power(both.transitions, 256)
    pairs = normalized(louder.T * long_run)  # [regime, pair]
    return RegimeChain(entry @ louder, pairs @ both.transitions @ louder, pairs @ both.tables)


def fit_attack(quiet: RegimeChain, runs: Runs, labels: np.ndarray) -> RegimeChain:
    """The attack's own chain, starting from `labels` as the phases of the rows."""
    bins = runs.steps.bins
    adding = bins.adding(quiet.tables)  # [stops taken, channel, quiet regime, attack's bin, bin seen]
    adding = adding.swapaxes(2, 3).reshape(*adding.shape[:2], len(bins), -1)

    def improve(attack: RegimeChain, runs: Runs) -> tuple[RegimeChain, float]:
        seen, phases = e_step(overlay(quiet, attack, bins), runs, quiet), attack.size
        histograms = seen.histograms.reshape(*attack.tables.shape[:3], -1)
        tables = attack.tables
        for _ in range(12):  # Richardson-Lucy: take the clients' share out of what was seen
            added = tables * ((histograms / (tables @ adding + 1e-300)) @ adding.swapaxes(2, 3))
            tables = normalized(added + 1e-12)
        entries = seen.entries.reshape(quiet.size, phases, quiet.size).sum(axis=(0, 2))[None]
        transitions = seen.transitions.reshape(phases, quiet.size, phases, quiet.size).sum(axis=(1, 3))
        return chain_from(entries, transitions, smoothed_tables(added, bins, INTRUSION_TAIL)), seen.log_likelihood.sum()

    start = labelled_chain(runs, labels, INTRUSION_TAIL)
    return converge(improve, replace(start, tables=(start.tables + bins.zero + bins.power_law(2)) / 3), runs)


def mixture_of(chains: Sequence[RegimeChain], weights: Sequence[float], switch: float = 0.0) -> RegimeChain:
    """One of `chains`, drawn by weight at the start, and drawn anew with probability `switch` a step."""
    before = max(len(chain.entry) for chain in chains)
    entries = [np.broadcast_to(chain.entry, (before, chain.size)) for chain in chains]
    entry = normalized(np.hstack([weight * each for each, weight in zip(entries, weights, strict=True)]))
    transitions = block_diag(*(chain.transitions for chain in chains))
    tables = np.concatenate([chain.tables for chain in chains], axis=2)
    return RegimeChain(entry, (1 - switch) * transitions + switch * entry.mean(axis=0), tables)
