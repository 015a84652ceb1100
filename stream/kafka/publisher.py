"""How a sensor's events get to Kafka."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, Self

from kafka import KafkaProducer
from kafka.errors import KafkaError

from stoplab.protos.events_pb2 import Event
from stoplab.stream.contract import EVENTS_TOPIC, LEAD, OUTAGE
from stoplab.stream.kafka.access import Access

BACKLOG = 100_000  # events; past it the oldest go, and their steps show as missing
CLIENT: dict[str, Any] = {"reconnect_backoff_max_ms": 500, "metrics_enabled": False, "allow_auto_create_topics": False}

log = logging.getLogger(__name__)


class Publisher:
    """Sends from a thread of its own, so that a slow or absent broker never holds a sensor up."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._backlog: deque[Event] = deque(maxlen=BACKLOG)
        self._held: defaultdict[int, list[Event]] = defaultdict(list)  # by their step's end
        self._wake = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._thread.start()

    def publish(self, events: Iterable[Event]) -> None:
        self._backlog.extend(events)
        self._wake.set()

    def close(self) -> None:
        """Send what is waiting, if the broker takes it within a few seconds."""
        self._closed = True
        self._wake.set()
        self._thread.join(5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        producer = None
        while True:
            closing = self._closed
            try:
                producer = producer or self._connect()
                self._send_due(producer)
            except KafkaError as error:
                log.warning("Kafka at %s: %s", self._access.bootstrap, error)
                time.sleep(0.2)
            if closing:
                break
            self._wake.wait(0.2 if self._backlog or self._held or not producer else None)
            self._wake.clear()
        if producer:
            producer.close()  # with a timeout it would raise, and stay open, while the broker is away

    def _connect(self) -> KafkaProducer:
        # The job drops repeats, so retries need no idempotence.
        return KafkaProducer(
            **self._access.for_python(),
            enable_idempotence=False,
            acks=1,
            batch_size=2**18,
            bootstrap_timeout_ms=2000,
            max_block_ms=2000,
            request_timeout_ms=OUTAGE * 1000 // 3,
            delivery_timeout_ms=OUTAGE * 1000,
            **CLIENT,
        )

    def _send_due(self, producer: KafkaProducer) -> None:
        """The job takes an event only near its step's end, so those early in a long step wait here."""
        producer.partitions_for(EVENTS_TOPIC)  # fails, if the broker is away, before any event has left the backlog
        for _ in range(len(self._backlog)):
            event = self._backlog.popleft()
            self._held[event.step_end_us].append(event)
        horizon_us = (time.time() + LEAD) * 1e6
        for end_us in [end_us for end_us in self._held if end_us <= horizon_us]:
            for event in self._held.pop(end_us):
                producer.send(EVENTS_TOPIC, event.SerializeToString(), event.lab.encode())
