"""The embedded pipeline's end of a lab: a gRPC stream from each sensor."""

import threading
from contextlib import suppress
from typing import Any

import grpc

from stoplab.emulation.agents import CALL_SECONDS, Agents
from stoplab.emulation.record import LaunchRecord
from stoplab.protos.agent_pb2 import Nothing
from stoplab.stream.embedded import EmbeddedReader


class AgentReader(EmbeddedReader):
    """Steps that begin after it was made."""

    def __init__(self, record: LaunchRecord, agents: Agents) -> None:
        super().__init__(record.launch, record.clock)
        self._agents = agents
        self._calls: dict[str, Any] = {}
        self._ending = threading.Event()
        tried = {name: threading.Event() for name in record.sensors}
        for name, event in tried.items():
            threading.Thread(target=self._follow, args=(name, event), name=f"sensor {name}", daemon=True).start()
        for event in tried.values():
            event.wait(CALL_SECONDS)

    def close(self) -> None:
        self._ending.set()
        for call in tuple(self._calls.values()):
            call.cancel()
        super().close()

    def _follow(self, name: str, tried: threading.Event) -> None:
        while not self._ending.is_set():
            # A dead sensor shows as missing counts. ValueError is a channel that was closed meanwhile.
            with suppress(grpc.RpcError, ValueError):
                self._calls[name] = self._agents.stream("Watch", name, Nothing())
                for batch in self._calls[name]:
                    tried.set()
                    self.add(batch.events)
                    if self._ending.is_set():
                        self._calls[name].cancel()
            tried.set()
            self._ending.wait(0.5)
