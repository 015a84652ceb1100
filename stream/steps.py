"""A lab's time in steps, and the one reader through which both pipelines deliver them."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from stoplab.protos.events_pb2 import ALERTS, LOGINS, Counts, Event
from stoplab.stream.tally import Tally, well_formed

CHANNELS = ("severe", "warning", "logins")
FEEDS = (ALERTS, LOGINS)
PATIENCE = 2.0  # seconds that a feed may trail the other before its channels are missing
HISTORY = 120.0  # seconds before and after the present for which a reader holds steps


@dataclass(frozen=True)
class Clock:
    """Step n covers [origin + n * step, origin + (n + 1) * step), in microseconds of Unix time."""

    origin_us: int
    step_us: int

    @property
    def step_seconds(self) -> float:
        return self.step_us / 1e6

    def at(self, unix_seconds: float) -> int:
        return (round(unix_seconds * 1e6) - self.origin_us) // self.step_us

    def now(self) -> int:
        return self.at(time.time())

    def end_us(self, step: int) -> int:
        return self.origin_us + (step + 1) * self.step_us

    def end(self, step: int) -> float:
        return self.end_us(step) / 1e6


@dataclass(frozen=True)
class Step:
    index: int
    counts: tuple[int | None, int | None, int | None]  # in the order of CHANNELS; None is missing
    late: bool  # not complete before the next step ended
    completed_at: float | None  # Unix seconds; None if a channel is missing
    _events: Callable[[], tuple[Event, ...]] = field(default=tuple, repr=False, compare=False)

    @cached_property
    def events(self) -> tuple[Event, ...]:
        """The step's events and markers, once each. They may trail the counts, so act on the counts first."""
        return self._events()


@dataclass
class _Arrivals:
    tallies: defaultdict[int, Tally] = field(default_factory=lambda: defaultdict(Tally))
    counts: dict[int, Counts] = field(default_factory=dict)
    times: list[float] = field(default_factory=list)


class StepReader:
    """One lab's steps. Any thread may call any method.

    `outage` is how many seconds past a step's end to wait when no feed at all has delivered it.
    """

    def __init__(self, lab: str, clock: Clock, outage: float) -> None:
        self.lab = lab
        self.clock = clock
        self.missed = 0  # how many of the steps last got, in a row, lacked a channel
        self._outage = outage
        self._steps: dict[int, _Arrivals] = {}
        self._silent: set[int] = set()
        self._changed = threading.Condition()
        self._closed = False

    def get(self, index: int) -> Step:
        """Block until the step is complete or its deadline has passed."""
        with self._changed:
            while not self._closed and (wait := self._deadline(index) - time.time()) > 0:
                self._changed.wait(wait)
            arrivals = self._steps.get(index, _Arrivals())
            if arrivals.counts:
                self._silent.update(feed for feed in FEEDS if feed not in arrivals.counts)
            alerts, logins = map(arrivals.counts.get, FEEDS)
            completed_at = arrivals.times[-1] if alerts and logins else None
            self.missed = 0 if completed_at else self.missed + 1
        return Step(
            index,
            (alerts.severe if alerts else None, alerts.warning if alerts else None, logins.logins if logins else None),
            completed_at is None or completed_at >= self.clock.end(index + 1),
            completed_at,
            lambda: self._events(arrivals),
        )

    def close(self) -> None:
        """A `get` that is waiting returns what it has."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _deadline(self, index: int) -> float:
        arrivals, end = self._steps.get(index, _Arrivals()), self.clock.end(index)
        if not arrivals.counts:
            later = [each.times[0] for step, each in self._steps.items() if step > index and each.times]
            if later and not any(arrivals.tallies[feed].complete for feed in FEEDS):
                # Later steps come through, so there is no outage: the sensors passed this one over.
                return min(max(min(later), end) + PATIENCE, end + self._outage)
            return end + self._outage
        absent = set(FEEDS) - arrivals.counts.keys()
        if not absent:
            return 0.0
        # Waiting in full for a feed that is known to be dead would hold the other one back at every step.
        patience = min(PATIENCE, self.clock.step_seconds / 4) if absent <= self._silent else PATIENCE
        if all(arrivals.tallies[feed].complete for feed in absent):
            patience = self._outage  # the sensors have all reported, so it is the job that is behind
        return max(arrivals.times[0], end) + patience

    def _events(self, arrivals: _Arrivals) -> tuple[Event, ...]:
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or all(arrivals.tallies[feed].complete for feed in arrivals.counts), PATIENCE
            )
            return tuple(event for feed in FEEDS for event in arrivals.tallies[feed].events)

    def _take_event(self, event: Event) -> Tally | None:
        """Keep an event, and return its feed's tally if that is now complete."""
        with self._changed:
            if not well_formed(event) or not (arrivals := self._arrivals(event)):
                return None
            tally = arrivals.tallies[event.feed]
            tally.add(event)
            if not tally.complete:
                return None
            self._changed.notify_all()
            return tally

    def _take_counts(self, counts: Counts) -> None:
        """Keep a feed's first counts for a step. A restarted job repeats itself."""
        with self._changed:
            arrivals = self._arrivals(counts)
            if arrivals and counts.feed in FEEDS and counts.feed not in arrivals.counts:
                arrivals.counts[counts.feed] = counts
                arrivals.times.append(time.time())
                self._silent.discard(counts.feed)
                self._changed.notify_all()

    def _arrivals(self, message: Event | Counts) -> _Arrivals | None:
        """Where a message belongs, unless it is another lab's, off this lab's clock, or far from the present."""
        if message.lab != self.lab or message.step_end_us != self.clock.end_us(message.step):
            return None
        if message.step not in self._steps:
            now = time.time()
            held = range(self.clock.at(now - HISTORY) - 1, self.clock.at(now + HISTORY) + 1)
            if message.step not in held:
                return None
            # Steps come in nearly in order, so the oldest is at the front.
            while self._steps and (oldest := next(iter(self._steps))) not in held:
                del self._steps[oldest]
            self._steps[message.step] = _Arrivals()
        return self._steps[message.step]
