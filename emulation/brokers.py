"""The Kafka brokers to which a lab's hub relays."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stoplab.common import engine
from stoplab.common.errors import StoplabError
from stoplab.emulation.record import Broker, LaunchRecord
from stoplab.stream.kafka.access import Access

# `cluster` is imported where it is used, because kafka-python takes a while to import.


def own_brokers(access: Access) -> tuple[Broker, ...]:
    """Those of a user's own cluster. Their names are looked up here and now, so that the hub needs no resolver."""
    from stoplab.stream.kafka import cluster

    brokers = []
    for host, _, port in (each.rpartition(":") for each in cluster.check(access)):
        try:
            address = str(socket.getaddrinfo(host, None, socket.AF_INET)[0][4][0])
        except socket.gaierror as error:
            raise StoplabError(f"The broker {host} has no IPv4 address: {error.strerror}.") from None
        if address.startswith("127."):
            raise StoplabError(
                f"The broker at {access.bootstrap} advertises {host}, on loopback, which no container can reach. Give "
                "the address of a listener that advertises another, or leave out --cluster to use the local one."
            )
        brokers.append(Broker(host=host, port=int(port), address=address))
    return tuple(brokers)


def build_bundled_meanwhile(say: engine.Say) -> None:
    """Begin to build the image of Kafka and Spark. `joining` waits for it, or builds again to report an error."""
    from stoplab.stream.kafka import images

    def build() -> None:
        with suppress(StoplabError):
            images.build(say)

    threading.Thread(target=build, daemon=True).start()


def bundled_exists() -> bool:
    from stoplab.stream.kafka import cluster

    return bool(cluster.containers())


@contextmanager
def joining(record: LaunchRecord, say: engine.Say) -> Iterator[tuple[LaunchRecord, str]]:
    """The record with its brokers, and the Docker network for its hub. Bundled ones boot during the block."""
    if not record.on_cluster:
        yield record, "bridge"
        return
    from stoplab.stream.kafka import cluster

    with engine.lock("cluster-users"), cluster.starting(say) as bundled:
        host, _, port = bundled.inside.partition(":")
        broker = Broker(host=host, port=int(port), address=bundled.addresses)
        yield record.model_copy(update={"access": bundled.access, "brokers": (broker,)}), bundled.network
