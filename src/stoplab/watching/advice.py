"""A policy's advice on a stream of steps that has no labels and no end."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.replayer import LOOK_BACK, LOW, Replayer, is_gap, rising_from
from stoplab.sensors.dates import iso
from stoplab.sensors.follow.live_logs import LiveStep
from stoplab.traces.events import top_causes
from stoplab.traces.trace import MISSING

_CAUSES_KEPT = 20  # of each step


@dataclass
class StepEvidence:
    step: int
    belief: float
    causes: list[tuple[str, str, int]]  # signature, source, count


@dataclass
class Memory:
    """What an adviser must keep to go on after a restart."""

    weights: list[float]
    stops_left: int
    cool_until: int = 0  # a step
    stop_belief: float = 0.0  # at the last stop, while more are left
    recent: list[StepEvidence] = field(default_factory=list)


class Adviser:
    """Stops escalate while the belief stays up. After the last comes the cool-down, and then a fresh start."""

    def __init__(self, policy: Policy, step: int, cool_down: int, seed: int, memory: Memory | None) -> None:
        """`step` is in microseconds, and `cool_down` in steps."""
        self._step, self._cool_down = step, cool_down
        self._defender = Replayer(policy, seed)
        self._recent: deque[StepEvidence] = deque(maxlen=LOOK_BACK)
        self._restart()
        if memory:
            self._defender.filter.state = memory.weights
            self._defender.stops_left = min(memory.stops_left, policy.model.stops)
            self._cool_until, self._stop_belief = memory.cool_until, memory.stop_belief
            self._recent.extend(memory.recent)

    def memory(self) -> Memory:
        defender = self._defender
        return Memory(defender.filter.state, defender.stops_left, self._cool_until, self._stop_belief, self._rising())

    def advise(self, live: LiveStep) -> dict[str, Any]:
        defender = self._defender
        cooling = live.step < self._cool_until
        if not cooling and (live.after_gap or not defender.stops_left or defender.belief < LOW * self._stop_belief):
            self._restart()
        counts = {name: live.counts[name] for name in defender.policy.model.channels}
        row = [MISSING if count is None else count for count in counts.values()]
        stop = not cooling and defender.take(row)  # with no stop in force: advice changes nothing in the network
        if cooling and not is_gap(row):
            defender.filter.update(row)
        causes = Counter({cause[1:]: count for cause, count in live.causes.items() if cause[0] in counts})
        self._recent.append(StepEvidence(live.step, defender.belief, _largest(causes)))
        line = {
            "time": iso(live.step * self._step),
            "counts": counts,
            "belief": defender.belief,
            "stop": stop,
            "stops_left": defender.stops_left,
            "cool_down": cooling,
            "unread": live.unread,
        }
        if stop:
            rising = self._rising()
            line["since"] = iso(rising[0].step * self._step)
            line |= top_causes(cause for each in rising for cause in each.causes)
            self._stop_belief = defender.belief
            self._cool_until = 0 if defender.stops_left else live.step + 1 + self._cool_down
        return line

    def _restart(self) -> None:
        self._defender.restart()
        self._recent.clear()
        self._cool_until, self._stop_belief = 0, 0.0

    def _rising(self) -> list[StepEvidence]:
        """The steps since the belief was last far below what it is now."""
        recent = list(self._recent)
        return recent and recent[rising_from(np.array([each.belief for each in recent])) :]


def _largest(causes: Counter[tuple[str, str]]) -> list[tuple[str, str, int]]:
    """The largest causes, and the rest summed by signature."""
    kept: Counter[tuple[str, str]] = Counter()
    for rank, ((signature, source), count) in enumerate(causes.most_common()):
        kept[signature, source if rank < _CAUSES_KEPT else ""] += count
    return [(*cause, count) for cause, count in kept.items()]
