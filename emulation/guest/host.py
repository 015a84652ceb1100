"""A host's agent: it runs the daemons, reads their logins from syslog, and revokes credentials."""

import select
import socket
import struct
import time
from pathlib import Path

from stoplab.emulation.guest import daemons
from stoplab.emulation.guest.accounts import Accounts
from stoplab.emulation.guest.agent import Agent, in_background
from stoplab.emulation.guest.sensor import Sensor
from stoplab.emulation.layout import PROOF
from stoplab.protos.agent_pb2 import Setup, Status, Stop
from stoplab.protos.events_pb2 import LOGINS, Login
from stoplab.sensors.logins import parse_login

SO_TIMESTAMP = 29
TIMEVAL = struct.Struct("ll")


class HostAgent(Agent):
    stops = frozenset({Stop.revoke})

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._host = setup.hosts[0]
        root = Path("/proc/1/root" if self._host.own_image else "/")
        (root / PROOF.lstrip("/")).write_text(setup.proof)
        self._syslog = _syslog_socket(root / "dev/log")
        self._accounts = Accounts(root, setup.accounts)
        if not self._host.own_image:
            self._accounts.spared = daemons.start(setup)
        in_background(self._read_logins)

    def describe(self, status: Status) -> None:
        status.waiting_for = ", ".join(daemons.silent(self._host))

    def apply(self, kind: Stop.Kind.ValueType) -> None:
        self._accounts.revoke()

    def reset(self) -> None:
        self._accounts.restore()
        daemons.remove_web_shells()

    def _read_logins(self) -> None:
        sensor = Sensor(self.setup, LOGINS)
        step = self.clock.now()
        while True:
            line, stamp = self._next_line(self.clock.end(step))
            while stamp >= self.clock.end(step):
                self.outbox.send(sensor.close(step))
                step += 1
            if line:
                print(line, flush=True)
                if login := parse_login(line):
                    fields = {"user": login.user, "source": login.source}
                    sensor.add(Login(attempts=login.attempts, accepted=login.accepted, **fields))

    def _next_line(self, until: float) -> tuple[str, float]:
        """A line and the time at which its daemon sent it, or no line and a time up to which none was sent."""
        if not select.select([self._syslog], [], [], max(until - time.time(), 0))[0]:
            return "", until
        data, ancillary, _, _ = self._syslog.recvmsg(8192, socket.CMSG_SPACE(TIMEVAL.size))
        seconds, microseconds = TIMEVAL.unpack(ancillary[0][2])
        return data.decode(errors="replace").rstrip("\0\n"), seconds + microseconds / 1e6


def _syslog_socket(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
    path.unlink(missing_ok=True)
    listener.bind(str(path))
    path.chmod(0o666)
    return listener
