"""Sensors' events without a lab: seeded, and published at the pace of a real clock."""

import random
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field

from kafka import KafkaProducer

from stoplab.protos.events_pb2 import ALERTS, LOGINS, Alert, Login
from stoplab.stream.contract import EVENTS_TOPIC
from stoplab.stream.kafka.probe import sensor_step
from stoplab.stream.kafka.publisher import Publisher
from stoplab.stream.kafka.reader import KafkaReader
from stoplab.stream.steps import Clock


def clock_from(seconds_from_now=0.0, step_seconds=0.25):
    return Clock(round((time.time() + seconds_from_now) * 1e6), round(step_seconds * 1e6))


@dataclass(frozen=True)
class PlayedLab:
    clock: Clock = field(default_factory=clock_from)
    hosts: int = 3
    name: str = field(default_factory=lambda: f"played-{uuid.uuid4().hex}")
    seed: int = 0

    def counts(self, step):
        """What the step's observation must be."""
        draw = random.Random(f"{self.seed}/{step}")
        return draw.randrange(14), draw.randrange(30), draw.randrange(16)

    def events(self, step):
        severe, warning, logins = self.counts(step)
        alerts = [Alert(priority=1 + n % 2, signature="scan") for n in range(severe)]
        alerts += [Alert(priority=(0, 3, 4)[n % 3]) for n in range(warning)]
        attempts = [Login(attempts=size, user="ann") for size in [2] * (logins // 2) + [1] * (logins % 2)]
        events = sensor_step(self.name, self.clock, step, ALERTS, "gateway", 1, alerts)
        for host in range(self.hosts):
            seen = attempts[host :: self.hosts]
            events += sensor_step(self.name, self.clock, step, LOGINS, f"host{host}", self.hosts, seen)
        return events

    @contextmanager
    def playing(self, publish, keep=lambda event: True):
        """Publish each step as it ends."""
        done = threading.Event()

        def play():
            step = 0
            while not done.wait(self.clock.end(step) - time.time()):
                publish(filter(keep, self.events(step)))
                step += 1

        thread = threading.Thread(target=play)
        thread.start()
        try:
            yield self
        finally:
            done.set()
            thread.join()


def spoilt(events):
    """For each of one step's events, messages that look like it and must not count."""
    changes = [
        {"lab": "another"},
        {"feed": 0},
        {"feed": 77},
        {"step_end_us": 2**63 - 1},
        {"step_end_us": -(2**63)},
        {"step": 2**63 - 1},
        {"step": -5},
    ]
    for event in events:
        off_clock = {"step_end_us": event.step_end_us + 1}
        wrong_feed = [] if event.HasField("marker") else [{"feed": ALERTS + LOGINS - event.feed, "sequence": 2**32 - 1}]
        for change in [*changes, off_clock, *wrong_feed]:
            copy = type(event).FromString(event.SerializeToString())
            for name, value in change.items():
                setattr(copy, name, value)
            yield copy
        empty = type(event).FromString(event.SerializeToString())
        empty.ClearField("body")
        yield empty
        no_sensors = type(event).FromString(empty.SerializeToString())
        no_sensors.marker.events = 1
        yield no_sensors


@contextmanager
def watching(kafka, lab, **playing):
    """A reader of a lab that is playing."""
    with (
        KafkaReader(kafka.access, lab.name, lab.clock) as reader,
        Publisher(kafka.access) as publisher,
        lab.playing(publisher.publish, **playing),
    ):
        yield reader


def send(kafka, lab, values):
    """Straight to the broker, with none of the publisher's care."""
    producer = KafkaProducer(**kafka.access.for_python())
    for value in values:
        producer.send(EVENTS_TOPIC, value, lab.encode())
    producer.close()


def assert_counted(reader, lab, steps):
    assert [reader.get(step).counts for step in steps] == [lab.counts(step) for step in steps]
