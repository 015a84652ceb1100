"""An episode, and one step of it, as the plain values that the page draws."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoplab.dashboard.events import EventLog
from stoplab.dashboard.runs import Run
from stoplab.dashboard.sources import ExaminedEpisode, topology
from stoplab.defender.problem.model import MAX_STOPS, Model
from stoplab.defender.problem.observations import Integers


def describe_episode(episode: ExaminedEpisode, model: Model | None) -> dict[str, Any]:
    rows, counts = episode.rows, _counts(episode)
    return {
        "episode": episode.number,
        "name": episode.name,
        "rows": len(rows),
        "first_step": rows.step[0] if len(rows) else 0,
        "skipped": _column(rows.step - rows.step[:1] - np.arange(len(rows))),  # steps that have no row, so far
        "channels": rows.channels,
        "counts": [_column(each) for each in counts.T],
        "intrusion": _column(rows.intrusion),
        "intrusion_start": next(iter(np.flatnonzero(rows.intrusion == 1)), None),
        "recorded_stops": [] if episode.simulated else np.flatnonzero(np.diff(rows.stops_in_force) > 0),
        "afresh": None if episode.simulated else episode.afresh,
        "topology": topology(rows),
        "runs": [_describe_run(run, model, counts) for run in episode.runs if model],
    }


def describe_step(episode: ExaminedEpisode, row: int) -> dict[str, Any] | None:
    rows = episode.rows
    if not len(rows):
        return None
    row = min(row, len(rows) - 1)
    events, absent = (EventLog(), episode.events) if isinstance(episode.events, str) else (episode.events, None)
    pending = not (absent or events.complete)
    name, step = rows.episode[row], int(rows.step[row])
    return {
        "step": step,
        "time": None if rows.time is None or np.isnat(rows.time[row]) else str(rows.time[row].astype("datetime64[s]")),
        "late": rows.late is not None and bool(rows.late[row]),
        "intrusion": None if rows.intrusion[row] < 0 else bool(rows.intrusion[row]),
        "counts": _counts(episode)[row],
        "decisions": [run.decision(row) for run in episode.runs],
        "reasons": episode.runs[0].reasons(row) if episode.runs else None,
        "action": None if rows.attacker_action is None else rows.attacker_action[row],
        "compromised": events.compromised(name, step),
        "stops_in_force": events.stop_names(name, min(rows.stops_in_force[row], MAX_STOPS)),
        "alerts": events.alerts(name, step),
        "no_alerts": absent or ("Reading the trace's events…" if pending else "No alert and no login in this step."),
        "pending": pending,
    }


def _counts(episode: ExaminedEpisode) -> Integers:
    """A simulated stop changes the counts after it. Those on show are the first policy's, for as long as it ran."""
    if not episode.simulated:
        return episode.rows.counts
    own = episode.runs[0].rows.counts
    return np.vstack([own, episode.rows.counts[len(own) :]])


def _describe_run(run: Run, model: Model, counts: Integers) -> dict[str, Any]:
    own, rewards = run.rows.counts, run.rewards_so_far(model)
    states, steps = run.rows.intrusion, run.rows.step
    hits = run.stop_rows[states[run.stop_rows] == 1]
    return {
        "label": run.policy.name,
        "false_stops": np.count_nonzero(states[run.stop_rows] == 0),
        "delay": steps[hits[0]] - steps[np.argmax(states == 1)] if len(hits) else None,
        "thresholds": run.policy.thresholds,
        "most_stops": run.policy.model.stops,
        "stops": run.stop_rows,
        "belief": _column(run.beliefs),
        "probability": _column(run.stop_probabilities),
        "stops_left": _column(run.stops_left),
        "reward": None if rewards is None else _column(rewards),
        "counts": None if np.array_equal(own, counts[: len(own)]) else [_column(each) for each in own.T],
    }


def _column(values: NDArray[Any]) -> tuple[str, bytes]:
    """A type and the values in it, which the page reads faster than digits. Single precision will do for drawing."""
    small = values.dtype.kind == "i" and np.abs(values).max(initial=0) < 128
    return ("int8", values.astype("i1").tobytes()) if small else ("float32", values.astype("<f4").tobytes())
