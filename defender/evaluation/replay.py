"""A policy run over a recorded trace.

The recording goes on whatever the policy does. A stop before the intrusion is a false stop, after which the belief and
the stops start afresh. A step in which nothing was observed is passed over.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stoplab.defender.identification.origin import is_from_lab
from stoplab.defender.identification.runs import counts_of, labels_of, stops_in_force
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Thresholds
from stoplab.defender.problem.runner import Defender
from stoplab.traces.trace import MISSING, Trace

LOW = 0.01  # the steps that led to a stop are those since the belief was below this share of the stop's
LOOK_BACK = 1000  # steps, at most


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


class _Course(NamedTuple):
    """What `_stops` notes on its way through the observed rows."""

    beliefs: np.ndarray
    chances: np.ndarray  # of a stop
    restarts: list[int]


def replay(trace: Trace, policy: Policy, seed: int = 0) -> list[Replayed]:
    counts, labels = counts_of(trace, policy.model.channels), labels_of(trace)
    observed = (counts != MISSING).any(axis=1)
    in_force = stops_in_force(trace)
    defender, names = Defender(policy), trace.episode.tolist()
    episodes: list[Replayed] = []
    for start, end in pairwise(trace.bounds().tolist()):
        defender.reset(seed + len(episodes))
        if not is_from_lab(trace):  # only a lab's episode is known to open with a quiet row
            defender.restart()
        rows = start + np.flatnonzero(observed[start:end])
        course = _Course(np.full(len(rows), np.nan), np.full(len(rows), np.nan), [] if is_from_lab(trace) else [0])
        found = _stops(defender, counts[rows], in_force[rows], labels[rows], course, opening=is_from_lab(trace))
        stops = tuple(
            Stop(
                int(rows[at]), int(rows[since]), belief, left, None if labels[rows[at]] < 0 else bool(labels[rows[at]])
            )
            for at, since, belief, left in found
        )
        attacked = start + np.flatnonzero(labels[start:end] == 1)
        delay = next((int(trace.step[stop.row] - trace.step[attacked[0]]) for stop in stops if stop.intrusion), None)
        beliefs, chances = np.full((2, end - start), np.nan)
        beliefs[rows - start], chances[rows - start] = course.beliefs, course.chances
        restarts = rows[[at for at in course.restarts if at < len(rows)]] - start
        episodes.append(Replayed(names[start], stops, len(attacked), delay, beliefs, chances, restarts))
    return episodes


def _stops(
    defender: Defender, counts: np.ndarray, in_force: np.ndarray, labels: np.ndarray, course: _Course, opening: bool
) -> Iterator[tuple[int, int, float, int]]:
    """Each stop's row, the row in which its evidence began, its belief, and the stops left before it."""
    rule = defender.policy.rule
    thresholds = rule.thresholds if isinstance(rule, Thresholds) and rule.sharpness is None else None
    beliefs, row, fresh = course.beliefs, 0, 0
    while row < len(counts):
        left = defender.stops_left
        if thresholds and (row or not opening):  # the filter runs up to the next stop in one call
            run = defender.filter.run(counts[row:], in_force[row:], until=thresholds[left - 1])
            beliefs[row : row + len(run)] = run
            course.chances[row : row + len(run)] = run >= thresholds[left - 1]
            row += len(run)
            stop = bool(run[-1] >= thresholds[left - 1])
            defender.stops_left -= stop
        else:
            state = None if labels[row] == MISSING else bool(labels[row])
            stop = defender.observe(counts[row], stops_in_force=int(in_force[row]), intrusion=state)
            beliefs[row], course.chances[row] = defender.belief, defender.stop_probability
            row += 1
        if not stop:
            continue
        first = max(fresh, row - LOOK_BACK)
        low = np.flatnonzero(beliefs[first : row - 1] <= LOW * beliefs[row - 1])
        yield row - 1, first + (int(low[-1]) + 1 if len(low) else 0), float(beliefs[row - 1]), left
        if labels[row - 1] == 1 and defender.stops_left:
            continue
        if labels[row - 1] == 1:  # this intrusion is over for the defender; the recording may go on after it
            later = np.flatnonzero(labels[row:] != 1)
            row += int(later[0]) if len(later) else len(counts)
        defender.restart()
        course.restarts.append(fresh := row)
