"""A policy that watches live logs. It only advises."""

import hashlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import msgspec

from stoplab.common.errors import StoplabError
from stoplab.common.files import write_text
from stoplab.defender.problem.fit import misfits
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.policy_file import identity
from stoplab.sensors.channels import Channels
from stoplab.sensors.dates import SECOND, time_zone
from stoplab.sensors.follow.live_logs import LiveLogs, Progress, live_names
from stoplab.sensors.formats.table import named_layout
from stoplab.sensors.ingest.ingestion import DEFAULT_STEP, step_micros
from stoplab.watching.advice import Adviser, Memory

FORMAT = 1
_POLL = 0.1  # seconds
_GRACE = 1.0  # seconds, at most, for which an ended step waits for lines still on their way to the file


@dataclass
class _Version:
    format: int


@dataclass
class _State:
    format: int
    policy: str  # a digest; the memory is of no use to another policy
    step: int  # microseconds
    progress: Progress
    memory: Memory


def watch(
    logs: Sequence[str | Path],
    policy: Policy,
    *,
    step: float | None = None,
    cool_down: float = 600.0,
    state: str | Path | None = None,
    from_start: bool = False,
    once: bool = False,
    timezone: str | None = None,
    columns: str | None = None,
    seed: int = 0,
    halt: threading.Event | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> Iterator[dict[str, Any]]:
    """Yield the advice of each step as it ends, until `halt` is set. Without a `state` file, nothing is remembered.

    The other arguments are the options of ``stoplab watch``, with lengths of time in seconds.
    """
    halt = halt or threading.Event()
    length, digest = _step_length(policy, step, say), identity(policy)
    channels, fitted_zone = _channels(policy)
    zone = time_zone(timezone or fitted_zone or "local")
    layout = named_layout(columns) if columns else None

    def step_now(lag: float = 0.0) -> int:
        return round((time.time() - lag) * SECOND) // length

    with _locked(state) if state else nullcontext():
        progress, memory = Progress(None if from_start else step_now()), None
        if saved := _load(state):
            progress, memory = _resumed(saved, policy, length)
            say(
                f"Going on from {state}."
                if memory
                else f"Going on from {state}, with a fresh belief: the policy is new."
            )
        with closing(LiveLogs(logs, channels, length, zone, layout, progress, say)) as live:
            _check_feeds(live, policy, say)
            adviser = Adviser(policy, length, math.ceil(cool_down * SECOND / length), seed, memory)

            def save() -> None:
                if state:
                    now = _State(FORMAT, digest, length, live.progress(), adviser.memory())
                    write_text(state, msgspec.json.encode(now).decode())

            save()
            say(f"Watching, in steps of {length / SECOND:g} s. This only advises, and blocks nothing.")
            while True:
                end = step_now(0 if once else min(_GRACE, length / SECOND / 2))
                live.read(step_now())
                advised = False
                for each in live.steps(step_now() + 1 if live.ended else end):
                    yield adviser.advise(each)
                    advised = True
                    if halt.is_set():
                        break
                last = once or live.ended or halt.is_set()
                if advised or last:
                    save()
                if last:
                    return
                time.sleep(min(_POLL, length / SECOND / 2))


def default_state(logs: Sequence[str | Path], policy: str) -> Path:
    """Where the command keeps its place, for these logs and this policy."""
    names = [*live_names(logs), str(Path(policy).absolute()) if Path(policy).exists() else policy]
    try:
        folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "stoplab"
    except RuntimeError:
        raise StoplabError("This user has no home in which to keep a state. Choose a place with --state.") from None
    return folder / f"watch-{hashlib.sha256(repr(names).encode()).hexdigest()[:16]}.json"


def _step_length(policy: Policy, step: float | None, say: Callable[[str], None]) -> int:
    fitted = policy.model.provenance.get("step_seconds")
    if not isinstance(fitted, int | float):
        fitted = None
    if step is None and not fitted:
        say(f"The policy does not say how long its steps are. Taking {DEFAULT_STEP:g} s; --step sets another.")
    for misfit in misfits(policy.model, {"step_seconds": step}):
        say(f"{misfit} With another --step, its beliefs do not hold.")
    return step_micros(step if step is not None else fitted or DEFAULT_STEP)


def _channels(policy: Policy) -> tuple[Channels, str | None]:
    """How `ingest` counted for this policy, and in which zone."""
    logs = policy.model.provenance.get("logs") or {}
    try:
        channels, zone = msgspec.convert(logs, Channels), msgspec.convert(logs.get("timezone"), str | None)
    except msgspec.ValidationError as error:
        raise StoplabError(f"The policy's provenance has a damaged entry 'logs': {error}. Solve it again.") from None
    policy.model.columns_in(channels.names)
    return channels, zone


def _check_feeds(live: LiveLogs, policy: Policy, say: Callable[[str], None]) -> None:
    unfed = [name for name in policy.model.channels if not live.reports(name)]
    if len(unfed) == len(policy.model.channels):
        raise StoplabError(f"The policy counts {', '.join(unfed)}, and none of these logs has any. Name its logs.")
    if unfed:
        say(f"None of these logs has {', '.join(unfed)}, which will be missing from every step.")


def _first_digest(policy: Policy) -> str:
    """What the states of release 0.1.0 hold in place of the policy's identity."""
    model = policy.model
    facts = repr((policy.name, policy.thresholds, model.channels, model.stops, model.intrusion_probability))
    return hashlib.sha256(facts.encode() + model.observations.likelihoods().tobytes()).hexdigest()


def _resumed(saved: _State, policy: Policy, length: int) -> tuple[Progress, Memory | None]:
    progress = saved.progress
    if saved.step != length and progress.next_step is not None:
        progress.next_step = progress.next_step * saved.step // length
        progress.pending = [(progress.next_step, [cause for _, causes in progress.pending for cause in causes])]
    same = saved.step == length and saved.policy in (identity(policy), _first_digest(policy))
    return progress, saved.memory if same else None


def _load(path: str | Path | None) -> _State | None:
    if not path or not Path(path).exists():
        return None
    try:
        content = Path(path).read_bytes()
        if msgspec.json.decode(content, type=_Version).format > FORMAT:
            raise StoplabError(f"{path} was written by a newer release. Upgrade Stoplab, or choose another --state.")
        return msgspec.json.decode(content, type=_State)
    except (OSError, msgspec.DecodeError) as error:
        raise StoplabError(
            f"{path} is not a state of `watch`: {error}. Remove it, or choose another --state."
        ) from None


def _locked(state: str | Path) -> AbstractContextManager[object]:
    """Two watchers with one state would each undo the other's."""
    path = Path(f"{state}.lock")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # a state holds addresses from the logs
        # A generator may be resumed, and so end, in another thread.
        return filelock.FileLock(path, thread_local=False).acquire(blocking=False)
    except filelock.Timeout:
        raise StoplabError(f"Another `watch` is using {state}. End it, or choose another --state.") from None
    except OSError as error:
        raise StoplabError(f"Cannot write {state}: {error.strerror}. Choose another place with --state.") from None
