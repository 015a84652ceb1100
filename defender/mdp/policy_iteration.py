"""Howard's policy iteration, with exact evaluation."""

import numpy as np

from stoplab.defender.mdp.process import Floats, Mdp, MdpSolution, greedy

STATES_PER_LOOKAHEAD = 8  # one linear solve costs about as much as a sweep for every so many states


def policy_iteration(mdp: Mdp) -> MdpSolution:
    """The optimal stationary policy and its exact costs. `iterations` counts the policies evaluated."""
    mdp.require_no_horizon("Policy iteration")
    states = np.arange(len(mdp.states))
    action_costs = mdp.costs
    policy = greedy(action_costs)
    seen: set[bytes] = set()  # rounding could otherwise swap two equally good policies for ever
    while policy.tobytes() not in seen:
        policy = _look_ahead(mdp, action_costs, policy)
        if policy.tobytes() in seen:
            break
        seen.add(policy.tobytes())
        system = mdp.transitions[policy, states]
        system *= -mdp.discount
        system.ravel()[:: len(states) + 1] += 1
        costs = np.linalg.solve(system, mdp.costs[policy, states]).astype(np.float64, copy=False)
        action_costs = mdp.action_costs(costs)
        policy = greedy(action_costs)
    return MdpSolution(costs[None], policy[None], len(seen))


def _look_ahead(mdp: Mdp, action_costs: Floats, policy: np.ndarray) -> np.ndarray:
    """Improve the policy by cheap sweeps for as long as it changes, which saves most of the linear solves."""
    for _ in range(len(mdp.states) // STATES_PER_LOOKAHEAD):
        action_costs = mdp.action_costs(action_costs.min(axis=0))
        policy, before = greedy(action_costs), policy
        if np.array_equal(policy, before):
            break
    return policy
