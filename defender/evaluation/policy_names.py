"""Policies by name: a policy file, a baseline, or a user's own object."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from stoplab.common.errors import StoplabError, choices
from stoplab.defender.evaluation.baselines import BASELINES, baseline
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.model_file import load_model
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.policy_file import read_policy
from stoplab.defender.problem.rules import Custom


def needs_model(spec: object) -> bool:
    """Whether it names a baseline or a user's object, and not a file."""
    return isinstance(spec, str) and (spec in BASELINES or spec.startswith("py:"))


def load_policy(spec: str | Path, model: Model | str | Path | None = None) -> Policy:
    """The policy of a file, of a baseline's name or of ``py:module:object``.

    A file carries its own model. The other two run the filter of `model`.
    """
    model = load_model(model) if isinstance(model, str | Path) else model
    if isinstance(spec, str) and needs_model(spec):
        if model is None:
            raise StoplabError(f"The policy '{spec}' carries no model. Name one with --model.")
        return baseline(spec, model) if spec in BASELINES else Policy(model, Custom(agent=_user_object(spec)), spec)
    if not Path(spec).exists():
        raise StoplabError(f"'{spec}' is no policy file, baseline or py:module:object. {choices(str(spec), BASELINES)}")
    policy = read_policy(Path(spec))
    if model and model.stops < policy.model.stops and (rule := policy.rule.with_stops(model.stops)):
        fitted = replace(model, observations=policy.model.observations, provenance=policy.model.provenance)
        return replace(policy, model=fitted, rule=rule)
    return policy


def _user_object(spec: str) -> Any:
    """The object that ``py:module:object`` names, or an instance if it is a class."""
    module, _, name = spec.removeprefix("py:").partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise StoplabError(f"Write '{spec}' as py:module:object, such as py:my_policy:MyPolicy for ./my_policy.py.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = vars(importlib.import_module(module))
    except (ImportError, SyntaxError) as error:
        raise StoplabError(f"Cannot import '{module}' from this folder or PYTHONPATH: {error}.") from error
    if name not in found:
        public = [each for each in found if not each.startswith("_")]
        raise StoplabError(f"The module '{module}' has no '{name}'. {choices(name, public)}")
    try:
        return found[name]() if isinstance(found[name], type) else found[name]
    except TypeError as error:
        raise StoplabError(f"Cannot call {name}() without arguments: {error}. Name an instance instead.") from error
