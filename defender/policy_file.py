"""Policies by name: a policy file, a baseline, or a user's own object."""

import importlib
import pkgutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from stoplab.defender.baselines import BASELINES, baseline
from stoplab.defender.model import Model
from stoplab.defender.model_file import (
    FORMAT,
    ModelSection,
    Section,
    build_model,
    describe_model,
    read_versioned,
    write_versioned,
)
from stoplab.defender.policy import Policy
from stoplab.defender.rules import Custom
from stoplab.errors import StoplabError, choices

# The rules that a file may hold, by kind. Each is imported only when a file names it.
RULES = {
    "thresholds": "stoplab.defender.rules:Thresholds",
    "stopping-sets": "stoplab.defender.rules:StoppingSets",
    "mixed": "stoplab.defender.game.mixed:Mixed",
    "moving-sum": "stoplab.defender.rules:MovingSum",
    "cusum": "stoplab.defender.rules:Cusum",
    "upper-bound": "stoplab.defender.rules:UpperBound",
    "ips": "stoplab.defender.rules:Ips",
}


class _PolicySection(Section):
    format: int = FORMAT
    provenance: dict[str, Any] = Field(default_factory=dict)
    name: str = "policy"
    model: ModelSection


def load_policy(spec: str | Path, model: Model | None = None) -> Policy:
    """The policy of a file, of a baseline's name or of ``py:module:object``.

    A file carries its own model. The other two run the filter of `model`.
    """
    if isinstance(spec, str) and (spec in BASELINES or spec.startswith("py:")):
        if model is None:
            raise StoplabError(f"The policy '{spec}' carries no model. Name one with --model.")
        return baseline(spec, model) if spec in BASELINES else Policy(model, Custom(agent=_user_object(spec)), spec)
    if not Path(spec).exists():
        raise StoplabError(f"'{spec}' is no policy file, baseline or py:module:object. {choices(str(spec), BASELINES)}")
    policy = _read(Path(spec))
    if model and model.stops < policy.model.stops and (rule := policy.rule.with_stops(model.stops)):
        fitted = replace(model, observations=policy.model.observations, provenance=policy.model.provenance)
        return replace(policy, model=fitted, rule=rule)
    return policy


def save_policy(policy: Policy, path: str | Path) -> None:
    rule = policy.rule.model_dump(exclude_none=True) if not isinstance(policy.rule, Custom) else {}
    if rule.get("kind") not in RULES:
        raise StoplabError(f"The policy '{policy.name}' is code, and a policy file holds none.")
    content = {"provenance": policy.provenance, "name": policy.name, "rule": rule}
    write_versioned(path, content | {"model": describe_model(policy.model)})


def _read(path: Path) -> Policy:
    document = read_versioned(path)
    if "observations" in document.data:
        raise StoplabError(f"{path} is a model, not a policy. Make one with: stoplab solve {path} --out POLICY")
    rule = document.data.get("rule")
    kind = str(rule.get("kind", "")) if isinstance(rule, dict) else ""
    if kind not in RULES:
        raise document.error(["rule", "kind"], f"a policy needs a rule of a known kind. {choices(kind, RULES)}")
    schema = create_model("PolicyFile", __base__=_PolicySection, rule=(pkgutil.resolve_name(RULES[kind]), ...))
    section: Any = document.parse(schema)
    model = build_model(document, section.model, within=["model"])
    try:
        return Policy(model, section.rule, section.name, section.provenance)
    except StoplabError as misfit:
        raise document.error(["rule"], str(misfit)) from None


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
