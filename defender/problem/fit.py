"""Whether a model, and so a policy, fits the counts of a trace, a lab or a log."""

import math
from collections.abc import Mapping
from typing import Any

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.model import Model

# With another step length or IDS, a count means something else. Trying a policy on another lab is an experiment.
_BINDING = {"step_seconds": "steps of {} s", "ids": "the IDS {}"}
_TELLING = _BINDING | {"lab": "the lab {}"}


def misfits(model: Model, conditions: Mapping[str, Any], keys: Mapping[str, str] = _TELLING) -> list[str]:
    """A sentence for each way in which counts with this provenance differ from those that the model was fitted to."""
    return [
        f"The model was identified with {what.format(fitted)}, and these counts are from {what.format(here)}."
        for key, what in keys.items()
        if (fitted := model.provenance.get(key)) and (here := conditions.get(key))
        if not any(_same(here, each) for each in (fitted if isinstance(fitted, list) else [fitted]))
    ]


def check_fit(model: Model, conditions: Mapping[str, Any], force: bool = False) -> None:
    if not force and (found := misfits(model, conditions, _BINDING)):
        raise StoplabError(f"{found[0]} Identify a model from such counts, or pass --force (force=True in Python).")


def _same(one: Any, other: Any) -> bool:
    return math.isclose(one, other) if isinstance(one, float) and isinstance(other, float) else bool(one == other)
