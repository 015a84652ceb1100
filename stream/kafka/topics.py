"""The two topics, on our broker or on a user's own."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import (
    Cancelled,
    InvalidReceiveError,
    KafkaError,
    KafkaTimeoutError,
    RequestTimedOutError,
    TopicAlreadyExistsError,
)

from stoplab.common.errors import StoplabError
from stoplab.stream.contract import COUNTS_TOPIC, EVENTS_TOPIC
from stoplab.stream.kafka.access import Access
from stoplab.stream.kafka.publisher import CLIENT

# The job judges each event's stamp by the broker's clock, so that no sensor's can mislead it.
STAMPING = ("message.timestamp.type", "LogAppendTime")
UNSPECIFIC = (Cancelled, KafkaTimeoutError, RequestTimedOutError)
RETENTION = {"retention.ms": 600_000, "segment.ms": 120_000, "retention.bytes": 2**28, "segment.bytes": 2**25}


@dataclass(frozen=True)
class Topics:
    brokers: tuple[str, ...]  # HOST:PORT, as each broker advertises itself
    partitions: int  # of the events topic


class _Complaints(logging.Handler):
    """kafka-python logs why a connection failed, and then raises only that time ran out."""

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[KafkaError] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.errors += [each for each in record.args or () if isinstance(each, KafkaError)]

    def cause(self, raised: KafkaError) -> str:
        if not isinstance(raised, KafkaTimeoutError):
            return str(raised)
        if any(isinstance(error, InvalidReceiveError) for error in self.errors):
            return "its answer is not Kafka's plain text, which points to a wrong security.protocol"
        told = [str(error) for error in self.errors if not isinstance(error, UNSPECIFIC)]
        # What a broker says as it hangs up is often lost.
        hung_up = "it hung up, as it does on a wrong username or password and on a wrong security.protocol"
        causes = (each for each in told if not each.endswith(("socket disconnected", "Node not connected")))
        return next(causes, hung_up if told else str(raised))


@contextmanager
def reaching(access: Access) -> Iterator[None]:
    """Refuse what is no address, and explain Kafka's errors."""
    for address in access.bootstrap.split(","):
        match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", address)
        if not match or not 0 < int(match[1]) < 2**16:
            raise StoplabError(f"'{address}' is not a Kafka broker's address. Write HOST:PORT, such as kafka1:9092.")
    logging.getLogger("kafka").addHandler(complaints := _Complaints())
    try:
        yield
    except KafkaError as error:
        cause = complaints.cause(error)
        raise StoplabError(
            f"Cannot use Kafka at {access.bootstrap} over {access.protocol}: {cause}. Check that the broker runs and "
            "advertises an address that this machine can reach, and that --kafka-config has its TLS and SASL settings."
        ) from error
    finally:
        logging.getLogger("kafka").removeHandler(complaints)


def prepare(access: Access, partitions: int = 1, seconds: float = 5) -> Topics:
    """Make the topics if they are missing, waiting up to `seconds` for a broker."""
    settings = {name: str(value) for name, value in [*RETENTION.items(), STAMPING]}
    with (
        reaching(access),
        KafkaAdminClient(
            **access.for_python(),
            bootstrap_timeout_ms=round(seconds * 1000),
            request_timeout_ms=round(seconds * 1000),
            reconnect_backoff_max_ms=CLIENT["reconnect_backoff_max_ms"],
        ) as admin,
    ):
        for topic in {EVENTS_TOPIC, COUNTS_TOPIC}.difference(admin.list_topics()):
            with suppress(TopicAlreadyExistsError):
                admin.create_topics(
                    {topic: {"num_partitions": partitions, "configs": settings}}, wait_for_metadata=True
                )
        name, wanted = STAMPING
        found = admin.describe_configs([ConfigResource("topic", EVENTS_TOPIC, [name])], config_filter="all")
        if found["topic"][EVENTS_TOPIC][name]["value"] != wanted:
            raise StoplabError(f"The topic {EVENTS_TOPIC} needs {name}={wanted}. Set that, or delete the topic.")
        return Topics(
            tuple(f"{broker['host']}:{broker['port']}" for broker in admin.describe_cluster()["brokers"]),
            len(admin.describe_topics([EVENTS_TOPIC])[0]["partitions"]),
        )
