"""Minimax value iteration.

The value is convex in the belief, and its tangent at `b` is a pair (α0, α1): what the defender can guarantee in each
state. The iteration keeps these pairs, and not just the values, because they say which moves leave the attacker
indifferent. A sweep solves the one-row game at each knot:

- Given the defender's stop probability q, the attacker starts until the next prior reaches the level at which an
  intrusion is worth no more than waiting, and abandons down to the level at which going on is worth nothing.
- What the defender gains by stopping falls with q, so bisection finds the q at which it gains nothing.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from stoplab.defender.game.chains import landings, log_odds, log_ratios
from stoplab.defender.game.game import Game
from stoplab.defender.game.mixed import Plan, between, cell_of
from stoplab.defender.problem.compiled import compiled
from stoplab.defender.problem.model import CONTINUE, STOP
from stoplab.defender.problem.observations import Floats

COARSE = np.linspace(-16, 12, 85)  # log-odds
# The knots and priors of each fine grid. Where a row's counts land among the knots must be known to a fraction of their
# spacing. With few outcomes, a likely one can land right at a jump in the defender's strategy, which takes more priors.
GRIDS = ((200, 800), (400, 1600), (800, 3200), (400, 6400))
MAX_SWEEPS = 1500  # on one grid
_SUREST = 21.0
_MARGIN = 0.5


def sweeps(game: Game, tolerance: float) -> Iterator[tuple[Plan, bool]]:
    """Each sweep's plan, and whether it is the last on a fine grid.

    A coarse grid finds the beliefs at which the tangents change. Then the fine grids in turn cover those alone.
    """
    tangents = np.zeros((game.stops, 2, len(COARSE) + 2))
    for plan, _ in _settle(game, _knots(COARSE), np.linspace(COARSE[0], COARSE[-1], 400), tangents, tolerance):
        yield plan, False
    for knot_count, prior_count in GRIDS:
        moving = np.abs(np.diff(tangents)).max(axis=(0, 1)) > tolerance / 100
        ends = np.concatenate([plan.knots[:-1][moving], plan.knots[1:][moving], plan.priors[:, 0]])
        knots, priors = _knots(_focused(ends, knot_count)), _focused(plan.priors, prior_count)
        tangents = np.array([[np.interp(knots, plan.knots, row) for row in pair] for pair in tangents])
        for plan, last in _settle(game, knots, priors, tangents, tolerance):
            yield plan, last


def _settle(
    game: Game, knots: Floats, priors: Floats, tangents: Floats, tolerance: float
) -> Iterator[tuple[Plan, bool]]:
    """Sweep one grid until the tangents have settled, or have ceased to come closer."""
    sweep = _Sweep(game, knots, np.concatenate([[0], expit(priors), [1]]))
    changes: list[float] = []
    last, step = False, 1.0
    while not last:
        plan, change = sweep(tangents, step)
        changes.append(change)
        if len(changes) % 50 == 0 and len(changes) > 50 and min(changes[-25:]) > 0.98 * min(changes[:-25]):
            step /= 2
        last = change <= tolerance / 200 or step < 0.2 or len(changes) == MAX_SWEEPS
        yield plan, last


def _knots(nodes: Floats) -> Floats:
    return np.append(0, expit(np.append(nodes, _SUREST)))


def _focused(beliefs: Floats, size: int) -> Floats:
    """Log-odds: so many across the range of these beliefs, and the coarse ones outside it."""
    ends = np.clip(log_odds(np.array([beliefs.min(), beliefs.max()])), COARSE[0], COARSE[-1])
    low, high = ends[0] - _MARGIN, ends[1] + _MARGIN
    return np.concatenate([COARSE[low - 0.1 > COARSE], np.linspace(low, high, size), COARSE[high + 0.1 < COARSE]])


class _Sweep:
    def __init__(self, game: Game, knots: Floats, priors: Floats) -> None:
        scores, variants = log_ratios(game, game.model), min(game.model.observations.variants, game.stops)
        nodes, bases = log_odds(knots), log_odds(priors)
        tables = [game.discount * landings(nodes, bases, *scores(taken)) for taken in range(variants)]
        self._game, self._knots, self._priors = game, knots, priors
        self._landings = [tables[min(taken, variants - 1)] for taken in reversed(range(game.stops))]

    def __call__(self, tangents: Floats, step: float) -> tuple[Plan, float]:
        """Improve the tangents [stops left - 1, state, knot] in place. Returns the plan and the largest change."""
        game, before = self._game, tangents.copy()
        tables = np.empty((3, game.stops, len(self._knots)))
        ahead = np.zeros((2, 2, len(self._priors)))  # [state, action, prior]
        for level, landing in enumerate(self._landings):
            ahead[:, CONTINUE] = (landing @ tangents[level, :, :, None])[..., 0]
            solved = _stage(self._knots, self._priors, ahead, game.rewards[:, :, level].copy(), game.survival[level])
            tables[:, level] = solved[:3]
            tangents[level] += step * (solved[3:] - tangents[level])
            ahead[:, STOP] = (landing @ tangents[level, :, :, None])[..., 0]
        return Plan(self._knots, *tables), float(np.abs(tangents - before).max()) / step


@compiled(error_model="numpy")
def _crossing(priors: Floats, ahead: Floats, stop: float, quiet: float, active: float, constant: float) -> float:
    """The prior at which ``constant + quiet * α0 + active * α1``, which rises, passes 0."""

    def height(index: int) -> float:
        going_on = quiet * ahead[0, CONTINUE, index] + active * ahead[1, CONTINUE, index]
        stopping = quiet * ahead[0, STOP, index] + active * ahead[1, STOP, index]
        return constant + (1 - stop) * going_on + stop * stopping

    low, high = 0, len(priors) - 1
    if height(low) >= 0:
        return 0.0
    if height(high) <= 0:
        return 1.0
    while high - low > 1:
        middle = (low + high) >> 1
        if height(middle) > 0:
            high = middle
        else:
            low = middle
    return between(priors, low, height(low) / (height(low) - height(high)))


@compiled(error_model="numpy")
def _reply(
    priors: Floats, ahead: Floats, rewards: Floats, survival: float, belief: float, stop: float
) -> tuple[float, float, float, float, float, float]:
    """Against the attacker's best reply to `stop`: the gain by stopping, then stop, onset, survivors, α0 and α1."""
    exposed = stop * rewards[1, STOP] + (1 - stop) * rewards[1, CONTINUE]
    floor = _crossing(priors, ahead, stop, -1.0, 1.0, 0.0)
    ceiling = _crossing(priors, ahead, stop, 0.0, survival, exposed)
    survivors = belief * survival
    prior = survivors / (1 - belief + survivors)
    if ceiling <= floor and (ceiling < 1 or exposed + survival * between(ahead[1, :, -1], 0, stop) > 0):
        survivors, prior = 0.0, floor
    elif ceiling < prior:
        survivors, prior = (1 - belief) * ceiling / (1 - ceiling), ceiling
    prior, mass = max(prior, floor), 1 - belief + survivors
    low, share = cell_of(priors, prior)
    quiet_continue, quiet_stop = between(ahead[0, CONTINUE], low, share), between(ahead[0, STOP], low, share)
    active_continue, active_stop = between(ahead[1, CONTINUE], low, share), between(ahead[1, STOP], low, share)
    gain = (1 - belief) * rewards[0, STOP] + survivors / survival * (rewards[1, STOP] - rewards[1, CONTINUE])
    gain += mass * ((1 - prior) * (quiet_stop - quiet_continue) + prior * (active_stop - active_continue))
    quiet = quiet_continue + stop * (quiet_stop - quiet_continue)
    active = active_continue + stop * (active_stop - active_continue)
    alpha0, alpha1 = stop * rewards[0, STOP] + min(quiet, active), min(exposed + survival * active, 0.0)
    return gain, stop, prior * mass - survivors, survivors, alpha0, alpha1


@compiled(error_model="numpy")
def _stage(knots: Floats, priors: Floats, ahead: Floats, rewards: Floats, survival: float) -> Floats:
    """The saddle point at each knot: stop, onset, survivors, α0 and α1."""
    solved = np.empty((5, len(knots)))
    for index, belief in enumerate(knots):
        low = high = _reply(priors, ahead, rewards, survival, belief, 0.0)
        if low[0] > 0:
            high = _reply(priors, ahead, rewards, survival, belief, 1.0)
        while high[0] < 0 and high[1] - low[1] > 1e-7:
            middle = _reply(priors, ahead, rewards, survival, belief, (low[1] + high[1]) / 2)
            low, high = (middle, high) if middle[0] > 0 else (low, middle)
        # Where the attacker's reply jumps, it mixes the two sides so that the defender is indifferent.
        share = low[0] / (low[0] - high[0]) if high[0] < 0 < low[0] else 1.0
        for field in range(5):
            solved[field, index] = low[field + 1] + share * (high[field + 1] - low[field + 1])
        solved[0, index] = min(solved[0, index], 1.0)
        solved[1, index] = min(max(solved[1, index], 0.0), 1 - belief)
        solved[2, index] = min(max(solved[2, index], 0.0), belief)
    return solved
