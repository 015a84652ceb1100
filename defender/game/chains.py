"""A defender as its attacker sees it: a Markov chain on the one statistic that its rule keeps.

The statistic lives on a fine grid, with a point on each side of every threshold. A value between two points is split
between them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from stoplab.defender.game.game import Game, averaged
from stoplab.defender.game.mixed import Mixed, Plan
from stoplab.defender.problem.compiled import compiled
from stoplab.defender.problem.grid import Scores, belief_grid, convolved
from stoplab.defender.problem.model import CONTINUE, STOP, Model, informed_values
from stoplab.defender.problem.observations import Channel, Floats, Integers
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Cusum, MovingSum, StoppingSets, Thresholds, UpperBound, cusum_scores

POINTS = 500
MAX_COUNT = 30_000  # of a count threshold whose chain is built
SUREST = 1 - 1e-13  # the last belief that the grid tells from certainty
_GAP = 1e-9  # between the two points at a threshold
_LISTED = 4096  # joint outcomes of several channels; more are merged on a lattice
_LATTICE = 0.005
_DECISIVE = 60.0  # log-odds


class Transitions(NamedTuple):
    """The probabilities [point, next point], before an intrusion, into its first row, and during it."""

    quiet: Floats
    onset: Floats
    intrusion: Floats


@dataclass(frozen=True, eq=False)
class BeliefChain:
    points: Floats  # values of the statistic
    opening: Floats  # their probabilities after row 0
    stop: Floats  # [state, stops left - 1, point]
    transitions: Callable[[int, int], Transitions]  # of (stops left - 1, the defender's action)


def chain_of(game: Game, policy: Policy) -> BeliefChain | None:
    """The policy's chain, or None if the policy or the observations remember more than one number can hold."""
    if not game.model.observations.memoryless:
        return None
    if isinstance(rule := policy.rule, Cusum):
        return _cusum_chain(game, policy.model, np.array(rule.levels))
    if isinstance(rule, MovingSum) and rule.window == 1 and max(rule.levels) <= MAX_COUNT:
        return _count_chain(game, rule)
    if isinstance(rule, UpperBound):
        values = informed_values(policy.model)
        stop = np.repeat((values[:, STOP] > values[:, CONTINUE])[..., None], 2, axis=2).astype(float)
        unmoved = Transitions(*[np.eye(2)] * 3)
        return BeliefChain(np.array([0.0, 1.0]), np.array([1.0, 0.0]), stop, lambda level, action: unmoved)
    plan, model = plan_of(policy), filtered_model(policy)
    return plan_chain(game, model, plan) if plan and model.observations.memoryless else None


def filtered_model(policy: Policy) -> Model:
    return averaged(policy.model) if isinstance(policy.rule, Mixed) else policy.model


