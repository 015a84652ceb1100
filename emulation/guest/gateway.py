"""The gateway's agent: it reads the IDS's alerts, flags addresses, and works the firewall and the IPS.

At each step's end it sends a probe along the traffic's way through the IDS. The IDS takes packets in order, so when the
probe's alert comes back, every alert of the step has. An IDS that is dead or behind therefore never looks calm.
"""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

from stoplab.emulation.guest import rules
from stoplab.emulation.guest.agent import Agent, in_background
from stoplab.emulation.guest.sensor import Sensor
from stoplab.emulation.layout import IDS_FOLDER, NO_ALERT, PROBE_SOURCE, PROBE_TARGET, RELOAD_SECONDS
from stoplab.protos.agent_pb2 import Setup, Status, Stop
from stoplab.protos.events_pb2 import ALERTS, Alert
from stoplab.sensors.alerts import parse_alert

FOLDER = Path(IDS_FOLDER)
DROPS = {Stop.drop_priority_1: 1, Stop.drop_priority_2: 2, Stop.drop_priority_3: 3, Stop.drop_priority_4: 4}


class GatewayAgent(Agent):
    stops = frozenset({Stop.blacklist, Stop.block, *DROPS})

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._prober = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._prober.setblocking(False)
        self._severe: deque[tuple[int, str]] = deque()  # step and source
        self._blacklist: list[str] = []
        self._dropped: set[int] = set()
        self._written = self._loaded = 0  # generations of the rules
        self._answered = threading.Event()
        self._classes = rules.classes(Path("/etc/suricata/classification.config").read_text())
        (FOLDER / "suricata.yaml").write_text(rules.suricata_config())
        (FOLDER / "snort.lua").write_text(rules.snort_config(self._classes))
        self._write_rules()
        os.mkfifo(FOLDER / "alert_fast.txt")
        in_background(self._read_alerts)
        in_background(self._send_probes)

    def describe(self, status: Status) -> None:
        status.waiting_for = "" if self._ids_answers(0.02 if not self._loaded else 1) else NO_ALERT
        status.blacklist.extend(self._blacklist)
        if self._dropped:
            listed = json.loads(_nft("list counters table ip gateway"))["nftables"]
            packets = {each["counter"]["name"]: each["counter"]["packets"] for each in listed if "counter" in each}
            status.dropped_packets = max(packets["offered"] - packets["passed"], 0)

    def apply(self, kind: Stop.Kind.ValueType) -> None:
        if kind == Stop.block:
            _nft("add rule ip gateway block goto refuse")
        elif kind in DROPS:
            self._drop(self._dropped | {DROPS[kind]})
        elif flagged := self._flagged():
            _nft(f"add element ip gateway blacklist {{ {', '.join(flagged)} }}")
            self._blacklist = flagged

    def reset(self) -> None:
        if self._dropped:
            self._drop(set())
        _nft("flush set ip gateway blacklist; flush chain ip gateway block")
        _nft("reset counters table ip gateway")
        self._blacklist = []
        self._severe = deque()

    def _flagged(self) -> list[str]:
        since = self.clock.now() - self.setup.gateway.flag_steps
        counts = Counter(source for step, source in tuple(self._severe) if step >= since)
        return sorted(source for source, count in counts.items() if count >= self.setup.gateway.flag_alerts)

    def _drop(self, priorities: set[int]) -> None:
        """Rewrite the rules, and wait until the IDS is seen to use them."""
        self._dropped = priorities
        self._write_rules()
        os.kill(int((FOLDER / "pid").read_text()), signal.SIGHUP if self._snort else signal.SIGUSR2)
        deadline = time.monotonic() + RELOAD_SECONDS
        while self._loaded < self._written:
            if time.monotonic() > deadline:
                raise TimeoutError("the IDS did not load its rules")
            self._probe(rules.QUERY_PORT)
            time.sleep(0.005)

    @property
    def _snort(self) -> bool:
        return self.setup.gateway.ids == "snort"

    def _write_rules(self) -> None:
        self._written += 1
        given = (FOLDER / "given.rules").read_text()
        text = rules.active_rules(given, self.setup.gateway.ids, self._dropped, self._classes, self._written)
        (FOLDER / "active.rules").write_text(text)

    def _probe(self, port: int) -> None:
        with suppress(OSError):  # the IDS has no link: the probe's absence says so
            self._prober.sendto(b"probe", (PROBE_TARGET, port))

    def _ids_answers(self, seconds: float) -> bool:
        self._answered.clear()
        self._probe(rules.QUERY_PORT)
        return self._answered.wait(seconds)

    def _send_probes(self) -> None:
        while True:
            step = self.clock.now()
            time.sleep(max(self.clock.end(step) - time.time(), 0) + 1e-5)
            self._probe(rules.STEP_PORTS[step % len(rules.STEP_PORTS)])

    def _read_alerts(self) -> None:
        sensor = Sensor(self.setup, ALERTS)
        previous = None  # the last step that was closed in time
        # Open for writing too, so that the pipe outlives any one run of the IDS.
        with os.fdopen(os.open(FOLDER / "alert_fast.txt", os.O_RDWR), errors="replace") as lines:
            for line in lines:
                if not (alert := parse_alert(line)):
                    continue
                now = self.clock.now()
                if alert.sid != rules.PROBE_SID:
                    if alert.source == PROBE_SOURCE:  # a user's rule that matches the probes
                        continue
                    print(line, end="")
                    fields = {"signature": alert.signature, "source": alert.source, "destination": alert.destination}
                    sensor.add(Alert(priority=alert.priority or 0, **fields))
                    if alert.severe and alert.source.startswith("10.71."):
                        self._remember(now, alert.source)
                    continue
                self._loaded = alert.revision
                self._answered.set()
                if (port := alert.destination_port or 0) in rules.STEP_PORTS:
                    step = now - (now - rules.STEP_PORTS.index(port)) % len(rules.STEP_PORTS)
                    self.outbox.send(sensor.close(step, whole=previous == step - 1))
                    previous = step

    def _remember(self, step: int, source: str) -> None:
        severe = self._severe
        severe.append((step, source))
        while severe[0][0] < step - self.setup.gateway.flag_steps:
            severe.popleft()


def _nft(commands: str) -> bytes:
    return subprocess.run(["nft", "--json", commands], check=True, stdout=subprocess.PIPE).stdout
