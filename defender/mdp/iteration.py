"""Backward induction, Gauss-Seidel value iteration and Q-learning, compiled, over the transitions that can happen."""

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.mdp.process import TIE, Floats, Mdp, MdpSolution, greedy
from stoplab.defender.problem.compiled import compiled

MAX_WORK = 10**10  # multiplications in one value iteration: some ten seconds
MAX_STEPS = 10**9
STEPS_PER_PAIR = 500_000
WALK = 16  # steps before Q-learning jumps to a random state, so that it sees those that walks rarely reach

Rows = tuple[np.ndarray, np.ndarray, Floats]  # where each (action, state) begins; next states; their probabilities


def backward_induction(mdp: Mdp) -> MdpSolution:
    """The optimal costs and actions at each epoch of a finite horizon. Nothing is paid after the last."""
    if mdp.horizon is None:
        raise StoplabError("Backward induction needs a horizon. Give the number of epochs.")
    costs, policy = _induct(mdp.transitions, mdp.costs, mdp.discount, mdp.horizon)
    return MdpSolution(costs, policy, mdp.horizon)


def value_iteration(mdp: Mdp, tolerance: float = 1e-8) -> MdpSolution:
    """Gauss-Seidel sweeps from zero, until no cost can be further than `tolerance` from the optimum."""
    mdp.require_no_horizon("Value iteration")
    if not tolerance > 0:
        raise StoplabError(f"The tolerance must be above 0, not {tolerance:g}.")
    costs, sweeps, settled = _gauss_seidel(mdp.transitions, mdp.costs, mdp.discount, float(tolerance))
    if not settled:
        raise StoplabError(
            f"Value iteration has not settled after {sweeps:,} sweeps at discount {mdp.discount}. Use policy iteration."
        )
    return MdpSolution(costs[None], greedy(mdp.action_costs(costs))[None], sweeps)