def plan_of(policy: Policy) -> Plan | None:
    """The plan of a rule that looks at the belief alone."""
    if isinstance(rule := policy.rule, Mixed):
        return rule.plan
    if isinstance(rule, Thresholds):
        ends = list(rule.thresholds)
    elif isinstance(rule, StoppingSets):
        ends = [end for intervals in rule.sets for end in np.ravel(intervals) if end < 1]
    else:
        return None
    if max(ends, default=0) > 1 - 1e-6:
        sides = np.array([np.nextafter(ends, 0), ends])
    else:
        sides = np.array([expit(logit(ends) - _GAP), ends])
    p, levels = policy.model.intrusion_probability, range(1, policy.model.stops + 1)
    high = expit(np.linspace(4.5, np.clip(logit(max(ends, default=0)), 4.5, 30), POINTS // 4))
    knots = np.unique(np.minimum(np.concatenate([belief_grid(p, POINTS), high, sides.ravel()]), SUREST))
    stop = np.array([[rule.stop_probability(belief, left) for belief in knots.tolist()] for left in levels])
    return Plan(knots, stop, np.tile(p * (1 - knots), (len(stop), 1)), np.tile(knots, (len(stop), 1)))


def refined(plan: Plan) -> Plan:
    """The plan on its own knots and, if they are too few to follow its belief, on a grid's as well."""
    if len(plan.knots) >= POINTS:
        return plan
    grid = belief_grid(float(np.clip(plan.priors.min(), 1e-6, 0.5)), POINTS)
    return plan.at(np.unique(np.minimum(np.append(plan.knots, grid), plan.knots[-1])))


def log_odds(beliefs: Floats) -> Floats:
    return np.clip(logit(beliefs), -1e3, 1e3)


def plan_chain(game: Game, model: Model, plan: Plan) -> BeliefChain:
    """The chain of a plan whose filter takes its likelihoods from `model`."""
    plan = refined(plan)
    transitions = _transitions(log_odds(plan.knots), log_odds(plan.priors), log_ratios(game, model))
    return BeliefChain(plan.knots, (plan.knots == 0).astype(float), np.array([plan.stop, plan.stop]), transitions)


def _cusum_chain(game: Game, model: Model, levels: Floats) -> BeliefChain:
    top, scores = max(levels.max(), 0.0), log_ratios(game, model)
    # Past the highest level the rule stops at once, but how far past decides whether it stops again.
    grid = [np.linspace(0, top, POINTS), top + np.geomspace(0.02, 200, POINTS // 4), levels, levels - _GAP]
    return _level_chain(game, np.unique(np.maximum(np.concatenate(grid), 0)), levels, scores, remembers=True)


def _count_chain(game: Game, rule: MovingSum) -> BeliefChain:
    levels = np.maximum(np.ceil(rule.levels), 0)
    counts = np.arange(int(levels.max()) + 2)
    channels = [game.model.observations.channels[game.model.channels.index(name)] for name in rule.channels]

    @cache
    def scores(taken: int) -> Scores:
        tables = np.array([_rebinned(channel, taken, counts) for channel in channels]).swapaxes(0, 1)
        below = np.array([reduce(lambda a, b: np.convolve(a, b)[: len(counts) - 1], rows[:, :-1]) for rows in tables])
        return Scores(counts.astype(float), np.column_stack([below, 1 - below.sum(axis=1)]))

    points = np.unique(np.concatenate([levels, levels - 1, [0, counts[-1]]]))
    return _level_chain(game, points, levels, scores, remembers=False)


def _level_chain(
    game: Game, points: Floats, levels: Floats, scores: Callable[[int], Scores], remembers: bool
) -> BeliefChain:
    stop = (points >= levels[:, None]).astype(float)
    opening = landings(points, np.zeros(1), *scores(0))[0, 0]
    transitions = _transitions(points, np.tile(points * remembers, (game.stops, 1)), scores)
    return BeliefChain(points, opening, np.array([stop, stop]), transitions)


def _transitions(nodes: Floats, bases: Floats, scores: Callable[[int], Scores]) -> Callable[[int, int], Transitions]:
    """Of a statistic that goes from each node to its base [stops left - 1, node] plus the next row's score."""

    def after(level: int, action: int) -> Transitions:
        quiet, intrusion = landings(nodes, bases[level], *scores(len(bases) - 1 - level + action))
        return Transitions(quiet, intrusion, intrusion)

    return after


@compiled(error_model="numpy")
def landings(nodes: Floats, bases: Floats, scores: Floats, masses: Floats) -> Floats:
    """The probability [state, base, node] that a base plus a score lands on each node."""
    landed = np.zeros((2, len(bases), len(nodes)))
    for row in range(len(bases)):
        cell = 0
        for outcome in range(len(scores)):
            point = bases[row] + scores[outcome]
            while cell < len(nodes) - 2 and nodes[cell + 1] <= point:
                cell += 1
            share = min(max((point - nodes[cell]) / max(nodes[cell + 1] - nodes[cell], 1e-300), 0.0), 1.0)
            for state in range(2):
                landed[state, row, cell] += masses[state, outcome] * (1 - share)
                landed[state, row, cell + 1] += masses[state, outcome] * share
    return landed


def log_ratios(game: Game, model: Model) -> Callable[[int], Scores]:
    """By stops taken, the log-likelihood ratio that `model` gives to a row that the game's observations produce."""
    actual = [game.model.observations.channels[column] for column in model.columns_in(game.model.channels)]
    believed = np.split(cusum_scores(model), model.observations.layout()[1][1:-1], axis=1)

    @cache
    def scores(taken: int) -> Scores:
        parts = []
        for channel, assumed, ratios in zip(actual, model.observations.channels, believed, strict=True):
            edges = np.union1d(channel.edges, assumed.edges)
            values = ratios[min(taken, len(ratios) - 1), assumed.bins(edges)]
            parts.append(Scores(values, _rebinned(channel, taken, edges)))
        return reduce(_sum_of, parts).in_order()

    variants = max(game.model.observations.variants, model.observations.variants)
    return lambda taken: scores(min(taken, variants - 1))


def _rebinned(channel: Channel, taken: int, edges: Integers) -> Floats:
    """A channel's probabilities [state, bin] in bins with other edges."""
    ends = np.append(channel.edges, channel.edges[-1] + 1)
    below = [np.interp(edges, ends, np.append(0, np.cumsum(row))) for row in channel.after(taken)]
    return np.maximum(np.diff(below, append=1.0), 0)


def _sum_of(first: Scores, second: Scores) -> Scores:
    if len(first.values) * len(second.values) <= _LISTED:
        masses = first.masses[:, :, None] * second.masses[:, None, :]
        return Scores(np.add.outer(first.values, second.values).ravel(), masses.reshape(2, -1))
    # A cell's score is the mean of its outcomes', so that a likely outcome, such as no alert at all, stays in place.
    convolve = partial(convolved, spacing=_LATTICE, limit=_DECISIVE)
    weighted = [Scores(values, masses * values) for values, masses in (first, second)]
    joint = convolve(first, second)
    moment = (convolve(weighted[0], second) + convolve(first, weighted[1])).sum(axis=0)
    met = joint.sum(axis=0) > 1e-200
    return Scores(moment[met] / joint.sum(axis=0)[met], joint[:, met])
