"""Recording labelled steps from a lab.

Each episode has a quiet part and an intrusion of about the same length. In half of them, stops are taken along the
way, because stops change the traffic and a model has to know how. The last stop, which would end the episode, never is.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stoplab.common import engine
from stoplab.common.errors import StoplabError
from stoplab.defender.problem.policy import Policy
from stoplab.emulation.attackers import Attacker, load_attacker
from stoplab.emulation.running import RunningLab
from stoplab.emulation.stops import stop_sequence
from stoplab.experiments.live import LiveDefender, LiveEpisode, Progress
from stoplab.stream.recorder import Recorder, check_recording
from stoplab.traces.trace import MAX_ROWS, Trace

PART_STEPS = (20, 60)  # the length of an episode's quiet part, and of its intrusion
# A trace can be continued only by a run that agrees with it in these.
SETTINGS = ("lab", "ids", "rules", "step_seconds", "clients", "topology", "attacker", "stop_actions", "policy")


def collect(
    running: RunningLab | Sequence[RunningLab],
    attacker: str | Path | Attacker = "novice",
    steps: int = 1000,
    *,
    out: str | Path | None = None,
    policy: Policy | None = None,
    stops: int | None = None,
    stop_actions: Sequence[str] | None = None,
    intrusion_probability: float = 0.01,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    force: bool = False,
    progress: Progress = lambda done, total: None,
    say: engine.Say = engine.quiet,
) -> Trace:
    """Record `steps` steps from one lab, or from several like ones side by side.

    With `out`, each step is written as it ends, and the same call goes on with a trace that was left unfinished.
    `resume` also lengthens a finished one. With `policy`, the policy and not chance decides when the stops come.
    """
    labs = [running] if isinstance(running, RunningLab) else list(running)
    attacker = load_attacker(attacker)
    if not 2 <= steps <= MAX_ROWS:
        raise StoplabError(f"A trace has from 2 to {MAX_ROWS:,} steps.")
    if not 0 < intrusion_probability < 1:
        raise StoplabError("The intrusion probability lies between 0 and 1, such as 0.01.")
    count = policy.model.stops if policy else stops or len(stop_actions or ()) or attacker.stops
    actions = stop_sequence(labs[0].lab, count, stop_actions)
    attacker.script(labs[0].lab, 0, seed, repeats=True)  # refuses unknown hosts before a file is touched
    defenders = [LiveDefender(policy, lab, force) if policy else None for lab in labs]
    provenance = labs[0].provenance | {"attacker": attacker.name, "stop_actions": list(actions), "stops": count}
    provenance |= {"policy": policy and policy.name, "intrusion_probability": intrusion_probability}
    provenance |= {"seed": seed, "steps": steps}
    with ExitStack() as held:
        for lab in labs:
            held.enter_context(lab.exclusively())
        path = Path(out or Path(held.enter_context(TemporaryDirectory())) / "trace.csv")
        continued = _continues(path, provenance, resume, overwrite)
        recorder = held.enter_context(Recorder(path, provenance, continued))
        if continued:
            say(f"Going on after the {recorder.rows:,} steps in {path}")
        run = _Run(attacker, actions, seed, recorder, steps - recorder.rows, len(labs))
        with ThreadPoolExecutor(len(labs)) as pool:
            jobs = [pool.submit(run.record, lab, defender) for lab, defender in zip(labs, defenders, strict=True)]
            try:
                while wait(jobs, 0.25, FIRST_EXCEPTION).not_done and not any(j.done() and j.exception() for j in jobs):
                    progress(recorder.rows, steps)
            finally:
                run.halted.set()
        for job in jobs:
            job.result()
        return recorder.finish()


def _continues(path: Path, provenance: dict[str, Any], resume: bool, overwrite: bool) -> bool:
    if not (found := check_recording(path, overwrite=overwrite)):
        return False
    rows, before = found
    differing = [key for key in SETTINGS if before.get(key) != provenance[key]]
    if not differing and (resume or rows < before.get("steps", 0)):
        return True
    if resume:
        raise StoplabError(f"{path} cannot be continued: it differs from this run in {', '.join(differing)}.")
    lengthen = "" if differing else " --resume with more --steps lengthens it."
    raise StoplabError(f"{path} exists already. Choose another name, or pass --overwrite to replace it.{lengthen}")


class _Run:
    def __init__(
        self, attacker: Attacker, actions: Sequence[str], seed: int, recorder: Recorder, steps: int, labs: int
    ) -> None:
        self.halted = threading.Event()
        self._attacker, self._actions, self._recorder = attacker, actions, recorder
        self._random = np.random.default_rng([seed, recorder.rows])
        self._unplanned = steps
        self._longest = max(2 * PART_STEPS[0], steps // labs)  # so that a short run too keeps every lab busy
        self._planned = 0  # episodes
        self._lock = threading.Lock()

    def record(self, running: RunningLab, defender: LiveDefender | None) -> None:
        with running.steps() as steps:
            while not self.halted.is_set() and (plan := self._plan()):
                start, rows, stop_rows, seed = plan
                with LiveEpisode(running, steps, self._attacker, self._actions, start, seed, self._recorder) as episode:
                    if defender:
                        defender.begin(seed)
                    while episode.rows < rows and not self.halted.is_set():
                        row = episode.observe()
                        if len(episode.stops) + 1 < len(self._actions) and (
                            defender.decide(row) if defender else episode.rows - 1 in stop_rows
                        ):
                            episode.stop()
        running.reset()

    def _plan(self) -> tuple[int, int, list[int], int] | None:
        """The next episode's first row of intrusion, its length, the rows of its stops, and its seed."""
        with self._lock:
            if self._unplanned <= 0:
                return None
            random = self._random
            rows = min(2 * int(random.integers(*PART_STEPS, endpoint=True)), self._longest)
            if self._unplanned - rows < 2 * PART_STEPS[0]:
                rows = self._unplanned
            self._unplanned -= rows
            self._planned += 1
            start = (rows + 1) // 2
            # A policy's stops come close together, mostly just after the start and now and then too early.
            first = random.integers(start) if random.random() < 0.25 else start - 1 + random.geometric(0.15)
            stop_rows = first + np.cumsum([0, *random.geometric(0.25, len(self._actions))])
            return start, rows, [] if self._planned % 2 else stop_rows.tolist(), int(random.integers(2**63))
