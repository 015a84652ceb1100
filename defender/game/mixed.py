"""The game's defender: a filter that expects a given attacker, and a probability of stopping at each belief."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from stoplab.common.errors import StoplabError
from stoplab.defender.game.game import averaged
from stoplab.defender.problem.belief import Explanation, Filter, FilterTables, advance, filter_tables
from stoplab.defender.problem.compiled import inlined, kernel
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import Floats, Integers
from stoplab.defender.problem.rules import BeliefRule, Probability, check_length

Rows = tuple[tuple[Probability, ...], ...]


class Plan(NamedTuple):
    """Tables by [stops left - 1, knot], linear between the knots. Beliefs past the last knot count as that knot.

    Of the quiet mass ``1 - b``, `onset` goes over to an intrusion by the next row. Of the intrusion mass `b`,
    `survivors` is neither abandoned nor prevented. Unlike the attacker's probabilities, these masses are linear in
    the belief wherever the value is, so few knots give them exactly.
    """

    knots: Floats
    stop: Floats
    onset: Floats
    survivors: Floats

    def at(self, beliefs: Floats) -> "Plan":
        """The same plan on other knots."""
        knots = np.minimum(beliefs, self.knots[-1])
        return Plan(knots, *(np.array([np.interp(knots, self.knots, row) for row in table]) for table in self[1:]))

    @property
    def priors(self) -> Floats:
        """The belief in an intrusion in the next row, before its counts, if the game goes on."""
        return np.minimum((self.onset + self.survivors) / (1 - self.knots + self.survivors), 1)


class Mixed(BeliefRule):
    """A `Plan` as the rule of a policy."""

    kind: Literal["mixed"] = "mixed"
    knots: Annotated[tuple[Probability, ...], Field(min_length=2)]
    stop: Rows
    onset: Rows
    survivors: Rows

    @classmethod
    def of(cls, plan: Plan) -> "Mixed":
        return cls(**{name: table.tolist() for name, table in plan._asdict().items()})

    @cached_property
    def plan(self) -> Plan:
        return Plan(*(np.array(getattr(self, name)) for name in Plan._fields))

    def __eq__(self, other: object) -> bool:
        """By the fields alone: the cached arrays have no truth value."""
        return isinstance(other, Mixed) and self.model_dump() == other.model_dump()

    def check(self, model: Model) -> None:
        for table in (self.stop, self.onset, self.survivors):
            check_length(table, model)
            if any(len(row) != len(self.knots) for row in table):
                raise StoplabError(f"Each row of a mixed rule needs {len(self.knots)} entries, one for each knot.")
        knots, _, onset, survivors = self.plan
        if knots[0] != 0 or knots[-1] == 1 or (np.diff(knots) <= 0).any():
            raise StoplabError("The knots of a mixed rule must rise from 0 and end below 1.")
        if (onset > 1 - knots).any() or (survivors > knots).any():
            raise StoplabError("In a mixed rule, onset is at most 1 less the knot, and survivors at most the knot.")

    def stop_probability(self, belief: float, stops_left: int) -> float:
        return look_up(self.plan.knots, self.plan.stop[stops_left - 1], belief)

    def own_filter(self, model: Model) -> Filter:
        return GameFilter(averaged(model), self.plan)

    def with_stops(self, stops: int) -> "Mixed":
        """The rule for the last `stops` stops, which are themselves a game with that many."""
        return Mixed.of(Plan(self.plan.knots, *(table[:stops] for table in self.plan[1:])))


@inlined
def cell_of(knots: Floats, point: float) -> tuple[int, float]:
    """The knot at or below a point, and the point's share of the way to the next."""
    low, width = 0, len(knots) - 1
    while width > 1:
        half = width >> 1
        low += half * (knots[low + half] <= point)
        width -= half
    return low, min(max((point - knots[low]) / (knots[low + 1] - knots[low]), 0.0), 1.0)


@inlined
def between(values: Floats, low: int, share: float) -> float:
    return values[low] + share * (values[low + 1] - values[low])


