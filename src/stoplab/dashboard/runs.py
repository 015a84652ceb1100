"""A policy's run through one episode, row by row, and the reasons for each of its decisions."""

import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from stoplab.defender.problem.belief import Explanation, Filter
from stoplab.defender.problem.grid import logit
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import Floats, Integers
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.replayer import Replayer
from stoplab.defender.simulator.simulation import sample_episode
from stoplab.traces.trace import Trace

_USERS_CODE = threading.Lock()


@dataclass(frozen=True, eq=False)
class Run:
    """A row in which the policy decided nothing has NaN for its belief: after the last stop, or passed over."""

    policy: Policy
    rows: Trace
    beliefs: Floats
    stop_probabilities: Floats
    stop_rows: Integers
    restarts: Integers  # the rows in which the belief and the stops start afresh

    @cached_property
    def stopped(self) -> Integers:
        return np.bincount(self.stop_rows, minlength=len(self.rows))

    @cached_property
    def stops_left(self) -> Integers:
        """Before each row's decision."""
        taken = np.cumsum(self.stopped) - self.stopped
        forgiven = np.zeros_like(taken)
        forgiven[self.restarts] = taken[self.restarts]
        return self.policy.model.stops - taken + np.maximum.accumulate(forgiven)

    def rewards_so_far(self, model: Model) -> Floats | None:
        """None if the state of some row is unknown."""
        if (self.rows.intrusion < 0).any():
            return None
        rewards = model.reward_table[self.rows.intrusion, self.stopped, self.stops_left - 1] * (self.stops_left > 0)
        return np.cumsum(rewards if model.discount == 1 else rewards * model.discount ** np.arange(len(rewards)))

    def decision(self, row: int) -> dict[str, Any]:
        if row >= len(self.rows) or not self.stops_left[row]:
            return {"state": "ended"}
        if np.isnan(self.beliefs[row]):
            return {"state": "unobserved"}
        left, thresholds = self.stops_left[row], self.policy.thresholds
        return {
            "state": "stop" if self.stopped[row] else "continue",
            "belief": self.beliefs[row],
            "threshold": thresholds and thresholds[left - 1],
            "probability": self.stop_probabilities[row],
            "next_stop": self.policy.model.stops - left + 1,
        }

    def reasons(self, row: int) -> dict[str, Any] | None:
        """How far each channel moved a row's log-odds, and how far they drifted before its counts were seen."""
        # Unless the run starts afresh in row 0, that row is an episode's opening, whose counts the filter ignores.
        first = int(max(self.restarts[self.restarts <= row], default=1))
        if not first <= row < len(self.rows) or np.isnan(self.beliefs[row]):
            return None
        filtered, (beliefs, prior, evidence) = _explanation(self, first)
        at = np.searchsorted(filtered, row)
        before = self.beliefs[filtered[at - 1]] if at else 0.0
        if at and np.isclose(beliefs[at], self.beliefs[row]):
            drift = prior[at] - prior[at - 1] - evidence[at - 1].sum()  # exact even where a belief rounds to 1
        else:  # from a belief of 0, or by the prior of a game's own filter
            drift = logit(self.beliefs[row]) - logit(before) - evidence[at].sum()
        by_name = dict(zip(self.policy.model.channels, evidence[at], strict=True))
        return {"before": before, "drift": drift, "evidence": [by_name.get(name) for name in self.rows.channels]}


@lru_cache(maxsize=4)
def _explanation(run: Run, first: int) -> tuple[Integers, Explanation]:
    """The rows that the filter took in from `first` up to the next restart, and what it made of them."""
    end = run.restarts[run.restarts > first].min(initial=len(run.rows))
    filtered = first + np.flatnonzero(~np.isnan(run.beliefs[first:end]))
    counts = run.rows.counts[filtered][:, run.policy.model.columns_in(run.rows.channels)]
    return filtered, Filter(run.policy.model).explain(counts, run.rows.stops_in_force[filtered])


def one_at_a_time(policy: Policy) -> AbstractContextManager[Any]:
    """A user's policy object keeps its state in itself, so two threads must not play it at once."""
    return _USERS_CODE if policy.is_code else nullcontext()


def simulated_run(model: Model, policy: Policy, seed: int, episode: int) -> Run:
    with one_at_a_time(policy):
        played = sample_episode(model, policy, seed, episode)
    steps, stop_rows = np.arange(len(played.counts)), np.array(played.stop_rows, np.int64)
    rows = Trace(
        episode=np.full_like(steps, episode),
        step=steps,
        intrusion=(steps >= played.start).astype(np.int64),
        channels=model.channels,
        counts=played.counts,
        stops_taken=np.searchsorted(stop_rows, steps),
    )
    return Run(policy, rows, played.beliefs, played.stop_probabilities, stop_rows, np.zeros(0, np.int64))


def recorded_run(rows: Trace, policy: Policy, afresh: bool, seed: int) -> Run:
    """With `afresh`, the run that `replay` makes. Without, the one that a lab's defender makes."""
    with one_at_a_time(policy):
        [(beliefs, chances, stops, restarts)] = Replayer(policy).play(rows, seed, afresh)
    return Run(policy, rows, beliefs, chances, np.array([row for row, *_ in stops], int), np.array(restarts, int))
