"""One episode of a running lab, as far as it has been seen."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from stoplab.dashboard.events import EventLog, LabEvent
from stoplab.protos.events_pb2 import Event
from stoplab.stream.recorder import describe_events
from stoplab.stream.steps import CHANNELS, Clock, Step
from stoplab.traces.trace import MISSING, Trace

if TYPE_CHECKING:
    from stoplab.emulation.running import State


class Watched:
    channels = CHANNELS

    def __init__(self, number: int, provenance: dict[str, Any], key: tuple[str, int] = ("", 0)) -> None:
        self.number, self.key = number, key  # the lab's launch, and its resets so far
        self.events = EventLog()
        self.events.complete = True
        self._provenance = provenance
        self._rows: list[tuple[int, ...]] = []
        self._actions: list[str] = []
        self._stops: list[str] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, step: Step, events: Iterable[Event], clock: Clock, state: "State | None") -> None:
        row, intrusion, action = len(self), MISSING, ""
        for described in describe_events(events):
            self.events.add(msgspec.convert({"episode": self.number, "step": row} | described, LabEvent))
        if state:
            latest = state.latest
            intrusion = int(state.attacking or bool(latest.action))
            action = " ".join([latest.action, *latest.hosts[:3]])
            if latest.compromised != self.events.compromised(self.number, row):
                self.events.add(LabEvent(self.number, row, "attack", compromised=latest.compromised))
            for stop in (stop for stop in state.stops if stop not in self._stops):
                self._stops.append(stop)
                self.events.add(LabEvent(self.number, row, "stop", signature=stop))
        counts = (MISSING if count is None else count for count in step.counts)
        self._rows.append((intrusion, len(self._stops), step.late, clock.end_us(step.index - 1), *counts))
        self._actions.append(action)

    def trace(self) -> Trace:
        table = np.array(self._rows, np.int64).reshape(-1, 4 + len(CHANNELS))
        intrusion, stops_taken, late, began = table.T[:4]
        return Trace(
            episode=np.full(len(self), self.number),
            step=np.arange(len(self)),
            intrusion=intrusion,
            channels=CHANNELS,
            counts=table[:, 4:],
            time=began.astype("datetime64[us]"),
            stops_taken=stops_taken,
            attacker_action=np.array(self._actions, object),
            late=late.astype(bool),
            provenance=self._provenance,
        )
