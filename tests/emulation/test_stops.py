"""Each stop, proved by its effect, behind either IDS."""

from collections import Counter

import pytest

import stoplab
from stoplab.emulation.attackers import Attacker
from stoplab.emulation.setups import agent_setup
from stoplab.stream.recorder import describe_events

pytestmark = pytest.mark.docker
ATTACKER, CLIENT = "10.71.1.1", "10.71.2.254"  # no visitor has that address, so it is never flagged
FETCH = "curl --silent --max-time 1.4 --user-agent browser"
# Something that raises one alert of each priority.
TRAFFIC = {
    1: f"{FETCH} 'web/search?q=UNION%20SELECT'",
    2: "fping -r1 -t300 web",
    3: "python3 -c \"import socket; socket.create_connection(('web', 22), 1.4)\"",
    4: "curl --silent --max-time 1.4 web/",
}


def logs_in(shell, password):
    login = f"log_in('{ATTACKER}', 'portal', 'guest', Typist([{password!r}]))"
    code = f"import asyncio; from stoplab.emulation.guest.ssh import *; asyncio.run({login})"
    done = shell.python("attacker", code)
    assert done.returncode == 0 or "PermissionDenied" in done.stderr
    return done.returncode == 0


def test_revoking_ends_the_stolen_password_and_a_reset_brings_it_back(guarded, inside):
    shell, stolen = inside(guarded), agent_setup(guarded.record, "portal").accounts["guest"].password
    assert logs_in(shell, stolen)
    guarded.apply("revoke")
    assert not logs_in(shell, stolen)
    guarded.reset()
    assert logs_in(shell, stolen)


def test_the_blacklist_stops_the_attacker_and_not_an_unflagged_client(guarded, inside):
    shell = inside(guarded)
    stoplab.attack(guarded, Attacker(name="scanner", actions=["ping_scan", "port_scan", "wait"]))
    assert shell.arrives("attacker", ATTACKER)
    guarded.apply("blacklist")
    assert ATTACKER in guarded.state().blacklist
    assert not shell.arrives("attacker", ATTACKER)
    assert shell.arrives("clients", CLIENT)
    guarded.reset()
    assert shell.arrives("attacker", ATTACKER)


def test_nothing_passes_a_blocked_gateway(guarded, inside):
    shell = inside(guarded)
    routes = [("attacker", ATTACKER), ("clients", CLIENT), ("web", guarded.lab.address("web"), "wiki")]
    guarded.apply("block")
    assert not any(shell.arrives(*route) for route in routes)
    guarded.reset()
    assert all(shell.arrives(*route) for route in routes)


@pytest.mark.parametrize("priority", TRAFFIC)
def test_the_ips_drops_one_priority_and_passes_the_others(guarded, inside, priority):
    shell = inside(guarded)
    guarded.apply(f"drop_priority_{priority}")
    assert {each: shell.works("attacker", command) for each, command in TRAFFIC.items()} == {
        each: each != priority for each in TRAFFIC
    }
    assert guarded.dropped_packets() > 0
    guarded.reset()
    assert shell.works("attacker", TRAFFIC[priority])


def test_a_stop_that_is_sent_twice_is_applied_once(guarded, inside):
    guarded.apply("blacklist")
    before = guarded.state()
    inside(guarded).run("attacker", "fping -c5 -p10 web")
    guarded.apply("blacklist")
    assert guarded.state().blacklist == before.blacklist
    assert guarded.state().stops == ("blacklist",)


def alerts_raised(running, act):
    """The alerts about the attacker's packets while `act` runs."""
    with running.steps() as steps:
        first = steps.get(running.clock.now() + 1).index
        act()
        seen = [steps.get(index) for index in range(first, running.clock.now() + 2)]
        events = [event for step in seen for event in describe_events(step.events)]
    return Counter(each["signature"] for each in events if each["source"] == ATTACKER and "priority" in each)


def test_each_packet_raises_its_alert_once(guarded, inside):
    shell = inside(guarded)
    raised = alerts_raised(guarded, lambda: [shell.run("attacker", command) for command in TRAFFIC.values()])
    assert raised.keys() == {
        "WEB SQL union in a query",
        "SCAN echo request",
        "SSH connection",
        "WEB command-line client",
    }
    assert sum(raised.values()) <= 5  # the link may lose an answer, and one packet is then sent again


def test_the_ids_still_sees_an_attacker_who_is_blocked(guarded, inside):
    guarded.apply("block")
    raised = alerts_raised(guarded, lambda: inside(guarded).run("attacker", "fping -c4 -p10 -t10 web"))
    assert raised["SCAN echo request"] >= 3


def test_a_forged_source_gets_nowhere(guarded, inside):
    """Staff may reach the office, and the firewall knows them by their source."""
    shell, staff = inside(guarded), "10.71.3.254"
    assert shell.arrives("clients", staff, "wiki")
    assert not shell.arrives("attacker", ATTACKER, "wiki")
    assert not shell.arrives("attacker", staff, "wiki")
    assert not shell.arrives("attacker", guarded.lab.address("web"), "wiki")


def test_large_transfers_and_fragments_cross_the_ids_whole(guarded, inside):
    shell = inside(guarded)
    sink = "import socket; print(len(socket.create_server(('', 5998)).accept()[0].makefile('rb').read()))"
    shell.run("wiki", f'python3 -c "{sink}" >/tmp/size 2>&1 & until ss -ltn | grep -q 5998; do sleep 0.05; done')
    send = "s = socket.create_connection(('wiki', 5998), 20); s.sendall(bytes(10**7)); s.shutdown(1); s.recv(1)"
    assert shell.python("web", f"import socket; {send}").returncode == 0
    assert shell.run("wiki", "until [ -s /tmp/size ]; do sleep 0.05; done; cat /tmp/size").stdout == f"{10**7}\n"
    assert shell.works("web", "fping -b 4000 wiki")
