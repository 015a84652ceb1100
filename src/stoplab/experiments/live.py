"""Episodes on a running lab.

The lab runs freely in real time. Row t of an episode is the t-th step after the reset, and decision t follows it.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.fit import check_fit
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Ips, UpperBound
from stoplab.defender.problem.runner import Defender
from stoplab.defender.sources import Row
from stoplab.emulation import containers
from stoplab.emulation.attackers import Attacker, load_attacker
from stoplab.emulation.campaign import Campaign
from stoplab.emulation.health import lab_status
from stoplab.emulation.running import RunningLab
from stoplab.emulation.stops import stop_sequence
from stoplab.stream.recorder import Recorder, describe_events
from stoplab.stream.steps import CHANNELS, Step, StepReader
from stoplab.traces.events import event_line
from stoplab.traces.trace import MISSING

MAX_MISSING_SECONDS = 60  # for which a channel may be missing before the run is given up
ASK_ENGINE_SECONDS = 3  # after which the engine is asked whether a container has ended
IPS_STOPS = ("drop_priority_1", "drop_priority_2")  # the IPS baseline drops what raises a severe alert

Progress = Callable[[int, int], None]  # is told how much is done, and the total


@dataclass(frozen=True)
class AppliedStop:
    """A stop that is in force."""

    action: str
    row: int  # to which it is credited
    milliseconds: float  # from the end of the step that called for it


class LiveEpisode(AbstractContextManager["LiveEpisode"]):
    """Resets the lab, and lets the attacker begin in row `start`, or when `intrude` is called if that is None."""

    def __init__(
        self,
        running: RunningLab,
        steps: StepReader,
        attacker: Attacker,
        actions: Sequence[str],
        start: int | None,
        seed: int,
        recorder: Recorder | None = None,
    ) -> None:
        self.rows = self.late_rows = 0
        self.start: int | None = None
        self.stops: list[AppliedStop] = []
        self.number = recorder.next_episode() if recorder else 0
        self._running, self._steps, self._recorder = running, steps, recorder
        self._attacker, self._actions, self._seed = attacker, actions, seed
        self._campaign: Campaign | None = None
        self._unwritten: tuple[Step, int] | None = None  # and the stops taken before it
        self._told = 0
        running.reset()
        self._first = running.clock.now() + 1
        if start is not None:
            self.intrude(start)

    def intrude(self, row: int) -> None:
        """Let the attacker begin in a row, or at once if that row's step is under way or past."""
        self.start = max(row, self._running.clock.now() - self._first)
        first_step = self._first + self.start
        self._campaign = self._running.attack(self._attacker, first_step=first_step, seed=self._seed, repeats=True)

    def observe(self) -> Row:
        """Wait for the next row."""
        self._write()
        step = self._steps.get(self._first + self.rows)
        self._unwritten = (step, len(self.stops))
        self.rows += 1
        self.late_rows += step.late
        self._check_channels(step)
        counts = np.array([MISSING if count is None else count for count in step.counts])
        return Row(counts, self.start is not None and self.rows > self.start)

    def stop(self) -> AppliedStop:
        """Put the next stop in force. It is credited to the last row if that happens before the next step ends."""
        action, clock = self._actions[len(self.stops)], self._running.clock
        self._running.apply(action)
        now, row = time.time(), self.rows - 1
        in_force = clock.at(now) - self._first
        milliseconds = 1000 * (now - clock.end(self._first + row))
        # After a late stop the defender catches up on old rows, but a stop cannot count before the one that it follows.
        credited = max([row if in_force <= row + 1 else in_force, *(stop.row for stop in self.stops)])
        self.stops.append(AppliedStop(action, credited, milliseconds))
        return self.stops[-1]

    @property
    def compromised(self) -> tuple[str, ...]:
        outcomes = self._campaign.outcomes() if self._campaign else []
        return outcomes[-1].compromised if outcomes else ()

    def close(self) -> None:
        """Write the last row and halt the attacker. The stops stay in force."""
        try:
            self._write()
        finally:
            if self._campaign:
                self._campaign.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_channels(self, step: Step) -> None:
        name, missed = self._running.name, self._steps.missed
        seconds = missed * self._running.clock.step_seconds
        if seconds < ASK_ENGINE_SECONDS:
            return
        if (seconds > MAX_MISSING_SECONDS and missed > 3) or not all(each.running for each in containers.find(name)):
            missing = " and ".join(name for name, count in zip(CHANNELS, step.counts, strict=True) if count is None)
            if problems := lab_status(name)["problems"]:
                cause = f"{', '.join(problems[:3])}. Start it afresh after 'stoplab down --name {name}'"
            else:
                cause = "all of it runs, so the machine is overloaded. Start the lab with a longer --step"
            raise StoplabError(f"The lab '{name}' has stopped delivering {missing}: {cause}.")

    def _write(self) -> None:
        """A row is written after its decision, which must not wait for the disk or for the raw events."""
        if not self._unwritten:
            return
        (step, stops_before), self._unwritten = self._unwritten, None
        outcomes = self._campaign.outcomes() if self._campaign else []
        if not self._recorder:
            return
        row = step.index - self._first
        lines = [event_line(self.number, row, **event) for event in describe_events(step.events)]
        for outcome in (each for each in outcomes[self._told :] if each.step <= step.index):
            self._told += 1
            more = {"hosts": outcome.hosts, "succeeded": outcome.succeeded, "compromised": outcome.compromised}
            lines.append(event_line(self.number, row, "attack", 1, outcome.action, outcome.source, **more))
        for stop in self.stops[stops_before:]:
            lines.append(event_line(self.number, row, "stop", 1, stop.action, milliseconds=round(stop.milliseconds, 1)))
        intrusion = self.start is not None and row >= self.start
        began = datetime.fromtimestamp(self._running.clock.end(step.index - 1), UTC)
        action = self._campaign.action_in(step.index) if self._campaign else ""
        self._recorder.write([self.number, row, intrusion, *step.counts, began, stops_before, action, step.late], lines)


