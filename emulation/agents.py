"""Calls to a lab's agents, over one gRPC channel to its hub."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import grpc

from stoplab.common.errors import StoplabError
from stoplab.emulation.layout import NODE_KEY, SECRET_KEY
from stoplab.emulation.record import LaunchRecord
from stoplab.protos.agent_pb2_grpc import AgentStub

CALL_SECONDS = 10


class Agents:
    def __init__(self, record: LaunchRecord, port: int) -> None:
        self._record = record
        options = {"grpc.enable_http_proxy": 0, "grpc.initial_reconnect_backoff_ms": 100}
        options |= {"grpc.max_reconnect_backoff_ms": 200, "grpc.max_receive_message_length": 2**28}
        self._channel = grpc.insecure_channel(f"127.0.0.1:{port}", list(options.items()))
        self._stub = AgentStub(self._channel)

    def try_all(self, method: str, names: Iterable[str], request: Any, seconds: float = CALL_SECONDS) -> dict[str, Any]:
        """Call the agents at once. One that fails has its grpc.RpcError for an answer."""
        call = getattr(self._stub, method)
        pending = {name: call.future(request, timeout=seconds, metadata=self._metadata(name)) for name in names}
        return {name: future.exception() or future.result() for name, future in pending.items()}

    def call_all(
        self, method: str, names: Iterable[str], request: Any, seconds: float = CALL_SECONDS
    ) -> dict[str, Any]:
        """The answers of them all, or an error that names those that gave none. Every call is safe to repeat."""
        answers = self.try_all(method, names, request, seconds)
        if unreached := [name for name, answer in answers.items() if _unreached(answer)]:
            time.sleep(0.1)
            answers |= self.try_all(method, unreached, request, seconds)
        if failed := {name: answer for name, answer in answers.items() if isinstance(answer, grpc.RpcError)}:
            raise self.failure(method, failed)
        return answers

    def call(self, method: str, name: str, request: Any, seconds: float = CALL_SECONDS) -> Any:
        return self.call_all(method, [name], request, seconds)[name]

    def stream(self, method: str, name: str, request: Any) -> Iterator[Any]:
        """The stream is also a grpc.Call, which can be cancelled."""
        return getattr(self._stub, method)(request, metadata=self._metadata(name))

    def failure(self, method: str, failed: dict[str, Any]) -> StoplabError:
        first, error = next(iter(failed.items()))
        cause = "no answer" if _unreached(error) else error.details()
        return StoplabError(
            f"In the lab '{self._record.name}', {method} failed on {', '.join(failed)} ({cause}). "
            f"See 'stoplab status' and 'stoplab logs {first}'; 'stoplab down' and 'stoplab up' give a fresh lab."
        )

    def close(self) -> None:
        self._channel.close()

    def _metadata(self, name: str) -> tuple[tuple[str, str], ...]:
        return (SECRET_KEY, self._record.secret), (NODE_KEY, name)


def _unreached(answer: Any) -> bool:
    return isinstance(answer, grpc.RpcError) and answer.code() == grpc.StatusCode.UNAVAILABLE
