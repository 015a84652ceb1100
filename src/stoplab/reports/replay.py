"""A replay as plain values, with what is needed to look each stop up in the logs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stoplab.defender.evaluation.replay import Replayed, Stop
from stoplab.traces.events import explain
from stoplab.traces.trace import Trace


def describe_replay(trace: Trace, episodes: Sequence[Replayed], path: str | Path) -> dict[str, Any]:
    """What `replay` found in `trace`. The top signatures and sources come from the events beside its `path`."""
    spans = [(each.episode, *trace.step[[stop.since, stop.row]].tolist()) for each in episodes for stop in each.stops]
    causes = iter(explain(path, spans))
    delays = [episode.delay for episode in episodes if episode.delay is not None]
    return {
        "episodes": [
            {
                "episode": episode.episode,
                "stops": [_stop(trace, stop) | next(causes) for stop in episode.stops],
                "false_stops": episode.false_stops,
                "delay": episode.delay,
                "intrusion_steps": episode.intrusion_steps,
            }
            for episode in episodes
        ],
        "false_stops": sum(episode.false_stops for episode in episodes),
        "intrusions": sum(episode.intrusion_steps > 0 for episode in episodes),
        "found": len(delays),
        "mean_delay": sum(delays) / len(delays) if delays else None,
        "unlabelled_taken_as_quiet": trace.unlabelled,
    }


def _stop(trace: Trace, stop: Stop) -> dict[str, Any]:
    time, counts = trace.time, zip(trace.channels, trace.counts[stop.row].tolist(), strict=True)
    return {
        "step": int(trace.step[stop.row]),
        "time": None if time is None or np.isnat(time[stop.row]) else time[stop.row].item().isoformat() + "Z",
        "belief": stop.belief,
        "stops_left": stop.stops_left,
        "intrusion": stop.intrusion,
        "counts": {name: count if count >= 0 else None for name, count in counts},
        "since_step": int(trace.step[stop.since]),
    }
