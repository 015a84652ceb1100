"""When a feed's step is complete. The Spark job states the same rules in Spark's terms."""

from stoplab.protos.events_pb2 import ALERTS, LOGINS, Event


def well_formed(event: Event) -> bool:
    if event.HasField("marker"):
        return event.feed in (ALERTS, LOGINS) and event.marker.sensors > 0
    return (event.feed, event.WhichOneof("body")) in ((ALERTS, "alert"), (LOGINS, "login"))


class Tally:
    """One feed's events in one step, in any order and with any repeats."""

    def __init__(self) -> None:
        self._events: dict[tuple[str, int], Event] = {}
        self._sensors = 0
        self._markers = 0
        self._awaited = 0  # events that the markers announce, less those that are in

    def add(self, event: Event) -> None:
        key = (event.sensor, event.sequence)
        if self.complete or key in self._events:
            return
        self._events[key] = event
        if event.HasField("marker"):
            self._sensors = max(self._sensors, event.marker.sensors)
            self._markers += 1
            self._awaited += event.marker.events
        else:
            self._awaited -= 1

    @property
    def complete(self) -> bool:
        return self._markers == self._sensors > 0 and self._awaited == 0

    @property
    def events(self) -> list[Event]:
        """By sensor and sequence, so that the order of arrival leaves no mark."""
        return [self._events[key] for key in sorted(self._events)]
