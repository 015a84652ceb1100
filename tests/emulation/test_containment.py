"""What a lab cannot reach, and who cannot reach its agents. Every target is the lab's own, or a canary started here."""

import socket

import grpc
import pytest

import stoplab
from stoplab.common import engine
from stoplab.common.bundled import bundled
from stoplab.emulation import containers
from stoplab.emulation.hub import HUB_ADDRESS
from stoplab.emulation.images import lab_image
from stoplab.emulation.layout import AGENT_PORT, NODE_KEY, SECRET_KEY
from stoplab.emulation.running import published_port
from stoplab.protos.agent_pb2 import Action, Nothing, Script, Stop
from stoplab.protos.agent_pb2_grpc import AgentStub

pytestmark = pytest.mark.docker
NODES = ["attacker", "clients", "gateway", "web", "build"]


def inspected(lab):
    return {each.node: engine.client().api.inspect_container(each.id) for each in containers.find(lab.name)}


@pytest.mark.parametrize("node", NODES)
def test_no_route_and_no_resolver_lead_out(lab, inside, node):
    routes = inside(lab).run(node, "ip -4 route; ip -6 route | grep -v ^fe80").stdout.splitlines()
    assert routes
    assert all(route.startswith(("10.70.", "10.71.", "10.79.")) for route in routes)
    assert inside(lab).run(node, "cat /etc/resolv.conf").stdout == "nameserver 127.0.0.1\n"


def test_the_hub_forwards_nothing_and_is_published_on_loopback_only(lab, inside):
    assert inside(lab).run("hub", "cat /proc/sys/net/ipv4/ip_forward").stdout.strip() == "0"
    ports = {node: each["NetworkSettings"]["Ports"] for node, each in inspected(lab).items()}
    assert [binding["HostIp"] for [binding] in ports.pop("hub").values()] == ["127.0.0.1"]
    assert not any(ports.values())


def test_the_ids_has_no_address_and_haproxy_has_no_capability(lab, inside):
    assert inside(lab).run("ids", "ip -oneline address | grep -vw lo").stdout == ""
    assert inside(lab).works("hub", "grep -E '^Name:.haproxy$' /proc/1/status && grep -E 'CapPrm:.0+$' /proc/1/status")


def test_no_container_but_the_hub_has_a_network_before_it_is_cabled_or_after_a_restart(inside, tmp_path):
    """A restart undoes the cabling, and so shows a container as the engine starts it."""
    own = f"hosts:\n  own: {{segment: dmz, image: '{lab_image()}', command: [sleep, infinity]}}"
    (tmp_path / "lab.yaml").write_text(bundled("lab")["small"].read_text().replace("hosts:", own, 1))
    with stoplab.launch(tmp_path, name="restarted") as running:
        found = inspected(running)
        assert [node for node, each in found.items() if each["HostConfig"]["NetworkMode"] != "none"] == ["hub"]
        for node in ("own.agent", "own", "switch", "ids", "gateway", "clients", "attacker", "web"):
            engine.client().api.restart(found[node]["Id"], timeout=0)
            routes = inside(running).run(node, "ip route; ip -6 route; ip -oneline link | grep -w UP | grep -vw lo")
            assert (node, routes.stdout) == (node, "")


def test_a_canary_on_this_machine_is_out_of_reach(lab, inside):
    with socket.create_server(("127.0.0.1", 0)) as canary:
        canary.setblocking(False)
        assert not any(inside(lab).connects(node, *canary.getsockname()) for node in NODES)
        with pytest.raises(BlockingIOError):
            canary.accept()


def test_the_agents_are_out_of_reach_of_the_attacker_and_of_a_foothold(lab, inside):
    shell, agents = inside(lab), lab.record.agents
    assert shell.connects("hub", agents["web"], AGENT_PORT)
    targets = [HUB_ADDRESS, agents["gateway"], agents["web"], lab.lab.address("web"), lab.lab.router("dmz")]
    for node, user in (("attacker", "root"), ("web", "app"), ("portal", "deploy")):
        assert [target for target in targets if shell.connects(node, target, AGENT_PORT, user)] == []
    assert not shell.works("web", "cat /proc/1/environ", user="app")


@pytest.mark.parametrize("offered", [None, "", "0" * 64])
def test_an_agent_refuses_a_caller_without_the_secret(lab, offered):
    metadata = [(NODE_KEY, "gateway"), *([(SECRET_KEY, offered)] if offered is not None else [])]
    with grpc.insecure_channel(f"127.0.0.1:{published_port(inspected(lab)['hub'])}") as channel:
        stub = AgentStub(channel)
        for call in (
            lambda: stub.Apply(Stop(kind="block"), metadata=metadata, timeout=5),
            lambda: next(stub.Watch(Nothing(), metadata=metadata, timeout=5)),
        ):
            with pytest.raises(grpc.RpcError) as refusal:
                call()
            assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert lab.state().stops == ()


def test_an_agent_takes_only_its_own_typed_actions(lab):
    answers = lab.agents.try_all("Apply", ["web", "attacker"], Stop(kind="block"))
    assert {answer.code() for answer in answers.values()} == {grpc.StatusCode.INVALID_ARGUMENT}
    script = Script(stages=[Script.Stage(actions=[Action(kind="wait", host="not-a-host")])])
    with pytest.raises(grpc.RpcError, match="only the lab's own hosts"):
        next(lab.agents.stream("Attack", "attacker", script))


def test_no_container_is_privileged_and_only_the_hub_has_the_secret(lab):
    found = inspected(lab)
    assert "wiring" not in found
    for node, each in found.items():
        config = each["HostConfig"]
        assert not config["Privileged"] and not config["Binds"] and config["PidMode"] != "host"
        assert (config["CapAdd"] or []) == (["NET_ADMIN"] if node in ("gateway", "hub") else [])
        assert (lab.record.secret in str(each)) == (node == "hub")
        assert lab.record.secret not in containers.log_tail(each["Id"], 1000)
