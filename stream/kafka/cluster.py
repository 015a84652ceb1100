"""Kafka and Spark on this machine's Docker engine: one pair for each owner, shared by all that owner's labs."""

import hashlib
import os
import secrets
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from ipaddress import IPv4Interface

from docker.errors import NotFound
from docker.models.containers import Container

from stoplab.common import engine
from stoplab.common.errors import StoplabError
from stoplab.stream.kafka import images, probe, topics
from stoplab.stream.kafka.access import Access

CLUSTER_LABEL = "stoplab.cluster"
SERVICE_LABEL = "com.docker.compose.service"
PASSWORD_VARIABLE = "STOPLAB_KAFKA_PASSWORD"
START_SECONDS = 120
PORT_TRIES = 3


@dataclass(frozen=True)
class Cluster:
    network: str  # the Docker network on which `inside` answers
    addresses: str  # FIRST-LAST, of that network's containers
    access: Access  # from this machine
    inside: str = "kafka:9092"

    @property
    def bootstrap(self) -> str:
        return self.access.bootstrap


def start(say: engine.Say = engine.quiet) -> Cluster:
    """Start what is not running, and return once a probe has come back through Spark."""
    with starting(say) as cluster:
        return cluster


@contextmanager
def starting(say: engine.Say = engine.quiet) -> Iterator[Cluster]:
    """As `start`, with a block that runs while the JVMs boot."""
    with engine.lock("cluster"):
        new = containers().keys() != {"kafka", "spark"}
        try:
            with engine.explained("start Kafka and Spark"):
                if new:
                    _create(images.build(say), say)
                else:
                    for container in containers().values():
                        container.start()
                if not (cluster := running()):
                    raise _silent()
            yield cluster
            if not _answers(cluster.access):
                raise _silent()
        except BaseException:
            if new:
                with engine.explained("remove Kafka and Spark"):
                    _remove()
            raise


def stop() -> bool:
    """Remove the owner's cluster, however far it had started. Returns whether there was one."""
    with engine.lock("cluster"), engine.explained("remove Kafka and Spark"):
        return _remove()


def running() -> Cluster | None:
    broker = containers().get("kafka")
    if not broker or broker.status != "running":
        return None
    [[published]] = broker.attrs["HostConfig"]["PortBindings"].values()
    [(name, link)] = [each for each in broker.attrs["NetworkSettings"]["Networks"].items() if "_default" in each[0]]
    # The first address is this machine's own.
    network = IPv4Interface((link["IPAddress"], link["IPPrefixLen"])).network
    variables = dict(variable.split("=", 1) for variable in broker.attrs["Config"]["Env"])
    if PASSWORD_VARIABLE not in variables:
        raise StoplabError("The Kafka that is running asks for no password. Remove it with 'stoplab down --all'.")
    access = Access.bundled(f"127.0.0.1:{published['HostPort']}", variables[PASSWORD_VARIABLE])
    return Cluster(name, f"{network[2]}-{network[-2]}", access)


def check(access: Access, seconds: float = 10) -> tuple[str, ...]:
    """Prove that a user's own cluster counts events. Returns the addresses that its brokers advertise."""
    brokers = topics.prepare(access).brokers
    if not probe.answered(access, seconds):
        raise StoplabError(
            f"Kafka answers at {access.bootstrap}, but no Spark job counted a probe within {seconds:g} s. Start the "
            "job with `stoplab cluster submit`. If it runs, check that this machine's clock agrees with the broker's."
        )
    return brokers


def containers() -> dict[str, Container]:
    """The owner's ``kafka`` and ``spark``, as far as they exist."""
    with engine.explained("list containers"):
        found = engine.client().containers.list(all=True, filters=_ours(), ignore_removed=True)
    return {container.labels[SERVICE_LABEL]: container for container in found}


def _ours() -> dict[str, str | list[str] | bool]:
    return {"label": [CLUSTER_LABEL, f"{engine.OWNER_LABEL}={engine.owner()}"]}


def _create(image: str, say: engine.Say) -> None:
    say("Starting Kafka and Spark")
    project = f"stoplab-{hashlib.sha256(engine.owner().encode()).hexdigest()[:8]}"
    command = [*compose(), "--project-name", project, "--file", str(images.FOLDER / "docker-compose.yml"), "up", "-d"]
    variables = {
        "STOPLAB_OWNER": engine.owner(),
        "STOPLAB_STREAM_IMAGE": image,
        "STOPLAB_STREAM_CPUS": str(min(2, engine.client().info()["NCPU"])),
        PASSWORD_VARIABLE: secrets.token_hex(32),
    }
    # The broker must advertise its port, so we choose it, and somebody may take it before Docker does.
    for _ in range(PORT_TRIES):
        _remove()
        variables["STOPLAB_KAFKA_PORT"] = str(free_port())
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        if done.returncode == 0:
            return
    raise StoplabError(f"Compose could not start Kafka and Spark:\n{done.stderr.strip()}")


def compose() -> list[str]:
    """The command that runs Docker Compose, v2 if it is there."""
    if shutil.which("docker") and subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0:
        return ["docker", "compose"]
    if shutil.which("docker-compose"):
        return ["docker-compose"]
    raise StoplabError("Kafka and Spark need Docker Compose. Install docker-compose, or use --pipeline embedded.")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _answers(access: Access) -> bool:
    with suppress(StoplabError):  # the containers' logs say more
        topics.prepare(access, seconds=START_SECONDS)
        return probe.answered(access, START_SECONDS)
    return False


def _silent() -> StoplabError:
    logs = "".join(f"\n{name}:\n{each.logs(tail=10).decode(errors='replace')}" for name, each in containers().items())
    return StoplabError(
        "No probe came back through Kafka and Spark. They need 1.5 GB of Docker's memory. "
        f"Run `stoplab cluster stop` and try again, or use --pipeline embedded. Their logs end:{logs}"
    )


def _remove() -> bool:
    found = containers()
    for container in found.values():
        with suppress(NotFound):
            container.remove(force=True, v=True)
    networks = engine.client().networks.list(filters=_ours(), greedy=True)
    for network in networks:
        for guest in network.attrs["Containers"]:
            with suppress(NotFound):
                network.disconnect(guest, force=True)
        network.remove()
    return bool(found or networks)
