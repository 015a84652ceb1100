"""Equilibria, and how far any policy is from one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from stoplab.common.errors import StoplabError
from stoplab.defender.game.attacker import GameAttacker, expected_attacker
from stoplab.defender.game.chains import chain_of, plan_chain
from stoplab.defender.game.game import Game
from stoplab.defender.game.minimax import sweeps
from stoplab.defender.game.mixed import Mixed, Plan
from stoplab.defender.game.play import simulate_game
from stoplab.defender.game.probing import probe
from stoplab.defender.game.responses import best_attack, best_defence
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.policy import Policy


class Bounds(NamedTuple):
    """What each side's strategy guarantees after some iterations. The game's value lies between."""

    iteration: int
    worst_case: float  # the defender's reward against the attacker's best response
    best_case: float  # and that of its own best response to the attacker

    @property
    def exploitability(self) -> float:
        return max(self.best_case - self.worst_case, 0.0)


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """With hidden regimes `exact` is false: `history` is of the game with the regimes averaged out, `value` is
    simulated on the model itself, and `exploitability` is only what an attacker was found to gain there.
    """

    policy: Policy
    attacker: GameAttacker
    value: float
    exploitability: float
    exact: bool
    history: tuple[Bounds, ...]  # the last is of the result
    margin: float = 0.0  # half the width of a simulated value's 95% interval


@dataclass(frozen=True, eq=False)
class Response:
    """An attacker that exploits a policy. Unless it is `exact`, a better one may exist, and the reward is simulated."""

    attacker: GameAttacker
    worst_case: float
    exact: bool
    margin: float = 0.0


def game_of(policy: Policy, model: Model | None = None) -> Game:
    """The game that a policy was solved for, or else the paper's with the policy's stops."""
    recorded = policy.provenance.get("game", {})
    try:
        return Game(model or policy.model, **{**recorded, "stops": policy.model.stops})
    except TypeError:
        raise StoplabError(f"The game in the provenance of '{policy.name}' is damaged. Solve the game again.") from None


def best_response(game: Game, policy: Policy, seed: int = 0) -> Response:
    """The attacker that holds this defender to the least reward."""
    policy.columns_for(game.defenders_model)
    if chain := chain_of(game, policy):
        value, transitions = best_attack(game, chain)
        return Response(GameAttacker(game, chain.points, transitions), value, exact=True)
    chain, view = probe(game, policy, seed)
    attacker = GameAttacker(game, chain.points, best_attack(game, chain)[1], view=view)
    reward = simulate_game(policy, attacker, seed=seed ^ 1)  # on episodes that the attacker was not fitted to
    return Response(attacker, reward.mean, exact=False, margin=reward.margin)


def exploitability(game: Game, policy: Policy, seed: int = 0) -> float:
    """The game's value minus the policy's worst case."""
    return solve_game(game, seed=seed).value - best_response(game, policy, seed).worst_case


def solve_game(game: Game, *, tolerance: float | None = None, history: bool = False, seed: int = 0) -> Equilibrium:
    """An equilibrium by minimax value iteration, on finer grids until its exploitability is within `tolerance`.

    That is by default 1% of the smaller of the two costs. With `history`, sweeps 1, 2, 4, ... are measured too.
    """
    tolerance = -max(game.intrusion_reward, game.false_stop_reward) / 100 if tolerance is None else tolerance
    if not tolerance > 0:
        raise StoplabError(f"The tolerance must be above 0, not {tolerance:g}.")
    averaged, measured, finished = game.averaged, [], []
    for iteration, (plan, last) in enumerate(sweeps(averaged, tolerance), 1):
        if last or (history and iteration.bit_count() == 1):
            measured.append(bounds(averaged, plan, iteration))
        if last:
            finished.append((measured[-1], plan))
            if measured[-1].exploitability <= tolerance:
                break
    best, plan = min(finished, key=lambda each: each[0].exploitability)
    return equilibrium(game, plan, measured[: measured.index(best) + 1], "minimax", seed)


def bounds(game: Game, plan: Plan, iteration: int) -> Bounds:
    return Bounds(iteration, best_attack(game, plan_chain(game, game.model, plan))[0], best_defence(game, plan))


def equilibrium(game: Game, plan: Plan, history: Iterable[Bounds], method: str, seed: int) -> Equilibrium:
    """The two strategies of a plan, and what they are worth."""
    policy = Policy(game.defenders_model, Mixed.of(plan), "equilibrium", {"method": method, "game": game.parameters})
    *_, last = history = tuple(history)
    value = (last.worst_case + last.best_case) / 2
    found = Equilibrium(policy, expected_attacker(game, plan), value, last.exploitability, True, history)
    if game.model.observations.memoryless:
        return found
    value, margin = simulate_game(policy, found.attacker, 20_000, seed)
    gain = max(value - best_response(game, policy, seed).worst_case, 0.0)
    return replace(found, value=value, margin=margin, exploitability=gain, exact=False)
