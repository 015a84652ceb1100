"""The pipeline through Kafka and Spark, from the reader's end."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from google.protobuf.message import DecodeError
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError
from kafka.partitioner import murmur2

from stoplab.common.errors import StoplabError
from stoplab.protos.events_pb2 import Counts, Event
from stoplab.stream.contract import COUNTS_TOPIC, EVENTS_TOPIC, LEAD, OUTAGE
from stoplab.stream.kafka.access import Access
from stoplab.stream.kafka.publisher import CLIENT
from stoplab.stream.kafka.topics import reaching
from stoplab.stream.steps import Clock, StepReader

log = logging.getLogger(__name__)


class KafkaReader(StepReader):
    """Steps that end after it was made. The counts are Spark's, and the raw events are read beside them."""

    def __init__(self, access: Access, lab: str, clock: Clock, outage: float = OUTAGE) -> None:
        super().__init__(lab, clock, outage)
        self._since_ms = round((time.time() - LEAD) * 1000)
        try:
            with reaching(access):
                self._follow(access, COUNTS_TOPIC, lambda value: self._take_counts(Counts.FromString(value)))
                # Raw events come in a few large fetches, which leave the processor to the counts.
                self._follow(
                    access,
                    EVENTS_TOPIC,
                    lambda value: self._take_event(Event.FromString(value)),
                    fetch_min_bytes=2**19,
                    fetch_max_wait_ms=100,
                )
        except BaseException:
            self.close()
            raise

    def _follow(self, access: Access, topic: str, take: Callable[[bytes], object], **fetching: int) -> None:
        consumer = KafkaConsumer(
            **access.for_python(),
            bootstrap_timeout_ms=OUTAGE * 1000 // 3,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            check_crcs=False,  # the broker has checked them, and here it would be done in Python
            **CLIENT,
            **fetching,
        )
        try:
            self._seek(consumer, topic)
        except BaseException:
            consumer.close()
            raise
        threading.Thread(target=self._consume, args=(consumer, take), name=topic, daemon=True).start()

    def _seek(self, consumer: KafkaConsumer, topic: str) -> None:
        """Go to the recent past of the one partition to which Kafka's producers send this lab's key."""
        partitions = consumer.partitions_for_topic(topic)
        if not partitions:
            raise StoplabError(f"Kafka has no topic {topic}. Start the job with `stoplab cluster submit`.")
        ours = TopicPartition(topic, (murmur2(self.lab.encode()) & 0x7FFFFFFF) % len(partitions))
        consumer.assign([ours])
        end = consumer.end_offsets([ours])[ours]
        recent = consumer.offsets_for_times({ours: self._since_ms})[ours]
        consumer.seek(ours, recent.offset if recent else end)

    def _consume(self, consumer: KafkaConsumer, take: Callable[[bytes], object]) -> None:
        key = self.lab.encode()
        while not self._closed:
            try:
                batches = consumer.poll(timeout_ms=500)
            except KafkaError as error:
                log.warning("Kafka: %s", error)
                time.sleep(0.2)
                continue
            for records in batches.values():
                for record in records:
                    if record.key == key and record.value:
                        with suppress(DecodeError):
                            take(record.value)
        consumer.close()
