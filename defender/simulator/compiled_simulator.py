"""A built-in rule and a model, laid out for the compiled loop."""

from dataclasses import replace

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.belief import filter_tables, opening_weights
from stoplab.defender.problem.model import CONTINUE, STOP, Model, informed_values
from stoplab.defender.problem.observations import Channel, Floats, Integers
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Cusum, MovingSum, StoppingSets, Thresholds, UpperBound, cusum_scores, odds
from stoplab.defender.simulator.episode_kernel import (
    DRAWN,
    MOST_AHEAD,
    Counter,
    KernelParameters,
    Plain,
    Scratch,
    play_episodes,
)
from stoplab.defender.simulator.metrics import NEVER, Episodes
from stoplab.defender.simulator.sampling import world_of

COMPILED_RULES = (Thresholds, StoppingSets, MovingSum, Cusum, UpperBound)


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


def blank_episodes(model: Model, count: int, starts: Integers | None = None) -> Episodes:
    starts = np.full(count, DRAWN) if starts is None else np.array(starts, np.int64)
    return Episodes(starts, np.full((count, model.stops), NEVER), np.zeros(count, np.int64))


def on_channels(model: Model, names: tuple[str, ...]) -> Model:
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


class CompiledSimulator:
    """A policy with one of the `COMPILED_RULES`, ready to be played against a model, from any number of threads."""

    def __init__(self, world: Model, policy: Policy) -> None:
        policy.columns_for(world)
        rule, assumed = policy.rule, on_channels(policy.model, world.channels)
        filters = isinstance(rule, Thresholds | StoppingSets)
        if not filters:
            assumed = replace(assumed, observations=assumed.observations.marginal())
        self.model, self._bounds = world, _bounds(policy)
        self._world, self._tables = world_of(world.observations), filter_tables(assumed)
        self._setting = KernelParameters(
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
        scratch = Scratch(
            regimes=np.zeros(MOST_AHEAD, np.int64),
            terms=np.empty(MOST_AHEAD),
            places=np.empty((MOST_AHEAD, len(self.model.channels)), np.int64),
            weights=np.empty((2, len(self._tables.transition))),
            recent=np.empty(self._counter.window if self._counter else 0),
        )
        totals = np.empty(len(episodes.starts))
        rule = bounds, self._plain, self._opening, self._counter
        play_episodes(self._world, self._tables, self._setting, *rule, scratch, costs, seed, first, episodes, totals)
        return totals
