"""Episodes put together from recordings, on which a policy can be scored as if it had defended the lab.

A recording has a few dozen quiet steps before each intrusion, and the scenario a geometric number. So an episode takes
one recorded intrusion, and before it as many of the preceding quiet steps as its start needs. Once the policy has
stopped, the rows come from the nearest recording that had as many stops in force, equally far into its intrusion.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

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
    recordings: int  # different intrusions behind the episodes; the intervals hold if they are as many

    @property
    def share(self) -> float:
        """The recorded reward as a share of the simulated."""
        return self.recorded.reward.mean / self.simulated.reward.mean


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

    def episodes(self, p: float, count: int, seed: int) -> Iterator[tuple[int, int]]:
        """Each episode's recorded onset and its start. The recordings take turns."""
        random = np.random.default_rng(seed)
        onsets = np.resize(random.permutation(self.onsets), count)
        return zip(onsets.tolist(), stratified_starts(p, count, random).tolist(), strict=True)

    def lead_up(self, onset: int, steps: int | np.ndarray, stops_taken: int = 0) -> np.ndarray:
        """The quiet rows so many `steps` before the recorded `onset`."""
        rows = self._calm(stops_taken)
        return rows[(np.searchsorted(rows, onset) - steps) % len(rows)]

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
    splicer = Splicer(*cut(gather([traces] if isinstance(traces, Trace) else traces, policy.model.channels)))
    plan = list(splicer.episodes(world.intrusion_probability, episodes, seed))
    defender, scores, cut_off = Defender(policy), [], 0
    for number, (onset, start) in enumerate(plan):
        defender.reset(seed + number)
        stops: list[int] = []
        for row in range(start + patience(world)):
            age, taken = row - start, len(stops)
            recorded = splicer.lead_up(onset, -age, taken) if age < 0 else splicer.follow_up(onset, age, taken)
            if defender.observe(splicer.steps.counts[recorded], intrusion=age >= 0):
                stops.append(row)
            if not defender.stops_left:
                break
        cut_off += bool(defender.stops_left)
        scores.append(score(world, start, stops, row + 1))

    def simulated(player: Policy) -> np.ndarray:
        starts = np.repeat([start for _, start in plan], SIMULATIONS)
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
    )
