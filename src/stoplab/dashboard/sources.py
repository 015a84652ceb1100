"""Where the examined episodes come from: the simulator or a trace. A running lab is in `live`."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from stoplab.dashboard.events import EventLog, LabEvent
from stoplab.dashboard.runs import Run, recorded_run, simulated_run
from stoplab.dashboard.whatif import check_simulable
from stoplab.defender.problem.fit import misfits
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.policy import Policy
from stoplab.defender.simulator.sampling import Sampler
from stoplab.traces.events import events_path, read_events
from stoplab.traces.trace import Trace


@dataclass(frozen=True)
class EpisodeSelection:
    """Which episode to play, and how. The source makes its own choice for a None."""

    number: int | None
    model: Model | None
    policies: tuple[Policy, ...]
    afresh: bool | None  # whether a recording's belief and stops start afresh after a false stop
    seed: int


@dataclass(frozen=True, eq=False)
class ExaminedEpisode:
    number: int  # counted from 1
    rows: Trace
    runs: Sequence[Run]
    events: EventLog | str  # or why there are none
    name: str = ""  # the trace's own, if it has one
    notices: Sequence[str] = ()
    afresh: bool = False
    simulated: bool = False


class EpisodeSource(Hashable, Protocol):
    @property
    def model(self) -> Model | None: ...

    @property
    def numbers(self) -> tuple[int, int | None]:
        """Of the first episode and, if there is one, the last."""

    @property
    def revision(self) -> int:
        """It changes whenever the episodes do."""

    def episode(self, selection: EpisodeSelection) -> ExaminedEpisode:
        """The episode with the nearest number, and each policy's run through it."""


@dataclass(frozen=True, eq=False)
class Simulator:
    model: Model
    numbers = (1, None)
    revision = 0

    def episode(self, selection: EpisodeSelection) -> ExaminedEpisode:
        number, model = selection.number or self._typical(selection.seed), selection.model or self.model
        check_simulable(model)
        runs = [simulated_run(model, policy, selection.seed, number - 1) for policy in selection.policies]
        absent = "The simulator draws counts only. Open a lab's trace or a running lab to see alerts and the network."
        return ExaminedEpisode(number, max((run.rows for run in runs), key=len), runs, absent, simulated=True)

    def _typical(self, seed: int) -> int:
        """The early episode whose quiet spell is nearest to half the mean: long enough to see, short enough to read."""
        wanted = 0.5 / self.model.intrusion_probability
        return 1 + min(range(8), key=lambda episode: abs(Sampler(self.model, seed, episode).start - wanted))


class Recording:
    revision = 0

    def __init__(self, path: Path, trace: Trace, model: Model | None, notices: Sequence[str] = ()) -> None:
        self.model, self._path, self._trace, self._notices = model, path, trace, notices
        self._bounds = trace.bounds()
        self.numbers = (1, len(self._bounds) - 1)

    def episode(self, selection: EpisodeSelection) -> ExaminedEpisode:
        number = min(selection.number or 1, self.numbers[1])
        rows = self._trace[self._bounds[number - 1] : self._bounds[number]]
        afresh = not rows.from_lab if selection.afresh is None else selection.afresh
        runs = [recorded_run(rows, policy, afresh, selection.seed) for policy in selection.policies]
        name = "" if rows.episode[0] == number else f"“{str(rows.episode[0])[:24]}” in the trace"
        return ExaminedEpisode(number, rows, runs, self._events, name, self._notices, afresh)

    @cached_property
    def _events(self) -> EventLog | str:
        """They may be millions, so the episode does not wait for them."""
        if not events_path(self._path).is_file():
            return f"This trace has counts only: there is no {events_path(self._path).name} beside it."
        log = EventLog()

        def read() -> None:
            try:
                for event in read_events(self._path, LabEvent):
                    log.add(event)
            finally:
                log.complete = True

        threading.Thread(target=read, name="events", daemon=True).start()
        return log


def misfit_notices(model: Model, rows: Trace) -> list[str]:
    """A model misreads the counts of another lab, IDS or step length. Looking at how it does so is allowed."""
    return [f"{misfit} Do not trust the belief." for misfit in misfits(model, rows.conditions)]


class _Host(BaseModel):
    name: str
    role: str = "host"
    segment: str | None = None
    address: str = ""
    services: list[str] = []


class _Topology(BaseModel):
    hosts: list[_Host]


def topology(rows: Trace) -> dict[str, Any] | None:
    """The network that a lab noted in its trace. Another program's provenance may mean anything by that key."""
    try:
        return _Topology.model_validate(rows.provenance.get("topology")).model_dump()
    except ValidationError:
        return None
