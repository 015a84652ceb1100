"""A lab that is running: watching it, attacking it, stopping the attacker, and resetting it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import grpc
from pydantic import ValidationError

from stoplab.common import engine
from stoplab.common.errors import StoplabError
from stoplab.common.version import VERSION
from stoplab.emulation import containers
from stoplab.emulation.agents import Agents
from stoplab.emulation.attackers import Attacker, load_attacker
from stoplab.emulation.campaign import ActionResult, Campaign, proven
from stoplab.emulation.feeds import AgentReader
from stoplab.emulation.layout import AGENT_PORT, RELOAD_SECONDS
from stoplab.emulation.record import RECORD_VARIABLE, LaunchRecord
from stoplab.emulation.stops import STOPS, stop_sequence
from stoplab.emulation.topology import sketch
from stoplab.protos.agent_pb2 import Nothing, Stop
from stoplab.stream.steps import StepReader


@dataclass(frozen=True)
class State:
    """Since the last reset. It holds the truth about the attacker, so no defender is given it."""

    episode: int  # how many resets there have been
    stops: tuple[str, ...]
    blacklist: tuple[str, ...]
    attacking: bool
    latest: ActionResult  # the attacker's last action, and the hosts that it has got into
    arrivals: int
    requests: int
    served: int


class RunningLab:
    """Leaving its `with` block removes a lab that `launch` made, and only lets go of one that `attach` found."""

    def __init__(self, record: LaunchRecord, port: int, on_exit: Callable[[], object] | None = None) -> None:
        self.record = record
        self.name = record.name
        self.lab = record.lab
        self.clock = record.clock
        self.agents = Agents(record, port)
        self._on_exit = on_exit

    @property
    def hosts(self) -> list[str]:
        return ["gateway", *self.lab.hosts]

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "lab": self.lab.name,
            "ids": self.record.ids,
            "rules": self.record.rules,
            "step_seconds": self.clock.step_seconds,
            "pipeline": self.record.pipeline,
            "clients": self.lab.clients.model_dump(exclude={"populations"}),
            "version": VERSION,
            "topology": sketch(self.lab),
        }

    def steps(self) -> StepReader:
        """A reader of the steps that begin from now on. Any number may read at once."""
        if self.record.pipeline == "embedded":
            return AgentReader(self.record, self.agents)
        from stoplab.stream.kafka import cluster  # kafka-python takes a while to import
        from stoplab.stream.kafka.reader import KafkaReader

        if not self.record.access or (self.record.on_cluster and not cluster.running()):
            raise StoplabError(f"The lab '{self.name}' uses Kafka, which is not running. Run 'stoplab cluster start'.")
        return KafkaReader(self.record.access, self.record.launch, self.clock)

    def exclusively(self) -> AbstractContextManager[None]:
        """Two experiments on one lab would spoil each other's labels."""
        busy = f"Another command is using the lab '{self.name}'. Wait for it, or start a second lab with --name."
        return engine.lock(f"use-{self.name}", busy)

    def attack(
        self, attacker: str | Path | Attacker, *, first_step: int | None = None, seed: int = 0, repeats: bool = False
    ) -> Campaign:
        """Begin an attack in `first_step`, which is the next one unless given."""
        first_step = self.clock.now() + 1 if first_step is None else first_step
        return Campaign(self.record, self.agents, load_attacker(attacker).script(self.lab, first_step, seed, repeats))

    def apply(self, stop: str) -> None:
        """Returns once the stop is in force on every agent that it concerns."""
        stop_sequence(self.lab, 1, [stop])
        names = self.lab.hosts if stop == "revoke" else ["gateway"]
        self.agents.call_all(
            "Apply", names, Stop(kind=Stop.Kind.Value(stop)), RELOAD_SECONDS + 5 if stop.startswith("drop") else 10
        )

    def reset(self) -> None:
        """Lift the stops and undo the attack. No container restarts."""
        self.agents.call("Reset", "attacker", Nothing())  # first, or it could get back in behind the others' backs
        self.agents.call_all("Reset", ["clients", *self.hosts], Nothing(), RELOAD_SECONDS + 5)

    def footholds(self) -> tuple[str, ...]:
        """The hosts that the attacker can get into right now, found by letting it try. Its tries raise alerts."""
        return proven(self.record, self.agents.call("Reenter", "attacker", Nothing(), 300).proofs)

    def dropped_packets(self) -> int:
        """By the IPS, since the last reset."""
        return int(self.agents.call("GetStatus", "gateway", Nothing()).dropped_packets)

    def state(self) -> State:
        names = ["gateway", "attacker", "clients", next(iter(self.lab.hosts))]
        gateway, attacker, clients, host = self.agents.call_all("GetStatus", names, Nothing()).values()
        in_force = {Stop.Kind.Name(kind) for kind in (*host.stops, *gateway.stops)}
        return State(
            gateway.resets,
            tuple(stop for stop in dict.fromkeys([*(self.lab.stops or ()), *STOPS]) if stop in in_force),
            tuple(gateway.blacklist),
            attacker.attacking,
            ActionResult.verified(self.record, attacker.latest),
            clients.arrivals,
            clients.requests,
            clients.served,
        )

    def not_ready(self, names: list[str] | None = None) -> dict[str, str]:
        """What each agent that is not ready is waiting for."""
        answers = self.agents.try_all("GetStatus", names or self.record.agents, Nothing(), 3)
        found = {
            name: "its agent" if isinstance(answer, grpc.RpcError) else answer.waiting_for
            for name, answer in answers.items()
        }
        return {name: awaited for name, awaited in found.items() if awaited}

    def close(self) -> None:
        """Let go of the lab, and leave it running."""
        self.agents.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._on_exit:
            self._on_exit()


def attach(name: str = "default") -> RunningLab:
    """The lab that is running under a name."""
    found = {container.node: container for container in containers.find(name)}
    if not found:
        raise containers.no_such_lab(name)
    with engine.explained("inspect the lab"):
        hub = engine.client().api.inspect_container(found["hub"].id) if "hub" in found else {}
    if not hub or not hub["State"]["Running"] or not hub["NetworkSettings"]["Ports"]:
        raise StoplabError(f"The lab '{name}' is only partly there. Clear it with 'stoplab down --name {name}'.")
    variables = dict(variable.split("=", 1) for variable in hub["Config"]["Env"])
    try:
        return RunningLab(LaunchRecord.model_validate_json(variables[RECORD_VARIABLE]), published_port(hub))
    except ValidationError:
        raise StoplabError(f"Another version started the lab '{name}'. Run 'stoplab down --name {name}'.") from None


def published_port(hub: dict[str, Any]) -> int:
    return int(hub["NetworkSettings"]["Ports"][f"{AGENT_PORT}/tcp"][0]["HostPort"])


def lab_names() -> list[str]:
    return sorted({container.lab for container in containers.find()})