@kernel
def look_up(knots: Floats, values: Floats, point: float) -> float:
    return between(values, *cell_of(knots, point))


class Tracker(NamedTuple):
    """All that the game's filter reads, and its working space."""

    tables: FilterTables
    blocks: Floats  # the transition probabilities between regimes, given the state now and next
    plan: Plan


def tracker(model: Model, plan: Plan) -> Tracker:
    regimes = model.observations.regimes
    return Tracker(filter_tables(model), np.maximum(regimes.transition(0), regimes.transition(1)), plan)


@kernel
def _predict(
    transition: Floats,
    blocks: Floats,
    quiet: int,
    weights: Floats,
    knots: Floats,
    onsets: Floats,
    survivals: Floats,
    belief: float,
) -> None:
    """Take from the intrusion's weights what does not survive, and give the transition matrix the attacker's start."""
    low, share = cell_of(knots, belief)
    calm = 1 - min(belief, knots[-1])
    start = min(between(onsets, low, share) / calm, 1.0)
    to_calm, to_active = calm / weights[0, :quiet].sum(), between(survivals, low, share) / weights[0, quiet:].sum()
    for regime in range(len(blocks)):
        weights[0, regime] *= to_calm if regime < quiet else to_active
    for before in range(quiet):
        for after in range(len(blocks)):
            transition[before, after] = blocks[before, after] * (1 - start if after < quiet else start)


@inlined
def track(tracker: Tracker, weights: Floats, belief: float, level: int, counts: Integers, stops_taken: int) -> float:
    """Filter one row, after moves made at `belief` with `level` + 1 stops left."""
    transition, reach, likelihoods, edges, offsets, quiet = tracker.tables
    knots, _, onset, survivors = tracker.plan
    _predict(transition, tracker.blocks, quiet, weights, knots, onset[level], survivors[level], belief)
    return advance(transition, reach, likelihoods, edges, offsets, quiet, weights, counts, stops_taken)


class GameFilter(Filter):
    """The filter with a plan's attacker in place of the constant intrusion probability."""

    def __init__(self, model: Model, plan: Plan) -> None:
        self._tracker, self._level, self.belief = tracker(model, plan), 0, 0.0
        super().__init__(model)
        self.tables = self._tracker.tables

    def reset(self) -> None:
        super().reset()
        self.expect(len(self._tracker.plan.stop))

    def expect(self, stops_left: int) -> None:
        self._level = stops_left - 1

    def _predict(self) -> None:
        tables, blocks, (knots, _, onset, survivors) = self._tracker
        masses = onset[self._level], survivors[self._level]
        _predict(tables.transition, blocks, tables.quiet, self._weights, knots, *masses, self.belief)

    def update(self, counts: Sequence[int] | Integers, stops_taken: int = 0) -> float:
        self._predict()
        return super().update(counts, stops_taken)

    def run(self, counts: ArrayLike, stops_taken: ArrayLike = 0, until: float = math.inf) -> Floats:
        beliefs = []
        for row, taken in zip(*self._batch(counts, stops_taken), strict=True):
            beliefs.append(self.update(row, taken))
            if self.belief >= until:
                break
        return np.array(beliefs)

    def explain(self, counts: ArrayLike, stops_taken: ArrayLike = 0) -> Explanation:
        rows, taken = self._batch(counts, stops_taken)
        parts = [super().explain(rows[:0])]
        for row in range(len(rows)):
            self._predict()
            parts.append(super().explain(rows[row : row + 1], taken[row]))
        return Explanation(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def state(self) -> list[float]:
        """The weight of each regime, and then the stops left that the attacker last saw."""
        return [*super().state, self._level + 1]

    @state.setter
    def state(self, saved: Sequence[float]) -> None:
        if not len(saved) or saved[-1] not in range(1, len(self._tracker.plan.stop) + 1):
            raise StoplabError("The saved belief does not fit this policy.")
        Filter.state.fset(self, saved[:-1])  # type: ignore[attr-defined]
        self.expect(int(saved[-1]))
