"""A policy: the model whose filter it runs, and a stopping rule."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.grid import Intervals
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import Integers
from stoplab.defender.problem.rules import Custom, Rule, StoppingSets, Thresholds


@dataclass(frozen=True, eq=False)
class Policy:
    model: Model
    rule: Rule
    name: str = "policy"
    provenance: Mapping[str, Any] = field(default_factory=dict)  # how the rule was found; the model has its own

    def __post_init__(self) -> None:
        self.rule.check(self.model)

    @property
    def thresholds(self) -> tuple[float, ...] | None:
        """The belief thresholds from one stop left upward, if the rule has them."""
        return self.rule.thresholds if isinstance(self.rule, Thresholds) else None

    @property
    def is_code(self) -> bool:
        """Nothing tells whether a user's code has changed since an earlier run, so its results are never reused."""
        return isinstance(self.rule, Custom)

    def columns_for(self, world: Model) -> Integers:
        """Where its channels are in the rows of a model that it is to play against. Refuses one that does not fit."""
        if self.model.stops != world.stops:
            problem = f"The policy has {self.model.stops} stops and the model has {world.stops}."
            raise StoplabError(f"{problem} Solve the model for a policy that fits it.")
        return self.model.columns_in(world.channels)


def threshold_policy(model: Model, thresholds: Iterable[float], name: str = "thresholds", **provenance: Any) -> Policy:
    return Policy(model, Thresholds(thresholds=tuple(map(float, thresholds))), name, provenance)


def sets_policy(model: Model, sets: tuple[Intervals, ...], name: str, **provenance: object) -> Policy:
    """The policy that stops in these sets, as thresholds if they are that simple."""
    if all(len(intervals) == 1 and intervals[0][1] == 1 for intervals in sets):
        return threshold_policy(model, [intervals[0][0] for intervals in sets], name, **provenance)
    return Policy(model, StoppingSets(sets=sets), name, provenance)
