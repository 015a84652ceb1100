"""Registers ``Stopping-v0`` with Gymnasium: ``gymnasium.make("stoplab.gym:Stopping-v0", model="three-stops")``."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.model import Model, RewardFunction
from stoplab.defender.problem.model_file import load_model
from stoplab.defender.simulator.environment import StoppingEnv, View
from stoplab.defender.simulator.trace_source import TraceSource
from stoplab.defender.simulator.vector_environment import StoppingVectorEnv
from stoplab.defender.sources import Source
from stoplab.traces.files import read_trace
from stoplab.traces.trace import Trace

if TYPE_CHECKING:
    from stoplab.emulation.running import RunningLab

ENVIRONMENT = "Stopping-v0"
DEFAULT_MODEL = "three-stops"


def _model(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def make_env(
    model: Model | str | Path = DEFAULT_MODEL,
    observation: View = "belief",
    reward: RewardFunction | None = None,
    trace: Trace | str | Path | None = None,
    lab: "RunningLab | None" = None,
    attacker: str | Path = "novice",
    source: Source | None = None,
    force: bool = False,
) -> StoppingEnv:
    """An environment over the simulator, or else over a trace, a running lab or a source of your own."""
    if sum(each is not None for each in (trace, lab, source)) > 1:
        raise StoplabError("Give only one of trace, lab and source.")
    problem = _model(model)
    with ExitStack() as undo:
        if trace is not None:
            source = TraceSource(trace if isinstance(trace, Trace) else read_trace(trace))
        if lab is not None:
            from stoplab.experiments.live import LiveSource

            source = LiveSource(lab, attacker, problem.stops, problem.intrusion_probability)
            undo.callback(source.close)
        env = StoppingEnv(problem, source, observation, reward, force)
        undo.pop_all()
    return env


def make_vector_env(model: Model | str | Path = DEFAULT_MODEL, **options: Any) -> StoppingVectorEnv:
    return StoppingVectorEnv(_model(model), **options)


# The environment checks the order of calls itself, so it does without the wrappers that would slow each step.
gymnasium.register(
    ENVIRONMENT,
    "stoplab.gym:make_env",
    vector_entry_point=make_vector_env,
    order_enforce=False,
    disable_env_checker=True,
)
