"""Whether events really come back through Spark."""

import time
import uuid

from stoplab.protos.events_pb2 import Event, Marker
from stoplab.stream.brokered import KafkaReader
from stoplab.stream.publisher import Publisher
from stoplab.stream.steps import FEEDS, Clock


def answered(bootstrap: str, seconds: float) -> bool:
    """Play a lab with one sensor, a step a second, until one of its steps has counts."""
    lab = f"probe-{uuid.uuid4().hex}"
    clock = Clock(time.time_ns() // 1000 - 10**6, 10**6)
    with Publisher(bootstrap) as publisher, KafkaReader(bootstrap, lab, clock, outage=1) as reader:
        for step in range(round(seconds)):
            publisher.publish(
                Event(lab=lab, feed=feed, step=step, step_end_us=clock.end_us(step), marker=Marker(sensors=1))
                for feed in FEEDS
            )
            if reader.get(step).completed_at:
                return True
    return False
