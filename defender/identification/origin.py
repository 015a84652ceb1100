"""What a model inherits from its traces: where they came from, and how often an intrusion starts."""

import math
from collections.abc import Sequence
from typing import Any

from stoplab.common.errors import StoplabError
from stoplab.defender.identification.runs import Runs
from stoplab.traces.trace import Trace

LAB_PROBABILITY = 0.01
RAREST = 1e-5
_INHERITED = ("lab", "ids", "rules", "logs", "attacker", "pipeline", "seed")
_MUST_AGREE = {"step_seconds": "step lengths", "ids": "IDSs", "logs": "channel definitions (ingest's options)"}


def shared_provenance(traces: Sequence[Trace], step_seconds: float | None = None) -> dict[str, Any]:
    """Each key's value, or the list of its values if the traces differ in it."""
    if step_seconds is not None and not 0 < step_seconds < math.inf:
        raise StoplabError("The step must be longer than 0, such as --step 30s.")
    found = {key: [trace.provenance.get(key) for trace in traces] for key in _INHERITED}
    found["step_seconds"] = [step_seconds, *(trace.step_seconds for trace in traces)]
    shared = {}
    for key, values in found.items():
        distinct = [value for at, value in enumerate(values) if value is not None and value not in values[:at]]
        if len(distinct) > 1 and key in _MUST_AGREE:
            raise StoplabError(
                f"One model cannot have two {_MUST_AGREE[key]}: {distinct[0]} and {distinct[1]}. "
                "Identify from traces that were made alike."
            )
        if distinct:
            shared[key] = distinct if len(distinct) > 1 else distinct[0]
    return shared


def start_probability(traces: Sequence[Trace], quiet: Runs, intrusions: Runs) -> tuple[float, str]:
    """`p` and where it is from. A lab trace is half intrusion by design, so its counts say nothing about `p`."""
    stated = [p for trace in traces if (p := trace.provenance.get("intrusion_probability")) is not None]
    if any(p != stated[0] or not isinstance(p, int | float) for p in stated):
        raise StoplabError(f"The traces do not state one intrusion probability: {stated}. Choose it with --p.")
    if stated:
        return float(stated[0]), "the traces' provenance"
    if any(trace.from_lab for trace in traces) or not quiet.rows > 2 * intrusions.rows:
        return LAB_PROBABILITY, "the default, since the traces are recorded experiments"
    return min(max(max(intrusions.onsets, 1) / (quiet.rows + 1), RAREST), 0.5), "the intrusions per quiet step"
