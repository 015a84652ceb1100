"""Removing labs, by label alone."""

from stoplab.common import engine
from stoplab.emulation import containers


def down(name: str | None = "default") -> list[str]:
    """Remove a lab, however far it had started, or with None all the owner's labs. Returns their names.

    Kafka and Spark go with the last lab that uses them.
    """
    found = containers.find(name)
    containers.remove(found)
    if name is None or any(container.on_cluster for container in found):
        release_cluster()
    return sorted({container.lab for container in found})


def release_cluster() -> None:
    from stoplab.stream.kafka import cluster  # kafka-python takes a while to import

    with engine.lock("cluster-users"):
        if not any(container.on_cluster for container in containers.find()):
            cluster.stop()
