"""The compiled loop that plays episodes.

Every built-in rule keeps one statistic (the odds of an intrusion, a moving sum or a CUSUM) and stops where it lies
between certain bounds. The loop takes one argument for each kind of statistic, and Numba compiles only the branches
whose argument is not None. Rows are drawn ahead, a channel at a time, which keeps the innermost loops short.
"""

import math
from typing import NamedTuple

import numpy as np

from stoplab.defender.problem.belief import LIGHTEST, FilterTables, locate, predict, settle, weigh
from stoplab.defender.problem.compiled import inlined, kernel, variant
from stoplab.defender.problem.model import CONTINUE, STOP
from stoplab.defender.problem.observations import Floats, Integers
from stoplab.defender.simulator.metrics import Episodes
from stoplab.defender.simulator.sampling import (
    World,
    channel_word,
    draw_bin,
    draw_count,
    draw_regime,
    draw_start,
    episode_key,
    lane_of,
    random_word,
    uniform,
)

DRAWN = -1  # a start that is left to chance
MOST_AHEAD = 256  # rows
_LEAST_AHEAD = 8


class KernelParameters(NamedTuple):
    intrusion_probability: float
    discount: float
    patience: int
    same_bins: bool  # the policy bins counts as the world does, so a drawn bin needs no count
    sharpness: float  # of the smooth rule, or 0
    knows_world: bool  # the policy's belief is the true probability of an intrusion


class Plain(NamedTuple):
    """The memoryless filter, in odds."""

    ratios: Floats  # [stops taken, bin]
    intrusion_probability: float


class Counter(NamedTuple):
    scores: Floats  # [stops taken, bin], for a CUSUM
    included: Integers  # [channel], 1 for those in a moving sum
    window: int  # 0 for a CUSUM


class Scratch(NamedTuple):
    """Working space. The first three hold the rows drawn ahead."""

    regimes: Integers  # [row]
    terms: Floats  # [row], what the row adds to the statistic, or multiplies it by
    places: Integers  # [row, channel], the bins for a filter with regimes
    weights: Floats
    recent: Floats  # the terms in a moving sum's window


@inlined
def _draw_ahead(
    world: World,
    tables: FilterTables,
    same_bins: bool,
    plain: Plain | None,
    opening: Floats | None,
    counter: Counter | None,
    scratch: Scratch,
    key: np.uint64,
    first: int,
    rows: int,
    start: int,
    regime: int,
    taken: int,
) -> None:
    regimes, terms, places, _, _ = scratch
    for index in range(rows):
        regimes[index], terms[index] = first + index >= start, 0.0 if plain is None else 1.0
    if world.tables.shape[1] > 2:
        for index in range(rows):
            regimes[index] = regime = draw_regime(world, key, first + index, start, regime)
    drawn, assumed = variant(world.tables, taken), np.uint64(variant(tables.likelihoods, taken))
    for channel in range(len(world.slots) - 1):
        lane = lane_of(world, channel)
        if plain is not None:  # noqa: SIM102 (Numba prunes only a test that stands alone)
            if same_bins:  # the common case, in a loop of its own
                for index in range(rows):
                    word = channel_word(world, key, first + index, channel)
                    terms[index] *= plain.ratios[assumed, draw_bin(world, word, drawn, regimes[index], lane)]
                continue
        for index in range(rows):
            word = channel_word(world, key, first + index, channel)
            place = draw_bin(world, word, drawn, regimes[index], lane)
            if counter is not None:  # noqa: SIM102
                if counter.window:
                    terms[index] += counter.included[channel] * draw_count(world, word, channel, place)
                    continue
            if not same_bins:
                place = np.uint64(
                    locate(tables.edges, tables.offsets, channel, draw_count(world, word, channel, place))
                )
            if plain is not None:
                terms[index] *= plain.ratios[assumed, place]
            if opening is not None:
                places[index, channel] = place
            if counter is not None:
                terms[index] += counter.scores[assumed, place]


