"""Policy files."""

import hashlib
import json
import pkgutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, create_model

from stoplab.common.errors import StoplabError, choices
from stoplab.defender.problem.model_file import (
    FORMAT,
    FileSection,
    ModelSection,
    build_model,
    describe_model,
    read_versioned,
    write_versioned,
)
from stoplab.defender.problem.policy import Policy

# The rules that a file may hold, by kind. Each is imported only when a file names it.
RULES = {
    "thresholds": "stoplab.defender.problem.rules:Thresholds",
    "stopping-sets": "stoplab.defender.problem.rules:StoppingSets",
    "mixed": "stoplab.defender.game.mixed:Mixed",
    "moving-sum": "stoplab.defender.problem.rules:MovingSum",
    "cusum": "stoplab.defender.problem.rules:Cusum",
    "upper-bound": "stoplab.defender.problem.rules:UpperBound",
    "ips": "stoplab.defender.problem.rules:Ips",
}


class _PolicySection(FileSection):
    format: int = FORMAT
    provenance: dict[str, Any] = Field(default_factory=dict)
    name: str = "policy"
    model: ModelSection


def save_policy(policy: Policy, path: str | Path) -> None:
    rule = policy.rule.model_dump(exclude_none=True) if not policy.is_code else {}
    if rule.get("kind") not in RULES:
        raise StoplabError(f"The policy '{policy.name}' is code, and a policy file holds none.")
    content = {"provenance": policy.provenance, "name": policy.name, "rule": rule}
    write_versioned(path, content | {"model": describe_model(policy.model)})


def identity(policy: Policy) -> str:
    """A digest of all that decides a policy's stops, except a user's code: see `Policy.is_code`."""
    rule = policy.name if policy.is_code else policy.rule.model_dump()
    model = describe_model(replace(policy.model, provenance={}))
    return hashlib.sha256(json.dumps([model, rule], default=np.ndarray.tolist).encode()).hexdigest()


def read_policy(path: Path) -> Policy:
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
