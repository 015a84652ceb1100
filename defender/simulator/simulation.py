"""Scoring policies in simulation.

The model that is simulated need not be the policy's own. Episodes are played in blocks, whose summaries are merged in
order, so memory is constant and the result does not depend on the number of threads.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import Floats, Integers
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.runner import Defender
from stoplab.defender.simulator.compiled_simulator import COMPILED_RULES, CompiledSimulator, affordable, blank_episodes
from stoplab.defender.simulator.metrics import NEVER, Episodes, Estimate, Metrics, Moments, measure
from stoplab.defender.simulator.source import SimulatedSource

MAX_STEPS = 10**13
_BLOCK_STEPS = 2_000_000
_STEPWISE_BLOCK_STEPS = 100_000

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Simulation:
    metrics: Metrics[Estimate]
    episodes: int
    steps: int
    cut_off: int  # episodes that ended without the last stop
    lead: Estimate  # of the reward over that of the first policy simulated with it, episode by episode

    @property
    def reward(self) -> float:
        return self.metrics.reward.mean

    def facts(self) -> dict[str, Any]:
        """As plain values, for JSON."""
        estimates = self.metrics._asdict() | {"lead": self.lead}
        means = {name: each.mean for name, each in estimates.items()}
        intervals = {name: each.interval for name, each in estimates.items()}
        return means | {"intervals": intervals, "episodes": self.episodes, "steps": self.steps, "cut_off": self.cut_off}


class Episode(NamedTuple):
    """One episode, row by row."""

    start: int  # the intrusion's first row, which may lie past the end
    counts: Integers  # [row, channel], in the simulated model's channel order
    beliefs: Floats
    stop_probabilities: Floats
    stop_rows: list[int]


class _Stepwise:
    """Plays any policy, in Python, on the same episodes as an `CompiledSimulator`."""

    def __init__(self, world: Model, policy: Policy) -> None:
        self._world, self._columns = world, policy.columns_for(world)
        self.source, self.defender = SimulatedSource(world), Defender(policy)

    def rows(self, seed: int, episode: int, start: int | None) -> Iterator[tuple[Integers, bool]]:
        """Each row's counts, and whether the policy stopped."""
        self.source.select(seed, episode, start)
        self.defender.reset(int(np.random.SeedSequence([seed, episode]).generate_state(1)[0]))
        while self.defender.stops_left and (row := self.source.observe()):
            if stop := self.defender.observe(row.counts[self._columns], intrusion=row.intrusion):
                self.source.stop()
            yield row.counts, stop

    def play(self, seed: int, first: int, count: int, starts: Integers | None = None) -> Episodes:
        episodes = blank_episodes(self._world, count)
        for index in range(count):
            stops = [stop for _, stop in self.rows(seed, first + index, None if starts is None else starts[index])]
            episodes.starts[index], episodes.rows[index] = self.source.start, len(stops)
            episodes.stop_rows[index, : sum(stops)] = np.flatnonzero(stops)
        return episodes


def _prepare(world: Model, policy: Policy) -> CompiledSimulator | _Stepwise:
    return CompiledSimulator(world, policy) if isinstance(policy.rule, COMPILED_RULES) else _Stepwise(world, policy)


def warm_up(model: Model, policies: Sequence[Policy]) -> None:
    """Load the compiled code that these policies need, so that a timing leaves it out. The first time compiles it."""
    for policy in policies:
        measure(model, _prepare(model, policy).play(0, 0, 0))


def default_episodes(model: Model, policies: Sequence[Policy]) -> int:
    """A round number of episodes that takes about a second for each policy."""
    compiled = all(isinstance(policy.rule, COMPILED_RULES) for policy in policies)
    episodes = affordable(model, 1e8, least=10) if compiled else max(10, int(3e5 * model.intrusion_probability))
    return int(float(f"{episodes:.0e}"))


