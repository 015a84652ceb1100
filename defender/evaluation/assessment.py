"""A policy's score on episodes put together from recordings, beside its score in simulation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.identification.runs import cut, gather
from stoplab.defender.identification.splicing import Splicer
from stoplab.defender.problem.fit import check_fit
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.replayer import Replayer
from stoplab.defender.problem.rules import UpperBound
from stoplab.defender.simulator.compiled_simulator import patience
from stoplab.defender.simulator.metrics import Estimate, Metrics, estimate, score
from stoplab.defender.simulator.simulation import means_by_start
from stoplab.traces.trace import Trace

SIMULATIONS = 20  # of each episode's start


@dataclass(frozen=True)
class Assessment:
    """A policy on recorded episodes, and on simulated ones with the same starts."""

    recorded: Metrics[Estimate]
    simulated: Metrics[Estimate]
    gap: Estimate  # the recorded reward minus the simulated, episode by episode
    shortfall: Estimate  # the reward of a defender who sees the state, minus the recorded
    rewards: np.ndarray  # [episode], recorded; the same seed gives the same episodes, so two policies' can be paired
    cut_off: int
    recordings: int  # different intrusions behind the episodes
    reuse: float  # how often each quiet row was used; the intervals are too narrow by about its root, if it is above 1

    @property
    def share(self) -> float:
        """The recorded reward as a share of the simulated."""
        return self.recorded.reward.mean / self.simulated.reward.mean


def assess(
    traces: Trace | Sequence[Trace],
    policy: Policy,
    episodes: int = 200,
    seed: int = 0,
    world: Model | None = None,
    *,
    force: bool = False,
) -> Assessment:
    """Score `policy` on episodes from `traces`, which its model should never have seen, and in simulation.

    `world` is the model that is simulated, and gives `p` and the rewards. By default it is the policy's own.
    """
    world = world or policy.model
    if episodes < 2:
        raise StoplabError("Ask for 2 episodes or more.")
    traces = [traces] if isinstance(traces, Trace) else traces
    for trace in traces:
        check_fit(policy.model, trace.conditions, force)
    quiet, intrusions = cut(gather(traces, policy.model.channels))
    splicer = Splicer(quiet, intrusions)
    plan = splicer.episodes(world.intrusion_probability, episodes, seed)
    defender, scores, cut_off = Replayer(policy), [], 0
    for number, splice in enumerate(plan):
        onset, start, _ = splice
        defender.begin(seed + number, from_lab=True)
        stops: list[int] = []
        for row in range(start + patience(world)):
            age, taken = row - start, len(stops)
            recorded = splicer.lead_up(splice, -age, taken) if age < 0 else splicer.follow_up(onset, age, taken)
            if defender.take(splicer.steps.counts[recorded], taken, age >= 0):
                stops.append(row)
            if not defender.stops_left:
                break
        cut_off += bool(defender.stops_left)
        scores.append(score(world, start, stops, row + 1))

    starts = [splice.start for splice in plan]
    real, expected = np.transpose(scores), means_by_start(world, policy, starts, SIMULATIONS, seed)
    bound = means_by_start(world, Policy(world, UpperBound()), starts, SIMULATIONS, seed).reward
    return Assessment(
        recorded=Metrics(*map(estimate, real)),
        simulated=Metrics(*map(estimate, expected)),
        gap=estimate(real[0] - expected[0]),
        shortfall=estimate(bound - real[0]),
        rewards=real[0],
        cut_off=cut_off,
        recordings=min(episodes, len(splicer.onsets)),
        reuse=sum(starts) / int((quiet.steps.stops_taken[quiet.index] == 0).sum() or 1),
    )
