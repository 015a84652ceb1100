"""What every agent has in common: the gRPC server, its check of the lab's secret, and stops that apply once."""

import hashlib
import hmac
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from stoplab.emulation.guest.outbox import Outbox
from stoplab.emulation.layout import AGENT_PORT, SECRET_KEY
from stoplab.protos import agent_pb2_grpc
from stoplab.protos.agent_pb2 import Batch, Nothing, Setup, Status, Stop
from stoplab.stream.steps import Clock


class Agent(agent_pb2_grpc.AgentServicer):
    stops: frozenset[int] = frozenset()  # the kinds that this role can apply

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.clock = Clock(setup.origin_us, setup.step_us)
        self.outbox = Outbox(setup.kafka)
        self.in_force: list[Stop.Kind.ValueType] = []
        self._resets = 0
        self._changing = threading.Lock()

    def describe(self, status: Status) -> None:
        """Add what the role knows."""

    def apply(self, kind: Stop.Kind.ValueType) -> None:
        """Put one of `stops` in force."""

    def reset(self) -> None:
        """Return to the state at launch."""

    def serve(self) -> None:
        server = grpc.server(ThreadPoolExecutor(64), interceptors=[_SecretCheck(self.setup.secret_digest)])
        agent_pb2_grpc.add_AgentServicer_to_server(self, server)
        server.add_insecure_port(f"{self.setup.address}:{AGENT_PORT}")
        server.start()
        threading.Event().wait()

    def GetStatus(self, request: Nothing, context: grpc.ServicerContext) -> Status:
        status = Status(stops=self.in_force, resets=self._resets)
        self.describe(status)
        return status

    def Apply(self, request: Stop, context: grpc.ServicerContext) -> Status:
        if request.kind not in self.stops:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"{self.setup.node} has no such stop")
        with self._changing:
            if request.kind not in self.in_force:
                self.apply(request.kind)
                self.in_force.append(request.kind)
        return Status(stops=self.in_force)

    def Reset(self, request: Nothing, context: grpc.ServicerContext) -> Status:
        with self._changing:
            self.reset()
            self.in_force.clear()
            self._resets += 1
        return Status(resets=self._resets)

    def Watch(self, request: Nothing, context: grpc.ServicerContext) -> Iterator[Batch]:
        return self.outbox.subscribe(context.add_callback)


class _SecretCheck(grpc.ServerInterceptor):
    """An agent holds only the secret's digest, so one that is broken into gives away nothing."""

    def __init__(self, digest: bytes) -> None:
        self._digest = digest
        self._refusal: grpc.RpcMethodHandler[Any, Any] = grpc.stream_stream_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "this is not the lab's secret")
        )

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        offered = dict(handler_call_details.invocation_metadata).get(SECRET_KEY, "")
        if hmac.compare_digest(hashlib.sha256(offered.encode()).digest(), self._digest):
            return continuation(handler_call_details)
        return self._refusal


def in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()
