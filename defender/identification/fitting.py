"""From traces to a model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from stoplab.common.errors import StoplabError, choices
from stoplab.defender.identification.choice import Choice, choose
from stoplab.defender.identification.kinds import KINDS, Fit, fit, observations_of
from stoplab.defender.identification.origin import shared_provenance, start_probability
from stoplab.defender.identification.quiet_days import try_quiet_days
from stoplab.defender.identification.runs import Runs, cut, gather
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.threads import one_thread
from stoplab.traces.trace import Trace


@dataclass(frozen=True)
class Identification:
    """A model, with the runs that it was fitted to and the choice that led to it."""

    model: Model
    choice: Choice
    quiet: Runs
    intrusions: Runs

    def model_of(self, fitted: Fit) -> Model:
        """The same stopping problem with other observations."""
        steps = self.quiet.steps
        return replace(self.model, observations=observations_of(fitted, steps.channels, steps.bins))


def identify(
    traces: Trace | Sequence[Trace],
    stops: int = 1,
    *,
    kind: str = "auto",
    intrusion_probability: float | None = None,
    channels: Sequence[str] | None = None,
    step_seconds: float | None = None,
) -> Model:
    """Fit a model with the paper's rewards. The same traces always give the same model.

    `kind` is a key of `KINDS`, or "auto" for the simplest that no other clearly beats on held-out episodes.
    """
    return identification(traces, stops, kind, intrusion_probability, channels, step_seconds).model


@one_thread()
def identification(
    traces: Trace | Sequence[Trace],
    stops: int = 1,
    kind: str = "auto",
    intrusion_probability: float | None = None,
    channels: Sequence[str] | None = None,
    step_seconds: float | None = None,
    quiet_days: bool = True,
) -> Identification:
    """As `identify`. Without `quiet_days`, the model lacks what a budget of false stops needs."""
    traces = [traces] if isinstance(traces, Trace) else traces
    if kind != "auto" and kind not in KINDS:
        raise StoplabError(f"There is no kind of model '{kind}'. {choices(kind, ['auto', *KINDS])}")
    provenance = shared_provenance(traces, step_seconds)
    steps = gather(traces, channels)
    quiet, intrusions = cut(steps)
    if not quiet.rows:
        raise StoplabError("No step is labelled quiet (intrusion 0). Add a trace with quiet steps.")
    if not intrusions.rows and kind not in ("auto", "phases"):
        raise StoplabError(f"The kind '{kind}' needs steps labelled as intrusion. Add some, or leave --kind out.")
    p, p_from = intrusion_probability, "the caller"
    if p is None:
        p, p_from = start_probability(traces, quiet, intrusions)

    choice = choose(quiet, intrusions, kind)
    observations = observations_of(fit(choice.design, quiet, intrusions), steps.channels, steps.bins)
    provenance["intrusion_probability"] = p
    provenance["identification"] = asdict(choice.design) | {
        "quiet_steps": quiet.rows,
        "intrusion_steps": intrusions.rows,
        "intrusions": intrusions.onsets,
        "unlabelled_taken_as_quiet": any(trace.unlabelled for trace in traces),
        "intrusion_probability_from": p_from,
    }
    model = Model(observations, p, stops, provenance=provenance)
    if quiet_days and "step_seconds" in provenance and not any(trace.from_lab for trace in traces):
        record = try_quiet_days(model, choice.design, quiet, intrusions)
        model = replace(model, provenance=provenance | ({"quiet_days": record.model_dump()} if record else {}))
    return Identification(model, choice, quiet, intrusions)
