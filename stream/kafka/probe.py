"""Whether events really come back through Spark."""

import time
import uuid
from collections.abc import Sequence

from stoplab.protos.events_pb2 import ALERTS, LOGINS, Alert, Event, Feed, Login, Marker
from stoplab.stream.kafka.access import Access
from stoplab.stream.kafka.publisher import Publisher
from stoplab.stream.kafka.reader import KafkaReader
from stoplab.stream.steps import Clock


def sensor_step(
    lab: str, clock: Clock, step: int, feed: Feed.ValueType, sensor: str, sensors: int, seen: Sequence[Alert | Login]
) -> list[Event]:
    """All that one of a feed's `sensors` publishes in a step."""
    stamp = Event(lab=lab, sensor=sensor, feed=feed, step=step, step_end_us=clock.end_us(step))
    events = [Event(alert=body) if isinstance(body, Alert) else Event(login=body) for body in seen]
    events.append(Event(marker=Marker(events=len(seen), sensors=sensors)))
    for sequence, event in enumerate(events):
        event.MergeFrom(stamp)
        event.sequence = sequence
    return events


def answered(access: Access, seconds: float) -> bool:
    """Play a lab of one sensor, a step a second, until a step's counts come back."""
    lab = f"probe-{uuid.uuid4().hex}"
    clock = Clock(time.time_ns() // 1000 - 10**6, 10**6)
    with Publisher(access) as publisher, KafkaReader(access, lab, clock, outage=1) as reader:
        for step in range(round(seconds)):
            publisher.publish(sensor_step(lab, clock, step, ALERTS, "probe", 1, [Alert(priority=1)]))
            publisher.publish(sensor_step(lab, clock, step, LOGINS, "probe", 1, [Login(attempts=1)]))
            if reader.get(step).counts == (1, 0, 1):
                return True
    return False
