"""Running labs as sources. The dashboard reads their steps and their state, and sends them nothing else."""

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from stoplab.common.errors import StoplabError
from stoplab.dashboard.runs import recorded_run
from stoplab.dashboard.sources import EpisodeSelection, ExaminedEpisode, misfit_notices
from stoplab.dashboard.watched import Watched
from stoplab.defender.problem.model import Model

# Docker and gRPC are imported where they are used, so that a trace opens without waiting for them.
if TYPE_CHECKING:
    from stoplab.emulation.running import RunningLab, State
    from stoplab.stream.steps import StepReader

EPISODE_ROWS = 10_000  # a lab that nobody resets is shown in episodes of this length
KEPT_ROWS = 100_000
RETRY_SECONDS = 1.0
LOOK_AT = 0.75  # how far into a step the state is read: after the stop that the last step caused, before the next


class Labs:
    """The running labs. Each is followed from when a page first asks for it."""

    def __init__(self, model: Model | None) -> None:
        self._model = model
        self._followed: dict[str, LiveLab] = {}
        self._lock = threading.Lock()
        self._running: list[str] = []
        self._search: threading.Thread | None = None

    def names(self) -> list[str]:
        """As last seen, so that a slow Docker engine holds up no page. A followed lab stays when it has gone."""
        with self._lock:
            if not (self._search and self._search.is_alive()):
                self._search = threading.Thread(target=self._look, name="labs", daemon=True)
                self._search.start()
            return sorted({*self._running, *self._followed})

    def insist_on(self, name: str) -> None:
        """Follow a lab that the user named, which must be running and fit the model."""
        from stoplab.emulation.running import attach

        attach(name).close()
        if self._model:
            self._model.columns_in(Watched.channels)
        self._running.append(name)
        self.watch(name)

    def watch(self, name: str) -> "LiveLab | None":
        with self._lock:
            if name in self._running and name not in self._followed:
                self._followed[name] = LiveLab(name, self._model)
            return self._followed.get(name)

    def close(self) -> None:
        for lab in self._followed.values():
            lab.close()

    def _look(self) -> None:
        self._running = _running_labs()


def _running_labs() -> list[str]:
    from stoplab.emulation.running import lab_names

    try:
        return lab_names()
    except StoplabError:  # no Docker engine, so no labs
        return []


class LiveLab:
    def __init__(self, name: str, model: Model | None) -> None:
        self.model, self.revision = model, 0
        self._name, self._problem = name, ""
        self._episodes = deque([Watched(1, {})])
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name=f"lab {name}", daemon=True)
        self._thread.start()

    @property
    def numbers(self) -> tuple[int, int]:
        with self._lock:
            return self._episodes[0].number, self._episodes[-1].number

    def episode(self, selection: EpisodeSelection) -> ExaminedEpisode:
        with self._lock:
            later = (each for each in self._episodes if selection.number and each.number >= selection.number)
            watched = next(later, self._episodes[-1])
            rows = watched.trace()
        notices = [self._problem] if self._problem else []
        notices += misfit_notices(selection.model, rows) if selection.model else []
        # Unless a defender is at work, nothing resets the lab, and spent stops would end the belief for good.
        afresh = not rows.stops_in_force.any() if selection.afresh is None else selection.afresh
        runs = [recorded_run(rows, policy, afresh, selection.seed) for policy in selection.policies]
        return ExaminedEpisode(watched.number, rows, runs, watched.events, notices=notices, afresh=afresh)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(RETRY_SECONDS)

    def _follow(self) -> None:
        from stoplab.emulation.running import attach

        while not self._closing.is_set():
            try:
                with attach(self._name) as running, ThreadPoolExecutor(1) as keeper, running.steps() as reader:
                    self._observe(running, reader, keeper)
            except StoplabError as error:
                gone = f"The lab '{self._name}' has gone away. What was seen of it stays here."
                self._report(str(error) if self._name in _running_labs() else gone)
                self._closing.wait(RETRY_SECONDS)

    def _observe(self, running: "RunningLab", reader: "StepReader", keeper: ThreadPoolExecutor) -> None:
        """Read the state in each step, on time. The step's counts come later, and `keeper` waits for them."""
        clock, index, kept = running.clock, running.clock.now() + 1, deque[Future[None]]()
        while not self._closing.wait(clock.end(index) - (1 - LOOK_AT) * clock.step_seconds - time.time()):
            kept.append(keeper.submit(self._keep, running, reader, index, self._state(running)))
            while kept and kept[0].done():
                kept.popleft().result()
            index = max(index + 1, clock.now() - 100)  # after a laptop's sleep, the steps between are lost anyway

    def _state(self, running: "RunningLab") -> "State | None":
        """None if part of the lab is down while the rest still sends counts."""
        from stoplab.emulation.running import attach

        try:
            state = running.state()
        except StoplabError as error:
            with attach(self._name) as now:
                if now.record.launch != running.record.launch:
                    raise
            self._report(str(error))
            return None
        self._report("")
        return state

    def _keep(self, running: "RunningLab", reader: "StepReader", index: int, state: "State | None") -> None:
        step = reader.get(index)
        events = step.events
        with self._lock:
            current = self._episodes[-1]
            key = (running.record.launch, state.episode if state else current.key[1])
            if key != current.key or len(current) == EPISODE_ROWS:
                reset = current.key[0] == key[0] and current.key != key
                if not len(current):
                    self._episodes.pop()
                self._episodes.append(Watched(current.number + bool(len(current)), running.provenance, key))
                while sum(map(len, self._episodes)) > KEPT_ROWS:
                    self._episodes.popleft()
                if reset:  # this step is half of each episode
                    return
            self._episodes[-1].add(step, events, running.clock, state)
            self.revision += 1

    def _report(self, problem: str) -> None:
        with self._lock:
            self.revision += problem != self._problem
            self._problem = problem
