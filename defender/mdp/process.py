"""A finite MDP and its solution.

Action ``a`` in state ``s`` costs ``c(a, s)`` on average and leads to ``t`` with probability ``P(a, s, t)``. The least
expected discounted cost satisfies ``C(s) = min_a c(a, s) + discount * Σ_t P(a, s, t) C(t)``. Of actions that tie, the
first is taken.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.observations import Floats

ROW_TOLERANCE = 1e-5  # thirds and sevenths written to six decimals pass, and are rescaled
TIE = 1e-12  # relative to the costs compared
MAX_COST = 1e100
MAX_CELLS = 10_000_000  # epochs times states


class InvalidMdp(StoplabError):
    """A mistake at `place`, such as ``("transitions", "wait", 2)``."""

    def __init__(self, place: Sequence[str | int], problem: str) -> None:
        super().__init__(f"{place[0]}{''.join(f'[{part}]' for part in place[1:])}: {problem}")
        self.place, self.problem = tuple(place), problem


@dataclass(frozen=True, eq=False)
class Mdp:
    """Build one with `finite_mdp`, which checks it."""

    transitions: Floats  # [action, state, next state]
    costs: Floats  # [action, state], expected
    transition_costs: Floats  # [action, state, next state]
    discount: float
    horizon: int | None
    states: tuple[str, ...]
    actions: tuple[str, ...]

    def action_costs(self, following: Floats) -> Floats:
        """The cost of each [action, state], given the costs from the next state on."""
        ahead = self.transitions.reshape(-1, len(following)).dot(following)
        return self.costs + self.discount * ahead.reshape(self.costs.shape)

    def require_no_horizon(self, method: str) -> None:
        if self.horizon is not None:
            raise StoplabError(f"{method} solves an MDP with no horizon. Drop the horizon, or use backward induction.")


@dataclass(frozen=True, eq=False)
class MdpSolution:
    """Costs and action indices by [epoch, state]. With no horizon there is one epoch, which stands for all."""

    epoch_costs: Floats
    epoch_policy: NDArray[np.intp]
    iterations: int

    @property
    def costs(self) -> Floats:
        return self.epoch_costs[0]

    @property
    def policy(self) -> NDArray[np.intp]:
        return self.epoch_policy[0]


def greedy(action_costs: Floats) -> NDArray[np.intp]:
    """The first of the cheapest actions in each state."""
    least = action_costs.min(axis=0)
    return (action_costs <= least + TIE * np.abs(least)).argmax(axis=0)


def finite_mdp(
    transitions: ArrayLike,
    costs: ArrayLike,
    discount: float = 1.0,
    horizon: int | None = None,
    states: Sequence[str] | None = None,
    actions: Sequence[str] | None = None,
) -> Mdp:
    """An MDP from ``transitions[action, state, next]`` and ``costs[action, state]`` or ``[action, state, next]``."""
    chances, paid = _numbers("transitions", transitions), _numbers("costs", costs)
    if chances.ndim != 3 or chances.shape[1] != chances.shape[2] or not chances.size:
        raise InvalidMdp(["transitions"], f"the shape must be [actions, states, states], not {list(chances.shape)}.")
    if paid.shape not in (chances.shape, chances.shape[:2]):
        shapes = f"{list(chances.shape[:2])} or {list(chances.shape)}"
        raise InvalidMdp(["costs"], f"the shape must be {shapes}, with actions first, not {list(paid.shape)}.")
    actions, states = _names("actions", actions, len(chances)), _names("states", states, chances.shape[1])
    _check_time(discount, horizon, len(states))
    chances = _stochastic(chances, actions, states)
    if not -MAX_COST <= paid.min() <= paid.max() <= MAX_COST:
        raise InvalidMdp(["costs"], f"every cost must be a number between {-MAX_COST:g} and {MAX_COST:g}.")
    if paid.ndim == 3:
        expected = np.vecdot(chances, paid)
    else:
        expected, paid = paid, np.broadcast_to(paid[..., None], chances.shape)
    return Mdp(chances, expected, paid, float(discount), horizon, states, actions)


def _numbers(field: str, values: ArrayLike) -> Floats:
    try:
        return np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InvalidMdp([field], "this must be an array of numbers, with rows of equal length.") from None


def _names(field: str, names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    if names is None:
        return tuple(map(str, range(1, count + 1)))
    if not len(names) == len(set(names)) == count:
        raise InvalidMdp([field], f"give {count} different names.")
    return tuple(names)


def _check_time(discount: float, horizon: int | None, states: int) -> None:
    if not 0 <= discount <= 1:
        raise InvalidMdp(["discount"], f"{discount:g} is not between 0 and 1.")
    if horizon is None:
        if discount == 1:
            problem = "with discount 1 and no horizon, costs add up without end. Give a horizon or a discount below 1."
            raise InvalidMdp(["discount"], problem)
    elif not isinstance(horizon, int | np.integer) or not 1 <= horizon <= MAX_CELLS // states:
        raise InvalidMdp(["horizon"], f"give a whole number from 1 to the limit of {MAX_CELLS // states:,} epochs.")


def _stochastic(transitions: Floats, actions: Sequence[str], states: Sequence[str]) -> Floats:
    sums = transitions @ np.ones(len(states))
    error = np.abs(sums - 1).max()
    if error <= ROW_TOLERANCE and transitions.min() >= 0:
        return transitions if error < 1e-13 else transitions / sums[..., None]
    least = transitions.min(axis=2)
    action, state = np.argwhere((least < 0) | ~(np.abs(sums - 1) <= ROW_TOLERANCE))[0].tolist()
    if least[action, state] < 0:
        problem = f"holds {least[action, state]:g}. A probability must be between 0 and 1."
    else:
        problem = f"sums to {sums[action, state]:.8g}. Make its probabilities sum to 1."
    raise InvalidMdp(["transitions", actions[action], state], f"the row of state '{states[state]}' {problem}")
