"""T-FP, the paper's method: fictitious play in which each best response is a threshold strategy, learned by SPSA.

The defender has a threshold on the belief for each number of stops left. The attacker has two on the defender's stop
probability: it starts below one and abandons above the other. Each side's strategy is the mean of its responses.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from stoplab.common.errors import StoplabError
from stoplab.defender.game.attacker import GameAttacker
from stoplab.defender.game.chains import log_odds
from stoplab.defender.game.equilibrium import Equilibrium, bounds, equilibrium
from stoplab.defender.game.game import Game
from stoplab.defender.game.mixed import Plan
from stoplab.defender.game.play import filter_state, rewards_of
from stoplab.defender.learner.spsa import Spsa, spsa
from stoplab.defender.problem.grid import belief_grid
from stoplab.defender.problem.observations import Floats

MAX_ITERATIONS = 100_000
SHARPNESS = 20.0
SETTINGS = Spsa(iterations=30, a=6.0, c=1.5, narrowing=0.101, sort=False)
BATCH = 50
_NEGLIGIBLE = 0.02  # an episode's last weight; the rest hardly changes which response is best


def fictitious_play(
    game: Game,
    iterations: int = 100,
    *,
    history: bool = False,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Equilibrium:
    """The strategies after so many iterations. With `history`, iterations 1, 2, 4, ... are measured too."""
    if not 1 <= iterations <= MAX_ITERATIONS:
        raise StoplabError(f"T-FP takes 1 to {MAX_ITERATIONS:,} iterations.")
    random, averaged = np.random.default_rng(seed), game.averaged
    knots = belief_grid(0.005, 160)[:-1]
    stop = _defence(knots, random.uniform(-3, 1, game.stops))
    transitions = _attack(stop, random.uniform(-2, 2, 2 * game.stops))
    plan, measured = _plan(game, knots, stop, transitions), []
    for iteration in range(1, iterations + 1):
        defence, attack = _responses(averaged, plan, transitions, random)
        stop = stop + (defence - stop) / (iteration + 1)
        transitions = transitions + (attack - transitions) / (iteration + 1)
        plan = _plan(game, knots, stop, transitions)
        if iteration == iterations or (history and iteration.bit_count() == 1):
            measured.append(bounds(averaged, plan, iteration))
        if progress:
            progress(iteration, iterations)
    return equilibrium(game, plan, measured, "T-FP", seed)


def _plan(game: Game, knots: Floats, stop: Floats, transitions: Floats) -> Plan:
    return Plan(knots, stop, transitions[0] * (1 - knots), (1 - transitions[1]) * knots * game.survival[:, None])


def _defence(knots: Floats, theta: Floats) -> Floats:
    return expit(SHARPNESS * (log_odds(knots) - theta[:, None]))


def _attack(stop: Floats, theta: Floats) -> Floats:
    # The thresholds reach a little past 0 and 1, so that "never" and "always" are responses too.
    start, abandon = np.tanh(theta / 2).reshape(2, -1, 1) * 0.7 + 0.5
    return expit(4 * SHARPNESS * np.array([start - stop, stop - abandon]))


def _responses(game: Game, plan: Plan, transitions: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Each side's threshold response to the other's mean. Both read the filter that expects the mean attacker."""
    attacker, defender = GameAttacker(game, plan.knots, transitions), filter_state(game.model, plan)
    stream = int(random.integers(2**63))

    def defenders_cost(theta: Floats, first: int) -> float:
        tracker = defender.tracker._replace(plan=plan._replace(stop=_defence(plan.knots, theta)))
        return -rewards_of(attacker, defender._replace(tracker=tracker), stream, first, BATCH, _NEGLIGIBLE).mean()

    def attackers_cost(theta: Floats, first: int) -> float:
        trial = replace(attacker, transitions=_attack(plan.stop, theta))
        return rewards_of(trial, defender, stream, first, BATCH, _NEGLIGIBLE).mean()

    def learned(cost: Callable[[Floats, int], float], guesses: list[Floats]) -> Floats:
        """Far from the best thresholds there is no slope for SPSA to follow, so it starts from the best guess."""
        theta = min(guesses, key=lambda theta: cost(theta, 0) + cost(theta, BATCH))
        return spsa(cost, theta, BATCH, SETTINGS, random)[-1]

    defence = learned(defenders_cost, [np.full(game.stops, each) for each in np.linspace(-4, 4, 9)])
    guesses = [np.repeat([start, abandon], game.stops) for start in (-3.0, -1.5, 0.0) for abandon in (-1.5, -0.5, 1.0)]
    return _defence(plan.knots, defence), _attack(plan.stop, learned(attackers_cost, guesses))
