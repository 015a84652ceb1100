"""What leaves a hub by its default route, which here ends at a canary.

The hub's network is a bridge on which this machine has no address, and the canary has the gateway's. So nothing that
the hub sends can go further than the canary.
"""

import time
from dataclasses import replace

import pytest
from docker.types import IPAMConfig, IPAMPool

from stoplab.common import engine
from stoplab.emulation import containers
from stoplab.emulation.hub import HUB_ADDRESS, relay_address
from stoplab.emulation.images import lab_image
from stoplab.emulation.layout import AGENT_PORT, NODE_KEY, SECRET_KEY
from stoplab.emulation.record import Broker, LaunchRecord
from stoplab.emulation.topology import load_lab

pytestmark = pytest.mark.docker
# Addresses that are set aside for documentation. The canary owns all of these.
SUBNET, GATEWAY, BROKER, STRANGER = "198.51.100.0/24", "198.51.100.1", "203.0.113.1", "203.0.113.2"
OFF_THE_MACHINE = {"inhibit_ipv4": "true", "enable_ip_masquerade": "false"}
RECORD = LaunchRecord(
    **{"name": "hub", "launch": "hub", "secret": "secret", "image": "", "rules": "", "ids": "suricata"},
    **{"origin_us": 0, "step_us": 1, "seed": 0, "pipeline": "kafka", "cluster": f"{BROKER}:9092"},
    lab=load_lab("small"),
    brokers=[Broker(host="broker.test", port=9092, address=BROKER)],
)

CANARY = f"""
import socket, subprocess
subprocess.run("ip address add {GATEWAY}/24 dev eth0; ip route add local 10.79.0.0/16 dev lo", shell=True, check=True)
subprocess.run("ip route add local 203.0.113.0/30 dev lo", shell=True, check=True)
listeners = [socket.create_server(("", port)) for port in ({AGENT_PORT}, 9092, 9093)]
packets = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(0x800))
print("ready", flush=True)
while True:
    packet, (device, *_) = packets.recvfrom(2**16)
    # The bridge itself sends from 0.0.0.0. Of a TCP connection, only the first packet counts.
    if device == "eth0" and any(packet[12:16]) and (packet[9] != 6 or packet[33] & 0x12 == 0x02):
        print(f"{{socket.inet_ntoa(packet[16:20])}}:{{int.from_bytes(packet[22:24])}}", flush=True)
"""

CALLS = f"""
import grpc, sys
from stoplab.protos.agent_pb2 import Nothing
from stoplab.protos.agent_pb2_grpc import AgentStub
channel = grpc.insecure_channel(sys.argv[1] + ":{AGENT_PORT}", [("grpc.max_reconnect_backoff_ms", 100)])
metadata = [("{NODE_KEY}", "web"), ("{SECRET_KEY}", "secret")]
try:
    AgentStub(channel).GetStatus(Nothing(), metadata=metadata, timeout=20, wait_for_ready=True)
except grpc.RpcError as error:
    print(error.details())
"""


class Bench:
    def __init__(self, canary, hub, network):
        self.canary, self.hub, self.network = canary, hub, network
        self.agent = RECORD.agents["web"]

    def call_an_agent(self):
        """As a dashboard does. Returns why the call failed."""
        self.hub.reload()
        address = self.hub.attrs["NetworkSettings"]["Networks"][self.network]["IPAddress"]
        return self.canary.exec_run(["python3", "-c", CALLS, address]).output.decode()

    def connects(self, address, port):
        code = f"import socket; socket.create_connection(({address!r}, {port}), 0.5)"
        return self.hub.exec_run(["python3", "-c", code]).exit_code == 0

    def caught(self):
        time.sleep(0.2)
        return set(self.canary.logs().decode().split()) - {"ready"}


@pytest.fixture
def bench():
    docker, name = engine.client(), f"stoplab-canary-{engine.owner()}"
    network = docker.networks.create(
        name,
        ipam=IPAMConfig(pool_configs=[IPAMPool(SUBNET, gateway=GATEWAY)]),
        options={f"com.docker.network.bridge.{key}": value for key, value in OFF_THE_MACHINE.items()},
    )
    started = []
    try:
        options = {"network": name, "cap_add": ["NET_ADMIN"], "dns": ["127.0.0.1"], "detach": True}
        started.append(canary := docker.containers.run(lab_image(), ["python3", "-c", CANARY], **options))
        assert next(canary.logs(stream=True)) == b"ready\n"
        record = RECORD.model_copy(update={"image": lab_image()})
        spec = containers.hub_spec(record, name)
        # The engine would relay a published port by the machine's own routes, which do not lead here.
        spec = replace(spec, host_config=spec.host_config | {"port_bindings": None})
        started.append(hub := docker.containers.get(containers.create(record, spec)))
        hub.start()
        assert f"default via {GATEWAY}" in hub.exec_run("ip route").output.decode()
        yield Bench(canary, hub, name)
    finally:
        for container in started:
            container.remove(force=True)
        network.remove()


def test_no_call_leaves_before_the_cabling_after_it_or_after_a_restart(bench):
    assert "503" in bench.call_an_agent()
    cable = f"""ip link add link3 up type veth peer far && ip link set far up && ip address add {HUB_ADDRESS}/32 dev lo
        ip route add {bench.agent}/32 dev link3 src {HUB_ADDRESS}"""
    assert bench.hub.exec_run(["sh", "-ec", cable]).exit_code == 0
    assert bench.hub.exec_run("ip link delete link3").exit_code == 0  # as when `down` removes the agent first
    assert "503" in bench.call_an_agent()
    bench.hub.restart(timeout=0)
    assert "503" in bench.call_an_agent()
    assert bench.caught() == set()


def test_the_canary_catches_the_call_of_a_hub_without_its_guards(bench):
    bench.call_an_agent()
    assert bench.hub.exec_run("ip route delete unreachable 10.79.0.0/16").exit_code == 0
    assert not bench.connects(bench.agent, AGENT_PORT) and bench.caught() == set()  # either guard is enough
    assert bench.hub.exec_run("nft delete table inet hub").exit_code == 0
    assert bench.connects(bench.agent, AGENT_PORT)
    assert bench.caught() == {f"{bench.agent}:{AGENT_PORT}"}


def test_the_hub_reaches_its_broker_and_nothing_else(bench):
    bench.call_an_agent()
    assert not any(bench.connects(*target) for target in [(BROKER, 9093), (STRANGER, 9092), (GATEWAY, 9092)])
    assert bench.hub.exec_run("getent hosts stranger.test").exit_code != 0
    assert bench.caught() == set()
    assert bench.connects(BROKER, 9092)
    assert bench.caught() == {f"{BROKER}:9092"}


def test_a_neighbour_of_the_hub_cannot_use_its_relay(bench):
    bench.call_an_agent()
    relay = relay_address(0)
    address = bench.hub.attrs["NetworkSettings"]["Networks"][bench.network]["IPAddress"]
    assert bench.hub.exec_run(f"ip address add {relay}/32 dev lo").exit_code == 0
    route = f"ip route delete local 10.79.0.0/16 dev lo && ip route add {relay} via {address}"
    assert bench.canary.exec_run(["sh", "-c", route]).exit_code == 0
    code = f"import socket; socket.create_connection(({relay!r}, 9092), 0.5)"
    assert bench.canary.exec_run(["python3", "-c", code]).exit_code != 0
    assert bench.connects(relay, 9092)