def q_learning(mdp: Mdp, steps: int | None = None, seed: int = 0) -> MdpSolution:
    """Learn from sampled transitions under random actions, at rate ``1 / sqrt(n + 2)`` on a pair's visit ``n``.

    The least of noisy estimates is too low, so there are two tables, of which one chooses the next action and the
    other prices it (double Q-learning). The answer is their mean over the second half of the steps.
    """
    mdp.require_no_horizon("Q-learning")
    if steps is None:
        steps = min(STEPS_PER_PAIR * mdp.costs.size, MAX_STEPS // 10)
    if not 1 <= steps <= MAX_STEPS:
        raise StoplabError(f"Q-learning takes from 1 to {MAX_STEPS:,} steps, not {steps:,}.")
    learned = _learn(mdp.transitions, mdp.transition_costs, mdp.discount, steps, np.random.default_rng(seed))
    # Actions with the same transitions and costs tie exactly, but their estimates do not.
    policy, states = greedy(learned), np.arange(len(mdp.states))
    twins = (mdp.transitions == mdp.transitions[policy, states]).all(axis=2) & (mdp.costs == mdp.costs[policy, states])
    return MdpSolution(learned.min(axis=0)[None], twins.argmax(axis=0)[None], steps)


@compiled()
def _rows(transitions: Floats, densest: float) -> Rows:
    """The possible transitions. A row fuller than the share `densest` is left empty: it is faster read in place."""
    rows = transitions.reshape(-1, transitions.shape[2])
    begins = np.zeros(len(rows) + 1, np.int64)
    for row in range(len(rows)):
        count = 0
        for target in range(rows.shape[1]):
            count += rows[row, target] > 0
        begins[row + 1] = begins[row] + (count if count <= densest * rows.shape[1] else 0)
    targets, chances = np.empty(begins[-1], np.uint32), np.empty(begins[-1])
    for row in range(len(rows)):
        move, target = begins[row], 0
        while move < begins[row + 1]:
            if rows[row, target] > 0:
                targets[move], chances[move] = target, rows[row, target]
                move += 1
            target += 1
    return begins, targets, chances


@compiled(fastmath=True)
def _expected(transitions: Floats, rows: Rows, action: int, state: int, following: Floats) -> float:
    begins, targets, chances = rows
    row = action * len(following) + state
    total = 0.0
    if begins[row] == begins[row + 1]:
        for target in range(len(following)):
            total += transitions[action, state, target] * following[target]
    for move in range(begins[row], begins[row + 1]):
        total += chances[move] * following[targets[move]]
    return total


@compiled()
def _induct(transitions: Floats, costs: Floats, discount: float, horizon: int) -> tuple[Floats, np.ndarray]:
    actions, states = costs.shape
    rows = _rows(transitions, 0.2)
    least, policy = np.zeros((horizon + 1, states)), np.zeros((horizon, states), np.intp)
    # An action's lag behind the best shrinks by at most the discounted span of the last change in costs (Hastings's
    # test), so it need not be evaluated until those spans add up to the lag.
    lag, cost = np.zeros((states, actions)), np.empty(actions)
    span, shift, settled = 0.0, 0.0, False
    for epoch in range(horizon - 1, -1, -1):
        following = least[epoch + 1]
        if settled:  # once all costs change alike, to rounding, they do so at every earlier epoch
            shift *= discount
            least[epoch], policy[epoch] = following + shift, policy[epoch + 1]
            continue
        for state in range(states):
            best = np.inf
            for action in range(actions):
                lag[state, action] -= span
                cost[action] = np.inf
                if lag[state, action] <= 2 * TIE * abs(following[state]):
                    ahead = _expected(transitions, rows, action, state, following)
                    cost[action] = costs[action, state] + discount * ahead
                    best = min(best, cost[action])
            least[epoch, state] = best
            for action in range(actions - 1, -1, -1):
                if cost[action] < np.inf:
                    lag[state, action] = cost[action] - best
                if cost[action] <= best + TIE * abs(best):
                    policy[epoch, state] = action
        change = least[epoch] - following
        span, shift = discount * np.ptp(change), change.mean()
        settled = span <= 1e-14 * np.abs(least[epoch]).min()
    return least[:horizon], policy


@compiled()
def _gauss_seidel(transitions: Floats, costs: Floats, discount: float, tolerance: float) -> tuple[Floats, int, bool]:
    actions, states = costs.shape
    rows = _rows(transitions, 0.2)
    sizes = np.diff(rows[0])
    most = MAX_WORK // (sizes.sum() + (sizes == 0).sum() * states + 16 * len(sizes))
    least = np.zeros(states)
    for sweep in range(1, most + 1):
        change = largest = 0.0
        for state in range(states):
            best = np.inf
            for action in range(actions):
                best = min(best, costs[action, state] + discount * _expected(transitions, rows, action, state, least))
            change, largest = max(change, abs(best - least[state])), max(largest, abs(best))
            least[state] = best
        if change * discount <= tolerance * (1 - discount) or change <= 1e-15 * largest:
            return least, sweep, True
    return least, most, False


@compiled()
def _learn(
    transitions: Floats, transition_costs: Floats, discount: float, steps: int, random: np.random.Generator
) -> Floats:
    actions, states, _ = transitions.shape
    begins, targets, below = _rows(transitions, 1.0)
    for row in range(actions * states):
        below[begins[row] : begins[row + 1]] = np.cumsum(below[begins[row] : begins[row + 1]])
    estimate, visits = np.zeros((2, states, actions)), np.zeros((states, actions))
    total, terms = np.zeros((states, actions)), np.zeros((states, actions))
    state = 0
    for step in range(steps):
        if step % WALK == 0:
            state = int(random.random() * states)
        action = int(random.random() * actions)
        row, draw = action * states + state, random.random()
        move, width = begins[row], begins[row + 1] - begins[row]
        while width > 1:
            half = width // 2
            move += half * (below[move + half - 1] <= draw)
            width -= half
        target = targets[move]
        table, best = int(visits[state, action]) % 2, 0
        for other in range(1, actions):
            if estimate[table, target, other] < estimate[table, target, best]:
                best = other
        sampled = transition_costs[action, state, target] + discount * estimate[1 - table, target, best]
        error = sampled - estimate[table, state, action]
        estimate[table, state, action] += error / np.sqrt(visits[state, action] + 2)
        visits[state, action] += 1
        if 2 * step >= steps - 1:
            total[state, action] += estimate[table, state, action]
            terms[state, action] += 1
        state = int(target)
    return np.where(terms > 0, total / np.maximum(terms, 1), estimate[0]).T
