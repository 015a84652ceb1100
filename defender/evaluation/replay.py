"""A policy run over a recorded trace, by the rules of `stoplab.defender.problem.replayer`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoplab.defender.problem.fit import check_fit
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.replayer import Replayer, intrusion_ages
from stoplab.traces.trace import Trace


@dataclass(frozen=True)
class Stop:
    row: int  # in the trace
    since: int  # the row in which the belief began to rise
    belief: float
    stops_left: int  # before it
    intrusion: bool | None  # None if the row has no label


@dataclass(frozen=True)
class Replayed:
    """One episode. `delay` is the steps from the intrusion's first to the first stop in it."""

    episode: Any
    stops: tuple[Stop, ...]
    intrusion_steps: int
    delay: int | None
    # By row of the episode, with NaN in those that were passed over:
    beliefs: np.ndarray = field(compare=False, repr=False)
    stop_probabilities: np.ndarray = field(compare=False, repr=False)
    restarts: np.ndarray = field(compare=False, repr=False)  # the rows whose counts are the first of a fresh belief

    @property
    def false_stops(self) -> int:
        return sum(stop.intrusion is False for stop in self.stops)


def replay(trace: Trace, policy: Policy, seed: int = 0, *, force: bool = False) -> list[Replayed]:
    """Unless `force`, a policy that was made for another step length or IDS is refused."""
    check_fit(policy.model, trace.conditions, force)
    names, labels, (ages, lengths) = trace.episode.tolist(), trace.labels, intrusion_ages(trace)
    episodes: list[Replayed] = []
    for start, length, course in zip(
        trace.bounds().tolist(), lengths.tolist(), Replayer(policy).play(trace, seed), strict=False
    ):
        beliefs, chances, found, restarts = course
        stops = tuple(
            Stop(start + row, start + since, float(beliefs[row]), left, {0: False, 1: True}.get(labels[start + row]))
            for row, since, left in found
        )
        delay = next((int(ages[stop.row]) for stop in stops if stop.intrusion), None)
        episodes.append(Replayed(names[start], stops, length, delay, beliefs, chances, np.array(restarts, int)))
    return episodes
