"""Starting and stopping the bundled Kafka and Spark."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from command_lines import on_a_command_line
from played_lab import PlayedLab

from stoplab import StoplabError
from stoplab.common import engine
from stoplab.stream.kafka import cluster, probe, topics
from stoplab.stream.kafka.access import Access
from stoplab.stream.kafka.publisher import Publisher


def leftovers():
    ours = {"label": [cluster.CLUSTER_LABEL, f"{engine.OWNER_LABEL}={engine.owner()}"]}
    docker = engine.client()
    return docker.containers.list(all=True, filters=ours) + docker.networks.list(filters=ours)


@pytest.mark.docker
def test_a_start_that_is_interrupted_leaves_nothing(session_cluster, monkeypatch):
    def interrupt(*_, **__):
        assert len(leftovers()) == 4
        raise KeyboardInterrupt

    cluster.stop()
    volumes = engine.client().volumes.list()
    monkeypatch.setattr(cluster.topics, "prepare", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cluster.start()
    assert leftovers() == []
    assert set(engine.client().volumes.list()) <= set(volumes)
    assert cluster.running() is None
    assert not cluster.stop()


@pytest.mark.docker
def test_two_starts_at_once_share_a_cluster_although_its_first_port_is_taken(session_cluster, monkeypatch):
    before = cluster.running()
    cluster.stop()
    with socket.create_server(("127.0.0.1", 0)) as taken, ThreadPoolExecutor() as pool:
        ports = [cluster.free_port(), taken.getsockname()[1]]
        expected = f"127.0.0.1:{ports[0]}"
        monkeypatch.setattr(cluster, "free_port", ports.pop)
        first, second = pool.map(lambda _: cluster.start(), range(2))
    assert first == second == cluster.running()
    assert first.bootstrap == expected
    assert len(first.access.password) == 64 and first.access.password != (before and before.access.password)


@pytest.mark.docker
def test_another_owner_neither_sees_nor_stops_it(kafka, cli, monkeypatch):
    monkeypatch.setenv("STOPLAB_OWNER", f"not-{engine.owner()}")
    assert cluster.running() is None
    assert cli.json("cluster", "stop") == {"stopped": False}
    assert probe.answered(kafka.access, 10)


@pytest.mark.docker
def test_the_containers_are_confined(kafka):
    for name, container in cluster.containers().items():
        host = container.attrs["HostConfig"]
        assert host["Memory"] > 0 and host["PidsLimit"] > 0 and (host["NanoCpus"] or host["CpuQuota"]) > 0
        assert (host["Privileged"], host["CapDrop"], container.attrs["Mounts"]) == (False, ["ALL"], [])
        assert "max-size" in host["LogConfig"]["Config"]
        assert container.exec_run("id -u").output.strip() != b"0"
        published = [binding["HostIp"] for bindings in container.ports.values() for binding in bindings or ()]
        assert published == (["127.0.0.1"] if name == "kafka" else [])


@pytest.mark.docker
def test_the_broker_asks_for_its_password_on_every_port_that_others_can_reach(kafka, cli):
    broker = cluster.containers()["kafka"]
    inside = f"{broker.attrs['NetworkSettings']['Networks'][kafka.network]['IPAddress']}:9092"
    for address in (kafka.bootstrap, inside):
        with pytest.raises(StoplabError, match="Cannot use Kafka"):
            topics.prepare(Access(address), seconds=1)
        with pytest.raises(StoplabError, match="username or password"):
            topics.prepare(replace(kafka.access, bootstrap=address, password="0" * 64), seconds=2)
    tables = broker.exec_run("cat /proc/net/tcp /proc/net/tcp6").output.decode().splitlines()
    listening = [line.split()[1].split(":") for line in tables if line.split()[3] == "0A"]
    assert {int(port, 16) for address, port in listening if not address.endswith("7F")} == {9092, 9094}
    assert not any(kafka.access.password.encode() in each.logs() for each in cluster.containers().values())
    assert not on_a_command_line(kafka.access.password)
    assert kafka.access.password not in repr(kafka) + str(cli.json("cluster", "start"))


@pytest.mark.docker
def test_only_the_broker_can_reach_spark_and_spark_has_no_way_out(kafka):
    spark = cluster.containers()["spark"]
    [link] = spark.attrs["NetworkSettings"]["Networks"].values()
    network = engine.client().networks.get(link["NetworkID"])
    assert set(network.attrs["Containers"]) == {each.id for each in cluster.containers().values()}
    bridge = f"br-{network.id[:12]}"
    assert Path("/sys/class/net", bridge).exists() and bridge not in Path("/proc/net/route").read_text()
    assert network.attrs["Internal"]


def test_a_publisher_never_waits_for_the_broker():
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        Publisher(Access(f"127.0.0.1:{mute.getsockname()[1]}")) as publisher,
    ):
        lab, began = PlayedLab(), time.time()
        for step in range(50):
            publisher.publish(lab.events(step))
        assert time.time() - began < 2  # the time that one attempt to connect takes


@pytest.mark.parametrize("address", ["localhost", "http://localhost:9092", "localhost:99999", "localhost:9092,", ""])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(StoplabError, match="Write HOST:PORT"):
        cluster.check(Access(address))


def test_an_address_with_no_broker_is_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert "Check that the broker runs" in cli.refusal("cluster", "check", f"127.0.0.1:{mute.getsockname()[1]}")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("check", "HOST:PORT"),
        ("stop localhost:9092", "takes no address"),
        ("submit localhost:9092", "--master"),
        ("submit localhost:9092 --master local --checkpoints c --spark-submit /absent", "--spark-submit"),
        ("submit localhost:9092 --master local --checkpoints c --spark-submit false", "did not give Spark's version"),
    ],
)
def test_an_incomplete_command_is_refused(cli, arguments, advice):
    assert advice in cli.refusal("cluster", *arguments.split())
