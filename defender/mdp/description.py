"""MDPs as YAML files, whose entries may be arithmetic on named parameters."""

import ast
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from stoplab.common.bundled import locate
from stoplab.common.documents import Document, Place, read_document
from stoplab.common.errors import StoplabError, choices
from stoplab.defender.mdp.process import InvalidMdp, Mdp, finite_mdp

MAX_FORMULA = 200  # characters
OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


class _Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    states: list[str] = Field(min_length=1)
    actions: list[str] = Field(min_length=1)
    discount: float = 1.0
    horizon: int | None = None
    parameters: dict[str, float] = {}
    transitions: dict[str, list[list[Any]]]
    costs: dict[str, list[Any]]
    sensitivity: dict[str, tuple[Any, Any]] = {}


@dataclass(frozen=True)
class MdpDescription:
    """A family of MDPs: one for each setting of the parameters, the discount and the horizon."""

    document: Document
    content: _Schema

    def build(self, /, **settings: float) -> Mdp:
        """The MDP with these settings in place of the file's."""
        values = self._values(settings)
        horizon = values["horizon"]
        try:
            return finite_mdp(
                self._tables("transitions", values),
                self._tables("costs", values),
                values["discount"],
                int(horizon) if horizon is not None and horizon % 1 == 0 else horizon,
                self.content.states,
                self.content.actions,
            )
        except InvalidMdp as invalid:
            if invalid.place[0] in settings:
                raise
            given = ", ".join(f"{name} = {value:g}" for name, value in settings.items())
            raise self.document.error(invalid.place, f"{f'with {given}, ' if given else ''}{invalid.problem}") from None

    def ranges(self, /, **settings: float) -> dict[str, tuple[float, float]]:
        """The ends of the sweeps that the file lists under ``sensitivity``."""
        values = self._values(settings)
        return {
            name: (self._number(["sensitivity", name], low, values), self._number(["sensitivity", name], high, values))
            for name, (low, high) in self.content.sensitivity.items()
        }

    def _values(self, settings: Mapping[str, float]) -> dict[str, Any]:
        values = {"discount": self.content.discount, "horizon": self.content.horizon, **self.content.parameters}
        for name in settings.keys() - values.keys():
            raise StoplabError(f"This MDP has no parameter '{name}'. {choices(name, values)}")
        return {**values, **settings}

    def _tables(self, field: str, values: Mapping[str, float]) -> list[list[list[float]]]:
        tables, actions, size = getattr(self.content, field), self.content.actions, len(self.content.states)
        for action in tables.keys() - actions:
            raise self.document.error([field, action], f"unknown action. {choices(action, actions)}")
        for action in actions:
            if len(tables.get(action, [])) != size:
                raise self.document.error([field, action], f"give {size} rows, one for each state.")
        return [
            [self._row([field, action, state], row, values) for state, row in enumerate(tables[action])]
            for action in actions
        ]

    def _row(self, place: Place, row: Any, values: Mapping[str, float]) -> list[float]:
        size = len(self.content.states)
        if not isinstance(row, list):
            return [self._number(place, row, values)] * size
        if len(row) != size:
            raise self.document.error(place, f"give {size} entries, one for each next state, not {len(row)}.")
        return [entry if type(entry) is float else self._number(place, entry, values) for entry in row]

    def _number(self, place: Place, entry: Any, values: Mapping[str, float]) -> float:
        try:
            if type(entry) in (int, float):
                return float(entry)
            if not isinstance(entry, str) or len(entry) > MAX_FORMULA:
                raise ValueError
            return _evaluate(ast.parse(entry.strip(), mode="eval").body, values)
        except KeyError as unknown:
            name = unknown.args[0]
            problem = f"'{name}' is not listed under parameters. {choices(name, values)}"
        except ArithmeticError:
            problem = f"'{entry}' divides by zero or is too large."
        except (SyntaxError, TypeError, ValueError):
            problem = (
                f"'{str(entry)[:40]}' is not a number. Write one such as 0.25, "
                f"or up to {MAX_FORMULA} characters of parameters and + - * /."
            )
        raise self.document.error(place, problem)


def _evaluate(node: ast.expr, values: Mapping[str, float]) -> float:
    match node:
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.Name(name):
            return float(values[name])
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand, values)
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)](_evaluate(left, values), _evaluate(right, values))
    raise ValueError


def read_mdp(name: str | Path = "expel") -> MdpDescription:
    """The description in a YAML file, or a bundled one."""
    document = read_document(locate("mdp", name))
    content = document.parse(_Schema)
    for reserved in content.parameters.keys() & {"discount", "horizon"}:
        raise document.error(["parameters", reserved], "give it at the top level of the file.")
    return MdpDescription(document, content)


def load_mdp(name: str | Path = "expel", /, **settings: float) -> Mdp:
    """The MDP in a file, with any of its parameters, `discount` or `horizon` replaced."""
    return read_mdp(name).build(**settings)
