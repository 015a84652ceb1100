"""The one way in which a policy is run over rows that were recorded, or that come from logs.

Gaps
    A row with no count on any of the policy's channels is a gap. It leaves the belief and the rule as they were, and
    gets no decision: an outage of the sensors is no reason to stop.
Openings
    Row 0 of a lab's episode is known to be quiet, and leaves the belief at 0. Any other first row counts in full.
Restarts
    The recording goes on whatever the policy does. After a stop outside an intrusion, the belief and the stops start
    afresh. After the last stop in an intrusion, they do so where that intrusion ends.
Delay
    It is the steps from an episode's first intrusion row to the first stop in an intrusion, gaps included.

`Replayer.take` defines the result. `Replayer.play` for thresholds, `false_stops_by_threshold` and `count_stops` are
quicker ways to the same result.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stoplab.defender.problem.belief import Filter, FilterTables, advance
from stoplab.defender.problem.compiled import kernel
from stoplab.defender.problem.observations import MISSING, Floats, Integers
from stoplab.defender.problem.rules import Thresholds
from stoplab.defender.problem.runner import Defender
from stoplab.traces.trace import Trace

LOW = 0.01  # the steps that led to a stop are those since the belief was below this share of the stop's
LOOK_BACK = 1000  # steps, at most
THRESHOLDS = 1 / (1 + np.exp(-np.r_[-5:12:0.5, 12:31.0]))  # those that are tried on recorded rows


def is_gap(counts: Sequence[int] | Integers) -> NDArray[np.bool_]:
    """For one row, or for each of [row, channel]."""
    return np.asarray(np.equal(counts, MISSING).all(axis=-1))


def rising_from(beliefs: Floats) -> int:
    """Where the belief began its rise to the last of these."""
    first = max(len(beliefs) - LOOK_BACK, 0)
    low = np.flatnonzero(beliefs[first:-1] <= LOW * beliefs[-1])
    return first + (int(low[-1]) + 1 if len(low) else 0)


def intrusion_ages(trace: Trace) -> tuple[Integers, Integers]:
    """The delay that a stop in each row would have, and the rows of intrusion in each episode."""
    sizes = np.diff(trace.bounds())
    episode, attacked = np.repeat(np.arange(len(sizes)), sizes), np.flatnonzero(trace.labels == 1)
    onsets = np.zeros(len(sizes), np.int64)
    onsets[episode[attacked[::-1]]] = trace.step[attacked[::-1]]  # the first row is assigned last
    return trace.step - onsets[episode], np.bincount(episode[attacked], minlength=len(sizes))


class Course(NamedTuple):
    """A policy's way through an episode. A row in which it decided nothing has NaN."""

    beliefs: Floats
    stop_probabilities: Floats
    stops: list[tuple[int, int, int]]  # the row, the row in which the belief began to rise, and the stops left before
    restarts: list[int]  # the rows whose counts are the first of a fresh belief


