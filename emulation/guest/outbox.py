"""Where a container's events go: to Kafka, or to whoever watches over gRPC."""

from collections.abc import Callable, Iterator
from queue import SimpleQueue

from stoplab.protos.agent_pb2 import Batch, Setup
from stoplab.protos.events_pb2 import Event

BACKLOG = 1000  # batches that a stalled watcher may be behind, before it misses steps


class Outbox:
    def __init__(self, kafka: Setup.Kafka) -> None:
        self._watchers: set[SimpleQueue[Batch | None]] = set()
        self.send: Callable[[list[Event]], None] = self._to_watchers
        if kafka.bootstrap:
            from stoplab.stream.kafka.access import Access
            from stoplab.stream.kafka.publisher import Publisher  # a third of an agent's start-up and memory

            self.send = Publisher(Access(**{field.name: value for field, value in kafka.ListFields()})).publish

    def subscribe(self, on_cancel: Callable[[Callable[[], None]], bool]) -> Iterator[Batch]:
        queue: SimpleQueue[Batch | None] = SimpleQueue()
        self._watchers.add(queue)
        try:
            if on_cancel(lambda: queue.put(None)):
                yield Batch()  # tells the watcher that it misses nothing from here on
                yield from iter(queue.get, None)
        finally:
            self._watchers.discard(queue)

    def _to_watchers(self, events: list[Event]) -> None:
        for queue in tuple(self._watchers):
            if queue.qsize() < BACKLOG:
                queue.put(Batch(events=events))
