"""An attack that is under way, as the lab's owner sees it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import grpc

from stoplab.common.errors import StoplabError
from stoplab.emulation.agents import Agents
from stoplab.emulation.record import LaunchRecord
from stoplab.emulation.setups import proof
from stoplab.protos import agent_pb2


@dataclass(frozen=True)
class ActionResult:
    step: int  # on the lab's clock
    action: str
    hosts: tuple[str, ...]
    succeeded: bool
    detail: str
    source: str  # the attacker's outside address at the time
    compromised: tuple[str, ...]  # so far
    administered: tuple[str, ...]  # where it has also become the administrator

    @classmethod
    def verified(cls, record: LaunchRecord, message: agent_pb2.Outcome) -> Self:
        action = agent_pb2.Action.Kind.Name(message.action) if message.action else ""
        inside = proven(record, message.proofs), proven(record, message.proofs, ":admin")
        return cls(
            message.step, action, tuple(message.hosts), message.succeeded, message.detail, message.source, *inside
        )


def proven(record: LaunchRecord, proofs: Mapping[str, str], role: str = "") -> tuple[str, ...]:
    """The hosts whose proof the attacker has really read. Its own word counts for nothing."""
    return tuple(host for host in record.lab.hosts if proofs.get(host + role) == proof(record, host + role))


class Campaign:
    """The attacker stops when this is closed, or when this process dies."""

    def __init__(self, record: LaunchRecord, agents: Agents, script: agent_pb2.Script) -> None:
        self._record = record
        self._agents = agents
        self._outcomes: list[ActionResult] = []
        self._begun: list[ActionResult] = []
        self._failure: StoplabError | None = None
        self._call = agents.stream("Attack", "attacker", script)
        self._thread = threading.Thread(target=self._listen, name="attacker", daemon=True)
        self._thread.start()

    def outcomes(self) -> list[ActionResult]:
        """The actions that have ended. An attacker that has died is an error: its steps would be labelled wrongly."""
        if self._failure:
            raise self._failure
        return list(self._outcomes)

    def action_in(self, step: int) -> str:
        """The action that began in a step, or that was still going on."""
        return next((begun.action for begun in reversed(self._begun) if begun.step <= step), "")

    def finished(self, seconds: float | None = None) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def close(self) -> None:
        self._call.cancel()  # type: ignore[attr-defined]
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _listen(self) -> None:
        try:
            for message in self._call:
                (self._begun if message.beginning else self._outcomes).append(
                    ActionResult.verified(self._record, message)
                )
        except grpc.RpcError as error:
            if not self._call.cancelled():  # type: ignore[attr-defined]
                self._failure = self._agents.failure("Attack", {"attacker": error})