class Replayer(Defender):
    def begin(self, seed: int, from_lab: bool) -> None:
        self.reset(seed)
        if not from_lab:
            self.restart()

    def take(self, counts: Sequence[int] | Integers, stops_in_force: int | None = 0, label: int | None = None) -> bool:
        """Whether to stop in this row. Its label is 0, 1, or else unknown."""
        if max(counts) == MISSING:
            self._opening = False
            return False
        return self.observe(counts, stops_in_force=stops_in_force, intrusion=bool(label) if label in (0, 1) else None)

    def play(self, trace: Trace, seed: int, afresh: bool = True) -> Iterator[Course]:
        """Each episode's course. Unless `afresh`, every stop is spent, as in a lab, and the last ends the episode."""
        counts = trace.counts[:, self.policy.model.columns_in(trace.channels)]
        seen = np.flatnonzero(~is_gap(counts))
        counts, in_force, labels = np.ascontiguousarray(counts[seen]), trace.stops_in_force[seen], trace.labels[seen]
        bounds = trace.bounds() if len(trace) else np.zeros(2, np.int64)
        for number, ((start, first), (end, last)) in enumerate(
            pairwise(zip(bounds, seen.searchsorted(bounds), strict=True))
        ):
            self.begin(seed + number, trace.from_lab)
            yield self._episode(
                end - start,
                seen[first:last] - start,
                counts[first:last],
                in_force[first:last],
                labels[first:last],
                afresh,
            )

    def _episode(
        self, length: int, rows: Integers, counts: Integers, in_force: Integers, labels: Integers, afresh: bool
    ) -> Course:
        """`rows` are those that are no gaps, and the other arrays have an entry for each of them."""
        course = Course(np.full(length, np.nan), np.full(length, np.nan), [], [])
        fresh = None if self._opening else 0
        self._opening &= bool(len(rows) and rows[0] == 0)
        beliefs, chances = np.full((2, len(rows)), np.nan)
        at = 0
        while at < len(rows) and self.stops_left:
            if at == fresh:
                course.restarts.append(int(rows[at]))
            left = self.stops_left
            at += self._until_stop(counts[at:], in_force[at:], labels[at:], beliefs[at:], chances[at:])
            if self.stops_left == left:
                break
            since = (fresh or 0) + rising_from(beliefs[fresh or 0 : at])
            course.stops.append((int(rows[at - 1]), int(rows[since]), left))
            if afresh and not (labels[at - 1] == 1 and self.stops_left):
                while labels[at - 1] == 1 and at < len(rows) and labels[at] == 1:
                    at += 1
                self.restart()
                fresh = at
        course.beliefs[rows], course.stop_probabilities[rows] = beliefs, chances
        return course

    def _until_stop(
        self, counts: Integers, in_force: Integers, labels: Integers, beliefs: Floats, chances: Floats
    ) -> int:
        """Take rows up to the next stop. Returns how many that were."""
        rule = self.policy.rule
        for row in range(len(counts)):
            if isinstance(rule, Thresholds) and rule.sharpness is None and not self._opening:
                threshold = rule.thresholds[self.stops_left - 1]
                end = row + len(run := self.filter.run(counts[row:], in_force[row:], until=threshold))
                beliefs[row:end], chances[row:end] = run, run >= threshold
                self.stops_left -= bool(run[-1] >= threshold)
                return end
            stop = self.take(counts[row], int(in_force[row]), labels[row])
            beliefs[row], chances[row] = self.belief, self.stop_probability
            if stop:
                return row + 1
        return len(counts)


def false_stops_by_threshold(belief: Filter, counts: Integers, most: float) -> Floats:
    """The stops at each of `THRESHOLDS`, on quiet rows with no gap. Infinite below one with over `most`.

    A filter that was restarted soon agrees with one that never was, whose next high belief is then the next stop.
    """
    belief.reset()
    rows, unbroken = np.ascontiguousarray(counts, np.int64), belief.run(counts)
    stops, weights = np.full(len(THRESHOLDS), np.inf), belief.opening.copy()
    for level in reversed(range(len(THRESHOLDS))):
        stops[level] = _restarted_stops(belief.tables, belief.opening, weights, rows, unbroken, THRESHOLDS[level])
        if stops[level] > most:
            break
    return stops


@kernel
def _restarted_stops(
    tables: FilterTables, opening: Floats, weights: Floats, counts: Integers, unbroken: Floats, threshold: float
) -> int:
    transition, reach, likelihoods, edges, offsets, quiet = tables
    stops, caught_up = 0, True
    for row in range(len(counts)):
        belief = unbroken[row]
        if not caught_up:
            belief = advance(transition, reach, likelihoods, edges, offsets, quiet, weights, counts[row], 0)
            caught_up = abs(belief - unbroken[row]) <= 1e-9 * belief
        if belief >= threshold:
            stops, caught_up = stops + 1, False
            for regime in range(len(transition)):
                weights[0, regime] = opening[0, regime]
    return stops


@kernel
def count_stops(
    increments: Floats, labels: Integers, episode: Integers, window: int, level: float, first_stops: Integers
) -> tuple[int, float]:
    """A moving sum, or with no window a CUSUM, with one stop, on rows with no gap: quick enough to try many levels.

    Returns the false stops and the statistic's peak in quiet. `first_stops` gets each episode's first row with a stop
    in an intrusion, or -1.
    """
    false_stops = fresh = 0
    total = peak = 0.0
    spent = False
    for number in range(len(first_stops)):
        first_stops[number] = -1
    for row in range(len(increments)):
        if (row and episode[row] != episode[row - 1]) or (spent and labels[row] != 1):
            total, fresh, spent = 0.0, row, False
        if spent:
            continue
        total = max(0.0, total + increments[row] - (increments[row - window] if 0 < window <= row - fresh else 0.0))
        if labels[row] == 0:
            peak = max(peak, total)
        if total >= level:
            false_stops += labels[row] == 0
            spent = labels[row] == 1
            if spent and first_stops[episode[row]] < 0:
                first_stops[episode[row]] = row
            total, fresh = 0.0, row + 1
    return false_stops, peak
