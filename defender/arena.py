"""The compiled loop that plays a built-in rule against a model.

Every such rule keeps one statistic (the odds of an intrusion, a moving sum or a CUSUM) and stops where it lies between
certain bounds. The loop takes one argument for each kind of statistic, and Numba compiles only the branch whose
argument is not None.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stoplab.defender.belief import FilterTables, filter_tables, locate, opening_weights, predict, settle, weigh
from stoplab.defender.compiled import inlined, kernel
from stoplab.defender.metrics import NEVER, Episodes
from stoplab.defender.model import CONTINUE, STOP, Model, informed_values
from stoplab.defender.observations import Channel, Floats, Integers
from stoplab.defender.policy import Policy
from stoplab.defender.rules import Cusum, MovingSum, StoppingSets, Thresholds, UpperBound, cusum_scores, odds
from stoplab.defender.sampling import (
    World,
    channel_word,
    draw_bin,
    draw_count,
    draw_regime,
    draw_start,
    episode_key,
    random_word,
    uniform,
    world_of,
)
from stoplab.errors import StoplabError

COMPILED_RULES = (Thresholds, StoppingSets, MovingSum, Cusum, UpperBound)
DRAWN = -1  # a start that is left to chance
_HUGE = 1e100  # odds


class Setting(NamedTuple):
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


def patience(model: Model) -> int:
    """The rows of intrusion after which an episode is cut off."""
    return max(2_000, round(20 / model.intrusion_probability))


def affordable(model: Model, steps: float, least: int, filtered: bool = True) -> int:
    """The episodes that take about as long as so many steps of a plain model with one channel."""
    observations = model.observations
    regimes = 0 if observations.memoryless else sum(observations.regimes.sizes) if filtered else 2
    per_step = (1 + len(observations.channels)) / 2 * (1 + regimes / 3) + regimes**2 / 30
    per_episode = per_step * (1 / model.intrusion_probability + 10 * (1 + model.stops))
    if least * per_episode > 1e10:
        raise StoplabError("Episodes of this model are too long to simulate many. Raise its intrusion_probability.")
    return max(least, int(steps / per_episode))


@inlined
def _stops(
    bounds: Floats, state: int, level: int, statistic: float, sharpness: float, key: np.uint64, row: int
) -> bool:
    if sharpness > 0:
        chance = 1 / (1 + (bounds[state, level, 0] / statistic) ** sharpness) if statistic > 0 else 0.0
        return bounds[state, level, 0] == 0 or uniform(random_word(key, -2 - row)) < chance
    inside = False
    for index in range(bounds.shape[2]):
        inside ^= statistic >= bounds[state, level, index]
    return inside


@kernel
def _play(
    world: World,
    tables: FilterTables,
    setting: Setting,
    bounds: Floats,
    plain: Plain | None,
    opening: Floats | None,
    counter: Counter | None,
    weights: Floats,
    recent: Integers,
    costs: Floats | None,
    seed: int,
    first: int,
    episodes: Episodes,
    totals: Floats,
) -> None:
    stops, channels = bounds.shape[1], len(world.slots) - 1
    hidden = world.tables.shape[1] > 2
    # Below this share of its threshold, the smooth rule stops with a probability under 1e-13.
    margin = math.exp(-30 / setting.sharpness) if setting.sharpness > 0 else 1.0
    for episode in range(len(episodes.starts)):
        key = episode_key(seed, first + episode)
        if episodes.starts[episode] == DRAWN:
            episodes.starts[episode] = draw_start(key, setting.intrusion_probability)
        start = episodes.starts[episode]
        row = taken = regime = slot = 0
        statistic, total, weight = 0.0, 0.0, 1.0
        if opening is not None:
            for each in range(opening.shape[1]):
                weights[0, each] = opening[0, each]
        while taken < stops and row < start + setting.patience:
            # Nothing that this inner loop looks up changes until a stop, the onset or the cut-off.
            state, level = int(row >= start), stops - 1 - taken
            end = start + setting.patience if state else start
            drawn = taken if taken < len(world.tables) else len(world.tables) - 1
            assumed = taken if taken < len(tables.likelihoods) else len(tables.likelihoods) - 1
            gate = bounds[state, level, 0] * margin
            stop = False
            while row < end and not stop:
                regime = draw_regime(world, key, row, start, regime) if hidden else state
                step, count_sum = 1.0 if plain is not None else 0.0, 0
                if opening is not None:
                    predict(tables.transition, tables.reach, weights)
                for channel in range(channels):
                    word = channel_word(world, key, row, channel)
                    place = draw_bin(world, word, drawn, regime, channel)
                    if counter is not None:
                        count_sum += counter.included[channel] * draw_count(world, word, channel, place)
                    if not setting.same_bins:
                        count = draw_count(world, word, channel, place)
                        place = np.uint64(locate(tables.edges, tables.offsets, channel, count))
                    if plain is not None:
                        step *= plain.ratios[assumed, place]
                    if opening is not None:
                        weigh(tables.likelihoods, assumed, place, weights)
                    if counter is not None:
                        step += counter.scores[assumed, place]
                if plain is not None:  # noqa: SIM102 (Numba prunes only a test that stands alone)
                    if row:
                        statistic = (statistic + plain.intrusion_probability) * step
                        if statistic > _HUGE:
                            statistic = _HUGE
                if opening is not None:  # noqa: SIM102
                    if row:
                        statistic = settle(tables.quiet, weights)
                if counter is not None:
                    if counter.window:
                        statistic += count_sum - (recent[slot] if row >= counter.window else 0)
                        recent[slot] = count_sum
                        slot = slot + 1 if slot + 1 < counter.window else 0
                    else:
                        statistic = statistic + step if statistic + step > 0 else 0.0
                stop = statistic >= gate and _stops(bounds, state, level, statistic, setting.sharpness, key, row)
                if costs is not None:
                    belief = statistic / (1 + statistic) if setting.knows_world else float(state)
                    action = STOP if stop else CONTINUE
                    total += weight * ((1 - belief) * costs[0, action, level] + belief * costs[1, action, level])
                    weight = weight * setting.discount if weight > 1 / _HUGE else 0.0
                row += 1
            if stop:
                episodes.stop_rows[episode, taken] = row - 1
                taken += 1
        episodes.rows[episode] = row
        totals[episode] = total


def blank_episodes(model: Model, count: int, starts: Integers | None = None) -> Episodes:
    starts = np.full(count, DRAWN) if starts is None else np.array(starts, np.int64)
    return Episodes(starts, np.full((count, model.stops), NEVER), np.zeros(count, np.int64))


def _on_channels(model: Model, names: tuple[str, ...]) -> Model:
    """The same filter on these channels. It learns nothing from one that it does not know."""
    known = {channel.name: channel for channel in model.observations.channels}
    blind = np.ones((1, sum(model.observations.regimes.sizes), 1))
    channels = tuple(known.get(name) or Channel(name, blind) for name in names)
    return replace(model, observations=replace(model.observations, channels=channels))


def _level_bounds(levels: Floats) -> Floats:
    """The bounds [state, stops left - 1, bound] of a rule that stops from one level of its statistic upward."""
    return np.array([levels, levels], float)[..., None]


def _bounds(policy: Policy) -> Floats:
    match policy.rule:
        case Thresholds(thresholds=thresholds):
            return _level_bounds(np.array([odds(threshold) for threshold in thresholds]))
        case MovingSum(levels=levels) | Cusum(levels=levels):
            return _level_bounds(np.array(levels))
        case StoppingSets(sets=sets):
            bounds = np.full((2, len(sets), 1 + 2 * max(map(len, sets))), np.inf)
            for level, intervals in enumerate(sets):
                for index, (low, high) in enumerate(intervals):
                    bounds[:, level, 2 * index : 2 * index + 2] = odds(low), odds(high) if high < 1 else np.inf
            return bounds
    values = informed_values(policy.model)
    return np.where(values[:, STOP] > values[:, CONTINUE], 0, np.inf)[..., None]


class Arena:
    """A policy with one of the `COMPILED_RULES`, ready to be played against a model, from any number of threads."""

    def __init__(self, world: Model, policy: Policy) -> None:
        policy.columns_for(world)
        rule, assumed = policy.rule, _on_channels(policy.model, world.channels)
        filters = isinstance(rule, Thresholds | StoppingSets)
        if not filters:
            assumed = replace(assumed, observations=assumed.observations.marginal())
        self.model, self._bounds = world, _bounds(policy)
        self._world, self._tables = world_of(world.observations), filter_tables(assumed)
        self._setting = Setting(
            float(world.intrusion_probability),
            float(world.discount),
            patience(world),
            same_bins=np.array_equal(self._world.edges, self._tables.edges),
            sharpness=float(getattr(rule, "sharpness", None) or 0),
            knows_world=filters and policy.model is world,
        )
        self._plain = self._opening = self._counter = None
        if isinstance(rule, MovingSum | Cusum):
            included = np.isin(world.channels, getattr(rule, "channels", ())).astype(np.int64)
            self._counter = Counter(cusum_scores(assumed), included, getattr(rule, "window", 0))
        elif assumed.observations.memoryless:
            p, likelihoods = float(assumed.intrusion_probability), self._tables.likelihoods
            ratios = likelihoods[..., 1] / likelihoods[..., 0]
            ratios[:, : self._tables.offsets[1]] /= 1 - p  # the prior's division, done once
            self._plain = Plain(ratios, p)
        else:
            self._opening = opening_weights(assumed)

    def play(self, seed: int, first: int, count: int, starts: Integers | None = None) -> Episodes:
        """The episodes numbered from `first`."""
        episodes = blank_episodes(self.model, count, starts)
        self._run(self._bounds, None, seed, first, episodes)
        return episodes

    def costs(self, levels: Floats | None, table: Floats, seed: int, first: int, count: int) -> Floats:
        """Each episode's discounted sum of `table` [state, action, stops left - 1]. `levels` replace the rule's.

        Where the belief is the true probability, it stands in for the state: the mean is the same, with less noise.
        """
        bounds = self._bounds if levels is None else _level_bounds(levels)
        return self._run(bounds, table, seed, first, blank_episodes(self.model, count))

    def _run(self, bounds: Floats, costs: Floats | None, seed: int, first: int, episodes: Episodes) -> Floats:
        weights = np.empty((2, len(self._tables.transition)))
        recent = np.empty(self._counter.window if self._counter else 0, np.int64)
        totals = np.empty(len(episodes.starts))
        statistic = self._plain, self._opening, self._counter, weights, recent
        _play(self._world, self._tables, self._setting, bounds, *statistic, costs, seed, first, episodes, totals)
        return totals
