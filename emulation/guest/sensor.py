"""One sensor's part of a feed: its events, and the marker that closes each step."""

import time

from stoplab.protos.agent_pb2 import Setup
from stoplab.protos.events_pb2 import ALERTS, Alert, Event, Feed, Login, Marker
from stoplab.stream.steps import Clock

ALERT_SENSORS = 2  # the gateway, and the clients, who vouch that they kept up


class Sensor:
    def __init__(self, setup: Setup, feed: Feed.ValueType) -> None:
        self._setup = setup
        self._feed = feed
        self._clock = Clock(setup.origin_us, setup.step_us)
        self._events: list[Event] = []

    def add(self, record: Alert | Login) -> None:
        self._events.append(Event(alert=record) if isinstance(record, Alert) else Event(login=record))

    def close(self, step: int, whole: bool = True) -> list[Event]:
        """The step's events. A sensor that missed some, or is a step behind, leaves out the marker.

        The step then goes missing. Counted, it would look calm, when the machine was only too busy to be anything else.
        """
        events, self._events = self._events, []
        if whole and time.time() < self._clock.end(step + 1):
            sensors = ALERT_SENSORS if self._feed == ALERTS else self._setup.login_sensors
            events.append(Event(marker=Marker(events=len(events), sensors=sensors)))
        for sequence, event in enumerate(events):
            event.lab, event.sensor, event.feed = self._setup.lab, self._setup.node, self._feed
            event.step, event.step_end_us, event.sequence = step, self._clock.end_us(step), sequence
        return events
