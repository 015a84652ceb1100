"""The paper's testbed: its services, and why its three attackers need one, two and three stops."""

import time

import pytest

import stoplab
from stoplab.emulation.layout import PORTS
from stoplab.emulation.stops import stop_sequence

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def paper():
    with stoplab.launch("paper", name="paper") as running:
        yield running


def test_every_service_answers_its_clients(paper):
    lab = paper.lab
    assert len(paper.hosts) == 31
    assert {service for host in lab.hosts.values() for service in host.listening} == set(PORTS)
    assert {habit for each in lab.clients.populations.values() for habit in each.habits} >= set(PORTS)
    paper.reset()
    while (state := paper.state()).requests < 400:
        time.sleep(0.5)
    assert state.served >= 0.98 * state.requests


@pytest.mark.parametrize("service", ["dns", "smtp", "ntp", "snmp", "telnet", "irc", "postgresql"])
def test_the_rarer_services_speak_their_protocols(paper, inside, service):
    host = next(name for name, host in paper.lab.hosts.items() if service in host.services)
    call = f"SIMPLE[{service!r}]('10.71.3.254', {host!r})"
    tries = [inside(paper).python("clients", f"from stoplab.emulation.guest.protocols import *; {call}") for _ in "12"]
    assert any(done.returncode == 0 for done in tries), tries[0].stderr  # the link may lose a datagram


def test_an_inner_segment_is_reached_only_from_the_one_before(paper, inside):
    shell = inside(paper)
    reached = {
        (node, host)
        for node in ("attacker", "web", "wiki")
        for host in ("shop", "desk1", "worker1", "keys")
        if shell.connects(node, host, 22)
    }
    assert reached == {("attacker", "shop"), ("web", "shop"), ("web", "desk1"), ("wiki", "desk1"), ("wiki", "worker1")}


@pytest.mark.parametrize(
    ("attacker", "reaches"),
    [
        ("novice", {"portal", "wiki", "build"}),
        ("experienced", {"web", "portal", "wiki", "build", "records", "tickets"}),
        ("expert", {"web", "records", "tickets", "payroll"}),
    ],
)
def test_an_attacker_survives_every_stop_but_its_last(paper, attacker, reaches):
    *earlier, last = stop_sequence(paper.lab, stoplab.load_attacker(attacker).stops)
    outcomes = stoplab.attack(paper, attacker)
    assert set(outcomes[-1].compromised) >= reaches
    assert len({paper.lab.hosts[host].segment for host in outcomes[-1].compromised}) >= 3
    assert ("guess" in {outcome.action for outcome in outcomes}) == (attacker != "expert")
    for stop in earlier:
        paper.apply(stop)
        assert "web" in paper.footholds()
    if "blacklist" in earlier:
        assert outcomes[0].source in paper.state().blacklist  # so it came back from another address
    paper.apply(last)
    assert paper.footholds() == ()
    with paper.attack(attacker) as campaign:
        campaign.finished()
    assert not any(outcome.succeeded for outcome in campaign.outcomes() if outcome.action == "login")
    assert paper.footholds() == ()


def test_a_reset_removes_what_the_attacker_left(paper, inside):
    stoplab.attack(paper, "expert")
    leavings = "cat /home/*/.ssh/authorized_keys /home/app/plugins/* 2>/dev/null; pgrep -u app -l sshd"
    assert "ssh-ed25519" in inside(paper).run("web", leavings).stdout
    started = inside(paper).run("web", "stat -c %Y /proc/1").stdout
    paper.reset()
    assert inside(paper).run("web", leavings).stdout == ""
    assert inside(paper).run("web", "stat -c %Y /proc/1").stdout == started
