"""From what the user named to a dashboard: its sources, their models and the policies to choose from."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from stoplab.common.bundled import bundled
from stoplab.common.errors import StoplabError
from stoplab.dashboard.examiner import Examiner, PolicyOption
from stoplab.dashboard.live import Labs
from stoplab.dashboard.server import serving
from stoplab.dashboard.sources import EpisodeSource, Recording, Simulator, misfit_notices
from stoplab.dashboard.whatif import solution
from stoplab.defender.evaluation.baselines import BASELINES, TUNED, baseline
from stoplab.defender.evaluation.policy_names import load_policy, needs_model
from stoplab.defender.identification.fitting import identification
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.model_file import load_model
from stoplab.defender.problem.policy import Policy
from stoplab.traces.files import read_trace
from stoplab.traces.trace import Trace

FIRST_MODEL = "three-channels"
OFFERED = ("shiryaev", "any-alert", *TUNED, "upper-bound")


def serve_dashboard(
    traces: Sequence[str | Path] = (),
    *,
    model: Model | str | Path | None = None,
    policies: Sequence[Policy | str | Path] = (),
    lab: str | None = None,
    port: int = 0,
    seed: int = 0,
) -> AbstractContextManager[str]:
    """Serve the policy examiner on 127.0.0.1 while a ``with`` block runs, and give the block its address.

    The model is `model`, or else the first policy's. The page opens on `lab`, or else on the first trace, or else on
    the simulator, and compares the first two policies.
    """
    if "ips" in policies:
        raise StoplabError("The ips baseline counts the packets that a lab's IPS drops. Use it with evaluate.")
    carried = {at: _own(spec) for at, spec in enumerate(policies) if not needs_model(spec)}
    if isinstance(model, str | Path):
        name, model = Path(model).stem, load_model(model)
    elif model is None and carried:
        name, model = next((f"model of {policy.name}", policy.model) for policy in carried.values())
    else:
        name = "your model"

    sources: dict[str, EpisodeSource] = {f"trace:{path}": _recording(Path(path), model) for path in traces}
    if model:
        sources[f"simulator:{name}"] = Simulator(model)
    else:
        names = sorted(bundled("model"), key=lambda each: each != FIRST_MODEL)
        sources |= {f"simulator:{each}": Simulator(load_model(each)) for each in names}
    labs = Labs(model)
    if lab is not None:
        labs.insist_on(lab)

    some_model = model or load_model(FIRST_MODEL)
    given = dict(
        _fixed(at, carried[at]) if at in carried else _named(str(spec), some_model, seed)
        for at, spec in enumerate(policies)
    )
    options = given | dict(_named(each, some_model, seed) for each in ("optimal", *OFFERED))
    opening = [next(iter(sources)) if lab is None else f"lab:{lab}", *(given or ["optimal"])]
    return serving(Examiner(sources, labs, options, opening, seed), port)


def _own(spec: Policy | str | Path) -> Policy:
    return spec if isinstance(spec, Policy) else replace(load_policy(spec), name=Path(spec).name)


def _fixed(position: int, policy: Policy) -> tuple[str, PolicyOption]:
    return f"given-{position + 1}", PolicyOption(policy.name, lambda _: policy, fixed=True)


def _named(spec: str, model: Model, seed: int) -> tuple[str, PolicyOption]:
    """The option for a baseline or of a user's own object, which is made anew for each model."""
    if spec == "optimal":
        return spec, PolicyOption(spec, lambda each: solution(each, seed).policy)
    if spec in BASELINES:
        return spec, PolicyOption(spec, partial(baseline, spec, seed=seed))
    policy = load_policy(spec, model)  # now, so that a mistake in its name ends the command
    return spec, PolicyOption(spec, lambda each: replace(policy, model=each))


def _recording(path: Path, model: Model | None) -> Recording:
    trace = read_trace(path)
    if not len(trace):
        raise StoplabError(f"{path} has no rows.")
    if model:
        try:
            model.columns_in(trace.channels)
        except StoplabError as misfit:
            raise StoplabError(f"{path} does not fit the model. {misfit}") from None
        return Recording(path, trace, model, misfit_notices(model, trace))
    return Recording(path, trace, *_fitted(trace))


def _fitted(trace: Trace) -> tuple[Model | None, list[str]]:
    """A model of another network would give a meaningless belief, so a trace that comes alone gets its own."""
    if not {0, 1} <= set(trace.intrusion.tolist()):
        return None, []
    notice = "The belief comes from a plain model fitted to this very trace. To judge a policy, start with --policy."
    return identification(trace, kind="plain", quiet_days=False).model, [notice]
