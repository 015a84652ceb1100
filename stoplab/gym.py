"""Registers ``Stopping-v0`` with Gymnasium: ``gymnasium.make("stoplab.gym:Stopping-v0", model="three-stops")``."""

from pathlib import Path
from typing import Any

import gymnasium

from stoplab.defender.environment import StoppingEnv
from stoplab.defender.model import Model
from stoplab.defender.model_file import load_model
from stoplab.defender.sources import TraceSource
from stoplab.defender.vector_environment import StoppingVectorEnv
from stoplab.errors import StoplabError
from stoplab.stream.trace import Trace, read_trace

ENVIRONMENT = "Stopping-v0"
DEFAULT_MODEL = "three-stops"


def _model(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def make_env(
    model: Model | str | Path = DEFAULT_MODEL, trace: Trace | str | Path | None = None, **options: Any
) -> StoppingEnv:
    """An environment over the simulator, over `trace`, or over a `source` such as a live lab."""
    if trace is not None:
        if "source" in options:
            raise StoplabError("Give a trace or a source, not both.")
        options["source"] = TraceSource(trace if isinstance(trace, Trace) else read_trace(trace))
    return StoppingEnv(_model(model), **options)


def make_vector_env(model: Model | str | Path = DEFAULT_MODEL, **options: Any) -> StoppingVectorEnv:
    return StoppingVectorEnv(_model(model), **options)


# The environment checks the order of calls itself, so it does without the wrappers that would slow each step.
gymnasium.register(
    ENVIRONMENT, make_env, vector_entry_point=make_vector_env, order_enforce=False, disable_env_checker=True
)
