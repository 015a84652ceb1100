from pathlib import Path
from typing import Annotated, Any

import typer

from stoplab.cli import output
from stoplab.cli.options import BaselineModel, Force, Json, PolicyName, Seed

SHOWN = 50  # rows of each table; --json has all


def command(
    trace: Annotated[Path, typer.Argument(help="A trace, as a .csv or .parquet file.")],
    policy: PolicyName,
    model: BaselineModel = None,
    force: Force = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run a policy over a recorded trace."""
    from stoplab import describe_replay, load_policy, read_trace, replay
    from stoplab.defender.evaluation.policy_names import needs_model
    from stoplab.defender.identification.fitting import identification

    recorded, fitted = read_trace(trace), None
    if not model and needs_model(policy):
        output.say("No --model is given, so one is fitted to this very trace, which flatters a policy that uses it.")
        fitted = identification(recorded, quiet_days=False).model
    values = describe_replay(recorded, replay(recorded, load_policy(policy, model or fitted), seed, force=force), trace)
    output.result(as_json, values, "" if as_json else _describe(values))


def _describe(values: dict[str, Any]) -> str:
    def top(stop: dict[str, Any], key: str) -> str:
        return output.printable(next((f"{each[key]} ({each['count']})" for each in stop[f"{key}s"]), ""))[:60]

    verdicts = {True: "intrusion", False: "false stop", None: "unlabelled"}
    stops = [
        (
            *(
                output.printable(str(episode["episode"]))[:60],
                stop["step"],
                stop["time"] or "",
                f"{stop['belief']:.4f}",
            ),
            *(verdicts[stop["intrusion"]], top(stop, "signature"), top(stop, "source")),
        )
        for episode in values["episodes"]
        for stop in episode["stops"]
    ]
    header = ["episode", "step", "time", "belief", "during", "top signature", "top source"]
    lines = [output.table(header, stops[:SHOWN]) if stops else "No stops."]
    if len(stops) > SHOWN:
        lines.append(f"And {len(stops) - SHOWN:,} more, which --json lists.")
    lines.append("False stops: {false_stops}. Intrusions found: {found} of {intrusions}.".format(**values))
    if values["found"]:
        lines[-1] += f" Mean delay: {values['mean_delay']:.3g} steps."
    if values["unlabelled_taken_as_quiet"]:
        lines.append("The trace has no labels, so it is taken as quiet and each stop as false.")
    return "\n".join(lines)
