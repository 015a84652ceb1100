"""Fixtures for the tests on real labs. pyproject.toml loads this as a plugin."""

import os
import time

import pytest

import stoplab
from stoplab.emulation import containers
from stoplab.emulation.ids import SNORT_VARIABLE

ENGINES = ["suricata", *(["snort"] if os.environ.get(SNORT_VARIABLE) else [])]


class Inside:
    """Runs things in a lab's containers, as `stoplab shell` does."""

    def __init__(self, running):
        self.running = running

    def run(self, node, command, user="root"):
        return containers.execute(self.running.name, node, ["sh", "-c", command], user)

    def works(self, node, command, user="root"):
        return self.run(node, command, user).returncode == 0

    def python(self, node, code, user="root"):
        return containers.execute(self.running.name, node, ["python3", "-c", code], user)

    def connects(self, node, address, port, user="root"):
        return (
            self.python(node, f"import socket; socket.create_connection(({address!r}, {port}), 1.5)", user).returncode
            == 0
        )

    def arrives(self, node, source, host="web"):
        """Whether datagrams from an address reach a host, by the host's own count of those for closed ports."""

        def received():
            return int(self.run(host, "awk '/^Udp: [0-9]/ {print $3}' /proc/net/snmp").stdout)

        before = received()
        # A transparent socket may take any source.
        bind = f"s = socket(type=SOCK_DGRAM); s.setsockopt(SOL_IP, IP_TRANSPARENT, 1); s.bind(({source!r}, 0))"
        send = f"[s.sendto(b'x', ({host!r}, 5999)) for _ in range(3)]"
        assert self.python(node, f"from socket import *; {bind}; {send}").returncode == 0
        time.sleep(0.1)
        return received() > before


@pytest.fixture(scope="session")
def inside():
    return Inside


@pytest.fixture(scope="module", params=ENGINES)
def ids(request):
    return request.param


@pytest.fixture(scope="module")
def engine_lab(ids, small_lab):
    if ids == "suricata":
        yield small_lab
    else:
        with stoplab.launch("small", name="snort", ids="snort") as running:
            yield running


@pytest.fixture
def guarded(engine_lab):
    """The small lab, freshly reset, behind each IDS that is available."""
    engine_lab.reset()
    return engine_lab