class LiveDefender:
    """A policy in a lab. It gets the counts, and only the upper bound is told the true state."""

    def __init__(self, policy: Policy, running: RunningLab, force: bool = False) -> None:
        check_fit(policy.model, running.provenance, force)
        self._columns = policy.model.columns_in(CHANNELS)
        self._running, self._rule = running, policy.rule
        self.defender = Defender(policy)
        self.defender.filter.update([0] * len(self._columns), 0)  # loads the compiled filter before a row waits for it

    def begin(self, seed: int) -> None:
        """Call it once the lab has been reset."""
        self.defender.reset(seed)
        if isinstance(self._rule, Ips):
            for stop in IPS_STOPS:
                self._running.apply(stop)

    def decide(self, row: Row) -> bool:
        return self.defender.observe(
            row.counts[self._columns],
            intrusion=row.intrusion if isinstance(self._rule, UpperBound) else None,
            dropped=self._running.dropped_packets() if isinstance(self._rule, Ips) else None,
        )


class LiveSource:
    """A running lab as a source of rows for a Gymnasium environment.

    The intrusion starts with the chance `intrusion_probability` a step. `stops` is their number, or what they do.
    """

    channels = CHANNELS

    def __init__(
        self,
        running: RunningLab,
        attacker: str | Path | Attacker,
        stops: int | Sequence[str] = 3,
        intrusion_probability: float = 0.01,
        patience: int = 200,
    ) -> None:
        self._running, self._attacker, self.conditions = running, load_attacker(attacker), running.provenance
        count, chosen = (stops, None) if isinstance(stops, int) else (len(stops), stops)
        self._actions = stop_sequence(running.lab, count, chosen)
        self._probability, self._patience = intrusion_probability, patience
        self._random = np.random.default_rng()
        self._held = ExitStack()
        self._held.enter_context(running.exclusively())
        self._steps = self._held.enter_context(running.steps())
        self._episode: LiveEpisode | None = None

    @property
    def episode(self) -> LiveEpisode:
        if not self._episode:
            raise StoplabError("No episode has begun. Call reset() on the environment first.")
        return self._episode

    def begin(self, seed: int | None) -> None:
        if self._episode:
            self._episode.close()
        if seed is not None:
            self._random = np.random.default_rng(seed)
        start, seed = int(self._random.geometric(self._probability)), int(self._random.integers(2**63))
        self._episode = LiveEpisode(self._running, self._steps, self._attacker, self._actions, start, seed)

    def observe(self) -> Row | None:
        episode = self.episode
        return episode.observe() if episode.rows < (episode.start or 0) + self._patience else None

    def stop(self) -> None:
        if len(self.episode.stops) == len(self._actions):
            raise StoplabError(f"This source has only {len(self._actions)} stops. Give it the model's as `stops`.")
        self.episode.stop()

    def close(self) -> None:
        with self._held:
            if self._episode:
                self._episode.close()
