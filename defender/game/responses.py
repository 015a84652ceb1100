"""Best responses by dynamic programming. With the stops left fixed, each is a single stopping problem."""

from functools import cache, partial

import numpy as np

from stoplab.defender.game.chains import BeliefChain, refined
from stoplab.defender.game.game import Game
from stoplab.defender.game.mixed import Plan
from stoplab.defender.problem.grid import log_likelihood_ratios, spread
from stoplab.defender.problem.model import CONTINUE, STOP
from stoplab.defender.problem.observations import Floats
from stoplab.defender.problem.threads import one_thread
from stoplab.defender.solver.dynamic_programming import best_stopping


def best_attack(game: Game, chain: BeliefChain) -> tuple[float, Floats]:
    """The least that an attacker can hold the defender to, and its moves [state, stops left - 1, point]."""
    size, discount = len(chain.points), game.discount
    transitions = np.empty((2, game.stops, size))
    quiet = active = np.zeros(size)  # the defender's values with one stop fewer
    waits = np.zeros((2, size), bool)
    with one_thread():
        for level in range(game.stops):
            stop, rewards = chain.stop[:, level], game.rewards[:, :, level]
            now = stop * rewards[:, STOP, None] + (1 - stop) * rewards[:, CONTINUE, None]
            waiting, starting, lasting = now[0], now[0], now[1]
            survival, going_on = game.survival[level], discount * (1 - stop[..., None])
            if level:
                after = chain.transitions(level, STOP)
                waiting = waiting + discount * stop[0] * (after.quiet @ quiet)
                starting = starting + discount * stop[0] * (after.onset @ active)
                lasting = lasting + discount * stop[1] * survival * (after.intrusion @ active)
            after = chain.transitions(level, CONTINUE)
            # The attacker gains what the defender loses. Its "stop" is to abandon, and before that to start.
            gain, waits[1] = best_stopping(survival * going_on[1] * after.intrusion, np.zeros(size), -lasting, waits[1])
            active = -gain
            starting = starting + going_on[0, :, 0] * (after.onset @ active)
            gain, waits[0] = best_stopping(going_on[0] * after.quiet, -starting, -waiting, waits[0])
            quiet, transitions[:, level] = -gain, ~waits
    return float(chain.opening @ quiet), transitions


def best_defence(game: Game, plan: Plan) -> float:
    """The most that any defender can get against the attacker whom the plan's filter expects."""
    plan = refined(plan)
    beliefs, priors = plan.knots, plan.priors
    values, waits = np.zeros(len(beliefs)), np.zeros(len(beliefs), bool)
    ratios = cache(partial(log_likelihood_ratios, game.model.observations))
    variants = np.minimum(np.arange(game.stops)[::-1], game.model.observations.variants - 1)  # by stops left - 1
    with one_thread():
        for level, (survivors, survival) in enumerate(zip(plan.survivors, game.survival, strict=True)):
            kept = survivors / survival
            keep_on, stop = game.rewards[:, :, level].T @ [1 - beliefs, kept]
            going_on = game.discount * (1 - beliefs + survivors)[:, None]
            transitions = going_on * spread(beliefs, priors[level], ratios(variants[level]))
            if level and variants[level - 1] == variants[level]:
                stop += transitions @ values
            elif level:
                stop += going_on * spread(beliefs, priors[level], ratios(variants[level - 1])) @ values
            values, waits = best_stopping(transitions, stop, keep_on, waits)
    return float(values[0])
