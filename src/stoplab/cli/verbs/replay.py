"""``stoplab replay``"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stoplab.cli import output
from stoplab.cli.options import BaselineModel, Force, Json, Seed

if TYPE_CHECKING:
    from stoplab.defender.evaluation.replay import Replayed
    from stoplab.defender.problem.policy import Policy
    from stoplab.traces.trace import Trace

SHOWN = 50  # rows of each table; --json has all


def command(
    trace: Annotated[Path, typer.Argument(help="A trace, as a .csv or .parquet file.")],
    policy: Annotated[str, typer.Option(help="A policy file, a baseline's name or py:module:object.")],
    model: BaselineModel = None,
    force: Force = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run a policy over a recorded trace."""
    from stoplab.defender.evaluation.replay import replay
    from stoplab.traces.files import read_trace

    recorded = read_trace(trace)
    episodes = replay(recorded, _policy(policy, model, recorded), seed, force=force)
    stops = iter(_stops(trace, recorded, episodes))
    rows: list[dict[str, Any]] = [
        {
            "episode": episode.episode,
            "stops": [next(stops) for _ in episode.stops],
            "false_stops": episode.false_stops,
            "delay": episode.delay,
            "intrusion_steps": episode.intrusion_steps,
        }
        for episode in episodes
    ]
    delays = [episode.delay for episode in episodes if episode.delay is not None]
    values = {
        "episodes": rows,
        "false_stops": sum(episode.false_stops for episode in episodes),
        "intrusions": sum(episode.intrusion_steps > 0 for episode in episodes),
        "found": len(delays),
        "mean_delay": sum(delays) / len(delays) if delays else None,
        "unlabelled_taken_as_quiet": recorded.unlabelled,
    }
    output.result(as_json, values, "" if as_json else _describe(values))


def _policy(spec: str, model: str | None, trace: "Trace") -> "Policy":
    from stoplab.defender.evaluation.policy_names import load_policy, needs_model
    from stoplab.defender.identification.fitting import identification

    if model or not needs_model(spec):
        return load_policy(spec, model)
    output.say("No --model is given, so one is fitted to this very trace, which flatters a policy that uses it.")
    return load_policy(spec, identification(trace, quiet_days=False).model)


def _stops(path: Path, trace: "Trace", episodes: list["Replayed"]) -> list[dict[str, Any]]:
    """Each stop, with what is needed to look it up in the logs."""
    import numpy as np

    from stoplab.traces.events import explain

    stops = [(episode.episode, stop) for episode in episodes for stop in episode.stops]
    spans = [(episode, int(trace.step[stop.since]), int(trace.step[stop.row])) for episode, stop in stops]

    def time(row: int) -> str | None:
        if trace.time is None or np.isnat(moment := trace.time[row]):
            return None
        return moment.item().isoformat() + "Z"

    return [
        {
            "step": last,
            "time": time(stop.row),
            "belief": stop.belief,
            "stops_left": stop.stops_left,
            "intrusion": stop.intrusion,
            "counts": {name: n if n >= 0 else None for name, n in zip(trace.channels, counts, strict=True)},
            "since_step": first,
            **causes,
        }
        for (_, stop), (_, first, last), causes in zip(stops, spans, explain(path, spans), strict=True)
        for counts in [trace.counts[stop.row].tolist()]
    ]


def _describe(values: dict[str, Any]) -> str:
    def printable(text: object) -> str:
        return "".join(char if char.isprintable() else "?" for char in str(text))[:60]

    def top(stop: dict[str, Any], key: str) -> str:
        return printable(next((f"{each[key]} ({each['count']})" for each in stop[f"{key}s"]), ""))

    verdicts = {True: "intrusion", False: "false stop", None: "unlabelled"}
    stops = [
        (
            *(printable(episode["episode"]), stop["step"], stop["time"] or "", f"{stop['belief']:.4f}"),
            *(verdicts[stop["intrusion"]], top(stop, "signature"), top(stop, "source")),
        )
        for episode in values["episodes"]
        for stop in episode["stops"]
    ]
    header = ["episode", "step", "time", "belief", "during", "top signature", "top source"]
    lines = [output.table(header, stops[:SHOWN]) if stops else "No stops."]
    if len(stops) > SHOWN:
        lines.append(f"And {len(stops) - SHOWN:,} more, which --json lists.")
    lines.append(
        f"False stops: {values['false_stops']}. Intrusions found: {values['found']} of {values['intrusions']}."
    )
    if values["found"]:
        lines[-1] += f" Mean delay: {values['mean_delay']:.3g} steps."
    if values["unlabelled_taken_as_quiet"]:
        lines.append("The trace has no labels, so it is taken as quiet and each stop as false.")
    return "\n".join(lines)