@inlined
def _stops(bounds: Floats, state: int, level: int, value: float, sharpness: float, key: np.uint64, row: int) -> bool:
    if sharpness > 0:
        chance = 1 / (1 + (bounds[state, level, 0] / value) ** sharpness) if value > 0 else 0.0
        return bounds[state, level, 0] == 0 or uniform(random_word(key, -2 - row)) < chance
    inside = False
    for index in range(bounds.shape[2]):
        inside ^= value >= bounds[state, level, index]
    return inside


@kernel
def play_episodes(
    world: World,
    tables: FilterTables,
    setting: KernelParameters,
    bounds: Floats,
    plain: Plain | None,
    opening: Floats | None,
    counter: Counter | None,
    scratch: Scratch,
    costs: Floats | None,
    seed: int,
    first: int,
    episodes: Episodes,
    totals: Floats,
) -> None:
    """Fill in `episodes`, and with `costs` [state, action, stops left - 1], each one's discounted sum in `totals`."""
    p, discount, patience, same_bins, sharpness, knows_world = setting
    regimes, terms, places, weights, recent = scratch
    starts, stop_rows, lengths = episodes
    stops = bounds.shape[1]
    # Below this share of its threshold, the smooth rule stops with a probability under 1e-13.
    margin = math.exp(-30 / sharpness) if sharpness > 0 else 1.0
    usual = MOST_AHEAD  # about as many rows as recent episodes had; it changes the speed and no result
    for episode in range(len(starts)):
        key = episode_key(seed, first + episode)
        if starts[episode] == DRAWN:
            starts[episode] = draw_start(key, p)
        start = starts[episode]
        row = base = ready = taken = slot = 0  # the rows from `base` up to `ready` are drawn
        statistic, total, weight = 0.0, 0.0, 1.0
        if opening is not None:
            for regime in range(opening.shape[1]):
                weights[0, regime] = opening[0, regime]
        while taken < stops and row < start + patience:
            if row == ready:
                rows = start - row + _LEAST_AHEAD if row < start else (row - start) // 2 + _LEAST_AHEAD
                rows = min(rows, max(usual, row), MOST_AHEAD, start + patience - row)
                last = regimes[row - base - 1]
                _draw_ahead(
                    world, tables, same_bins, plain, opening, counter, scratch, key, row, rows, start, last, taken
                )
                base, ready = row, row + rows
                if plain is not None:
                    terms[0] = terms[0] if row else 0.0  # row 0 is known to be quiet
            state, level = int(row >= start), stops - 1 - taken
            end = ready if state else min(start, ready)
            gate = bounds[state, level, 0] * margin
            stop = False
            while row < end and not stop:
                index = np.uint64(row - base)
                if plain is not None:
                    ratio = min(terms[index], 1 / LIGHTEST)  # many decisive channels can overflow
                    statistic = statistic * ratio + plain.intrusion_probability * ratio
                if opening is not None:  # noqa: SIM102
                    if row:
                        predict(tables.transition, tables.reach, weights)
                        for channel in range(places.shape[1]):
                            weigh(tables.likelihoods, taken, places[index, channel], weights)
                        statistic = settle(tables.quiet, weights)
                if counter is not None:
                    statistic += terms[index]
                    if counter.window:
                        statistic -= recent[slot] if row >= counter.window else 0.0
                        recent[slot] = terms[index]
                        slot = slot + 1 if slot + 1 < counter.window else 0
                    else:
                        statistic = max(statistic, 0.0)
                if statistic >= gate:
                    statistic = min(statistic, 1 / LIGHTEST)
                    stop = _stops(bounds, state, level, statistic, sharpness, key, row)
                if costs is not None:
                    belief = 1 - 1 / (1 + statistic) if knows_world else float(state)
                    action = STOP if stop else CONTINUE
                    total += weight * ((1 - belief) * costs[0, action, level] + belief * costs[1, action, level])
                    weight *= discount
                row += 1
            weight = weight if weight > LIGHTEST else 0.0  # arithmetic on subnormal numbers is slow
            if stop:
                stop_rows[episode, taken] = row - 1
                taken += 1
                if taken < len(world.tables) or taken < len(tables.likelihoods):
                    ready = row
        lengths[episode], totals[episode] = row, total
        usual = min(max(row + 1, usual * 7 // 8), MOST_AHEAD)
