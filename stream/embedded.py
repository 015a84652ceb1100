"""The pipeline with no JVM: events are counted in the process that reads the steps."""

from collections.abc import Iterable

from stoplab.common.priorities import SEVERE_PRIORITIES
from stoplab.protos.events_pb2 import Counts, Event
from stoplab.stream.steps import PATIENCE, Clock, StepReader


class EmbeddedReader(StepReader):
    def __init__(self, lab: str, clock: Clock, outage: float = PATIENCE) -> None:
        super().__init__(lab, clock, outage)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if tally := self._take_event(event):
                self._take_counts(_count(tally.events))


def _count(events: list[Event]) -> Counts:
    """The counts of one feed's complete step."""
    first = events[0]
    severe = [event.alert.priority in SEVERE_PRIORITIES for event in events if event.HasField("alert")]
    return Counts(
        lab=first.lab,
        feed=first.feed,
        step=first.step,
        step_end_us=first.step_end_us,
        severe=sum(severe),
        warning=len(severe) - sum(severe),
        logins=sum(event.login.attempts for event in events),
    )
