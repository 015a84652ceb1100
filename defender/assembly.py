"""Episodes put together from recordings, on which a policy can be scored as if it had defended the lab.

A recording has a few dozen quiet steps before each intrusion, and the scenario a geometric number. So an episode takes
one recorded intrusion with the few steps before it, and ahead of those the next stretch of all the quiet steps. Once
the policy has stopped, rows come from the nearest recording with as many stops in force, as far into its intrusion.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from stoplab.defender.arena import patience
from stoplab.defender.identification.runs import Runs, cut, gather
from stoplab.defender.metrics import Estimate, Metrics, estimate, measure, score
from stoplab.defender.model import Model
from stoplab.defender.policy import Policy
from stoplab.defender.rules import UpperBound
from stoplab.defender.runner import Defender
from stoplab.defender.simulator import play
from stoplab.errors import StoplabError
from stoplab.stream.trace import Trace

FEWEST_QUIET = 20  # rows with some number of stops in force; with fewer, those with one stop less stand in
OWN_LEAD = 8  # quiet steps that stay with their intrusion, so that the load does not jump as it begins
SIMULATIONS = 20  # of each episode's start


@dataclass(frozen=True)
class Assessment:
    """A policy on recorded episodes, and on simulated ones with the same starts."""

    recorded: Metrics[Estimate]
    simulated: Metrics[Estimate]
    gap: Estimate  # the recorded reward less the simulated, episode by episode
    shortfall: Estimate  # the reward of a defender who sees the state, less the recorded
    rewards: np.ndarray  # [episode], recorded; the same seed gives the same episodes, so two policies' can be paired
    cut_off: int
    recordings: int  # different intrusions behind the episodes
    reuse: float  # how often each quiet row was used; the intervals are too narrow by about its root, if it is above 1

    @property
    def share(self) -> float:
        """The recorded reward as a share of the simulated."""
        return self.recorded.reward.mean / self.simulated.reward.mean


class Splice(NamedTuple):
    """Where one episode's rows come from."""

    onset: int  # the recorded row in which its intrusion begins
    start: int  # that row's number in the episode
    quiet_end: int  # the place among all quiet rows at which its share of them ends


def stratified_starts(p: float, episodes: int, random: np.random.Generator) -> np.ndarray:
    """First rows of intrusions, one from each of as many equally likely parts of the geometric distribution."""
    shares = (random.permutation(episodes) + random.random(episodes)) / episodes
    return 1 + np.floor(np.log1p(-shares) / np.log1p(-p)).astype(np.int64)


class Splicer:
    """Finds the recorded row for each row of an episode."""

    def __init__(self, quiet: Runs, intrusions: Runs) -> None:
        if not quiet.rows or not intrusions.onsets:
            raise StoplabError("Episodes need both quiet steps and intrusions. Give traces that have both.")
        self.steps, taken = quiet.steps, quiet.steps.stops_taken
        onsets = intrusions.start[~intrusions.continued]
        self.onsets = onsets[taken[onsets] == taken[onsets].min()]
        self._quiet, self._intrusions = quiet.index, intrusions[~intrusions.continued]
        self._longest = int(self._intrusions.ages.max()) + 1
        self._calm, self._active = cache(self._quiet_rows), cache(self._intrusion_rows)

    def episodes(self, p: float, count: int, seed: int) -> list[Splice]:
        """The recorded intrusions take turns, and so do the quiet rows."""
        random = np.random.default_rng(seed)
        onsets, starts = np.resize(random.permutation(self.onsets), count), stratified_starts(p, count, random)
        used = np.maximum(starts - OWN_LEAD, 0).cumsum()
        return list(map(Splice, onsets.tolist(), starts.tolist(), used.tolist()))

    def lead_up(self, splice: Splice, steps: int | np.ndarray, stops_taken: int = 0) -> np.ndarray:
        """The quiet rows so many `steps` before the intrusion."""
        rows = self._calm(stops_taken)
        end = np.where(steps <= OWN_LEAD, np.searchsorted(rows, splice.onset), splice.quiet_end + OWN_LEAD)
        return rows[(end - steps) % len(rows)]

    def follow_up(self, onset: int, age: int, stops_taken: int = 0) -> int:
        """The row `age` steps into the intrusion. Past the longest recording, the attacker starts over."""
        age %= self._longest
        rows = self._active(age, stops_taken)
        return int(rows[np.abs(rows - onset - age).argmin()])

    def _quiet_rows(self, stops_taken: int) -> np.ndarray:
        return self._with_stops(self._quiet, stops_taken, FEWEST_QUIET)

    def _intrusion_rows(self, age: int, stops_taken: int) -> np.ndarray:
        rows = self._intrusions.start + age
        return self._with_stops(rows[rows < self._intrusions.end], stops_taken, 1)

    def _with_stops(self, rows: np.ndarray, stops_taken: int, fewest: int) -> np.ndarray:
        options = (rows[self.steps.stops_taken[rows] == taken] for taken in range(stops_taken, -1, -1))
        return next((chosen for chosen in options if len(chosen) >= fewest), rows)


def assess(
    traces: Trace | Sequence[Trace], policy: Policy, episodes: int = 200, seed: int = 0, world: Model | None = None
) -> Assessment:
    """Score `policy` on episodes from `traces`, which its model should never have seen, and in simulation.

    `world` is the model that is simulated, and gives `p` and the rewards. By default it is the policy's own.
    """
    world = world or policy.model
    if episodes < 2:
        raise StoplabError("Ask for 2 episodes or more.")
    quiet, intrusions = cut(gather([traces] if isinstance(traces, Trace) else traces, policy.model.channels))
    splicer = Splicer(quiet, intrusions)
    plan = splicer.episodes(world.intrusion_probability, episodes, seed)
    defender, scores, cut_off = Defender(policy), [], 0
    for number, splice in enumerate(plan):
        onset, start, _ = splice
        defender.reset(seed + number)
        stops: list[int] = []
        for row in range(start + patience(world)):
            age, taken = row - start, len(stops)
            recorded = splicer.lead_up(splice, -age, taken) if age < 0 else splicer.follow_up(onset, age, taken)
            if defender.observe(splicer.steps.counts[recorded], intrusion=age >= 0):
                stops.append(row)
            if not defender.stops_left:
                break
        cut_off += bool(defender.stops_left)
        scores.append(score(world, start, stops, row + 1))

    def simulated(player: Policy) -> np.ndarray:
        starts = np.repeat([splice.start for splice in plan], SIMULATIONS)
        metrics = measure(world, play(world, player, len(starts), seed, starts))
        return np.reshape(metrics, (-1, episodes, SIMULATIONS)).mean(axis=2)

    real, expected = np.transpose(scores), simulated(policy)
    return Assessment(
        recorded=Metrics(*map(estimate, real)),
        simulated=Metrics(*map(estimate, expected)),
        gap=estimate(real[0] - expected[0]),
        shortfall=estimate(simulated(Policy(world, UpperBound()))[0] - real[0]),
        rewards=real[0],
        cut_off=cut_off,
        recordings=min(episodes, len(splicer.onsets)),
        reuse=sum(splice.start for splice in plan) / int((quiet.steps.stops_taken[quiet.index] == 0).sum() or 1),
    )
