"""Simulating the game, on the simulator's sampler.

Prevention is not drawn. As in `Game.score`, a row counts by its discount and by the probability that the intrusion has
lasted, and an episode is played until that weight is negligible.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.game.attacker import Adversary, GameAttacker, Move, defenders_statistic
from stoplab.defender.game.chains import filtered_model, plan_of
from stoplab.defender.game.mixed import Plan, Tracker, look_up, track, tracker
from stoplab.defender.problem.belief import opening_weights
from stoplab.defender.problem.compiled import kernel
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import Floats, Integers
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.runner import Defender
from stoplab.defender.simulator.compiled_simulator import on_channels
from stoplab.defender.simulator.metrics import Estimate, estimate
from stoplab.defender.simulator.sampling import (
    Sampler,
    World,
    draw_regime,
    draw_row,
    episode_key,
    random_word,
    uniform,
    world_of,
)

MAX_EPISODES = 10_000_000
NEGLIGIBLE = 1e-4
_NOT_YET = 2**62  # the first row of an intrusion that has not been started


class Turn(NamedTuple):
    """A row, and both sides' moves after it."""

    intrusion: bool
    level: int  # stops left - 1, before the defender's move
    stop: bool
    move: Move


class Duel:
    """Any policy against any attacker, in Python, through the objects that also play in a lab."""

    def __init__(self, policy: Policy, attacker: GameAttacker) -> None:
        self.game = attacker.game
        self._columns = policy.columns_for(self.game.defenders_model)
        self.defender, self.adversary = Defender(policy), Adversary(attacker)

    def turns(self, seed: int, episode: int, defenders_seed: int = 0) -> Iterator[Turn]:
        game, defender = self.game, self.defender
        seeds = np.random.SeedSequence([seed, episode]).generate_state(2).tolist()
        defender.reset(seeds[0] ^ defenders_seed)
        self.adversary.reset(seeds[1])
        sampler, weight, move = Sampler(game.model, seed, episode, _NOT_YET), 1.0, Move.WAIT
        while defender.stops_left and move != Move.ABANDON and weight > NEGLIGIBLE:
            intrusion, level = sampler.row >= sampler.start, defender.stops_left - 1
            (counts,) = sampler.draw(1, game.stops - defender.stops_left)
            stop = defender.observe(counts[self._columns], intrusion=intrusion)
            if (move := self.adversary.act(counts, defender)) == Move.START:
                sampler.start = sampler.row
            weight *= game.discount * (game.survival[level] if intrusion else 1)
            yield Turn(intrusion, level, stop, move)

    def reward(self, seed: int, episode: int) -> float:
        turns = list(self.turns(seed, episode))
        start = next((row for row, turn in enumerate(turns) if turn.intrusion), None)
        stop_rows = [row for row, turn in enumerate(turns) if turn.stop]
        return self.game.score(start, stop_rows, len(turns), turns[-1].move == Move.ABANDON)


class FilterState(NamedTuple):
    """A `GameFilter` as arrays, for the compiled loop."""

    tracker: Tracker
    opening: Floats
    weights: Floats


def filter_state(model: Model, plan: Plan) -> FilterState:
    return FilterState(tracker(model, plan), opening_weights(model), opening_weights(model))


def rewards_of(
    attacker: GameAttacker, defender: FilterState, seed: int, first: int, episodes: int, negligible: float = NEGLIGIBLE
) -> Floats:
    """The defender's reward in each of the episodes numbered from `first`."""
    game = attacker.game
    own = attacker.plan and filter_state(game.averaged.model, attacker.plan)
    rewards, counts = np.zeros(episodes), np.empty(len(game.model.channels), np.int64)
    rules = game.rewards, game.survival, float(game.discount), negligible
    world, strategy = world_of(game.model.observations), (attacker.knots, attacker.transitions)
    _play(world, *rules, defender, own, *strategy, seed, first, counts, rewards)
    return rewards


@kernel
def _reset(side: FilterState) -> None:
    for regime in range(side.opening.shape[1]):
        side.weights[0, regime] = side.opening[0, regime]


@kernel
def _play(
    world: World,
    table: Floats,
    survival: Floats,
    discount: float,
    negligible: float,
    defender: FilterState,
    own: FilterState | None,
    knots: Floats,
    transitions: Floats,
    seed: int,
    first: int,
    counts: Integers,
    rewards: Floats,
) -> None:
    plan, stops = defender.tracker.plan, len(survival)
    for episode in range(len(rewards)):
        key, start, level, row = episode_key(seed, first + episode), _NOT_YET, stops - 1, 0
        regime, belief, seen, weight = draw_regime(world, key, 0, start, 0), 0.0, 0.0, 1.0
        _reset(defender)
        if own is not None:
            _reset(own)
        while weight > negligible:
            state = int(row >= start)
            stop = int(uniform(random_word(key, -2 - 2 * row)) < look_up(plan.knots, plan.stop[level], belief))
            if uniform(random_word(key, -3 - 2 * row)) < look_up(knots, transitions[state, level], seen):
                if state:
                    break
                start = row + 1
            rewards[episode] += weight * table[state, stop, level]
            if stop > level:
                break
            weight *= discount * survival[level] if state else discount
            row, taken = row + 1, stops - 1 - level + stop
            regime = draw_regime(world, key, row, start, regime)
            draw_row(world, key, row, regime, taken, counts)
            belief = track(defender.tracker, defender.weights, belief, level, counts, taken)
            seen = belief if own is None else track(own.tracker, own.weights, seen, level, counts, taken)
            level -= stop


def simulate_game(policy: Policy, attacker: GameAttacker, episodes: int | None = None, seed: int = 0) -> Estimate:
    """The defender's mean reward: by default of 100,000 episodes, or of 3,000 where the rule is not compiled."""
    if episodes is not None and not 1 <= episodes <= MAX_EPISODES:
        raise StoplabError(f"Ask for 1 to {MAX_EPISODES:,} episodes.")
    policy.columns_for(attacker.game.defenders_model)
    if (plan := plan_of(policy)) and attacker.view is defenders_statistic:
        defender = filter_state(on_channels(filtered_model(policy), attacker.game.model.channels), plan)
        return estimate(rewards_of(attacker, defender, seed, 0, episodes or 100_000))
    duel = Duel(policy, attacker)
    return estimate([duel.reward(seed, episode) for episode in range(episodes or 3_000)])