def _checked(model: Model, episodes: int, seed: int, starts: ArrayLike | None) -> Integers | None:
    most = int(MAX_STEPS * model.intrusion_probability)
    if not 1 <= episodes <= most:
        raise StoplabError(f"Ask for 1 to {most:,} episodes of this model, which is {MAX_STEPS:.0e} steps.")
    if not 0 <= seed < 2**63:
        raise StoplabError("A seed is a whole number from 0 to 2**63 - 1.")
    rows = None if starts is None else np.asarray(starts, np.int64)
    if rows is not None and (rows.shape != (episodes,) or rows.min() < 1):
        raise StoplabError(f"Give a start for each of the {episodes} episodes. Each is 1 or more, as row 0 is quiet.")
    return rows


def play(model: Model, policy: Policy, episodes: int, seed: int = 0, starts: ArrayLike | None = None) -> Episodes:
    """The start, the stops and the length of each episode that `simulate` summarizes. `measure` scores them."""
    return _prepare(model, policy).play(seed, 0, episodes, _checked(model, episodes, seed, starts))


def means_by_start(model: Model, policy: Policy, starts: ArrayLike, repeats: int, seed: int = 0) -> Metrics[Floats]:
    """Each metric's mean over `repeats` episodes whose intrusion begins in each of these rows."""
    repeated = np.repeat(starts, repeats)
    measured = measure(model, play(model, policy, len(repeated), seed, repeated))
    return Metrics(*(values.reshape(-1, repeats).mean(axis=1) for values in measured))


def sample_episode(model: Model, policy: Policy, seed: int = 0, episode: int = 0, start: int | None = None) -> Episode:
    """One episode in full. The seed and the episode's number fix its start and its counts, whatever the policy."""
    _checked(model, 1, seed, None if start is None else [start])
    player = _Stepwise(model, policy)
    defender = player.defender
    rows = [(*row, defender.belief, defender.stop_probability) for row in player.rows(seed, episode, start)]
    counts, stops, beliefs, chances = map(np.array, zip(*rows, strict=True))
    return Episode(player.source.start, counts, beliefs, chances, np.flatnonzero(stops).tolist())


def simulate(
    model: Model,
    policy: Policy,
    episodes: int = 100_000,
    seed: int = 0,
    starts: ArrayLike | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """The mean of each metric. `starts` fixes the first row of each episode's intrusion."""
    return simulate_together(model, [policy], episodes, seed, starts, threads=threads, progress=progress)[0]


def simulate_together(
    model: Model,
    policies: Sequence[Policy],
    episodes: int = 100_000,
    seed: int = 0,
    starts: ArrayLike | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Simulation]:
    """Simulate policies on the same episodes, so that their differences are known far better than their means."""
    rows = _checked(model, episodes, seed, starts)
    players = [_prepare(model, policy) for policy in policies]
    compiled = all(isinstance(player, CompiledSimulator) for player in players)
    steps = _BLOCK_STEPS if compiled else _STEPWISE_BLOCK_STEPS
    size = int(np.clip(steps * model.intrusion_probability, 1, 2**15))

    def summarize(first: int) -> Moments:
        count = min(size, episodes - first)
        given = None if rows is None else rows[first : first + count]
        samples = np.empty((len(players), len(Metrics._fields) + 2, count))
        for player, sample in zip(players, samples, strict=True):
            played = player.play(seed, first, count, given)
            sample[:-2] = measure(model, played)
            sample[-2], sample[-1] = played.stop_rows[:, -1] == NEVER, sample[0] - samples[0, 0]
        return Moments.of(samples)

    def merge(total: Moments, block: Moments) -> Moments:
        if progress:
            progress(total.samples + block.samples, episodes)
        return total.merge(block)

    workers = (threads or _cores()) if compiled and episodes > size else 1
    moments = reduce(merge, _in_order(summarize, range(0, episodes, size), workers))
    return [_summary(moments, index) for index in range(len(policies))]


def _summary(moments: Moments, policy: int) -> Simulation:
    *means, cut_off, lead = (moments.estimate(policy, column) for column in range(moments.mean.shape[1]))
    metrics, episodes = Metrics(*means), moments.samples
    return Simulation(metrics, episodes, round(metrics.length.mean * episodes), round(cut_off.mean * episodes), lead)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_order(work: Callable[[int], Moments], items: range, workers: int) -> Iterator[Moments]:
    """Like `Executor.map`, but with only a few items under way at a time."""
    if workers == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Moments]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
