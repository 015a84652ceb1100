"""Many simulated environments, all stepped by one compiled call."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.belief import FilterTables, advance, filter_tables, opening_weights
from stoplab.defender.problem.compiled import kernel
from stoplab.defender.problem.model import Model, RewardFunction
from stoplab.defender.problem.observations import Floats, Integers
from stoplab.defender.simulator.compiled_simulator import patience
from stoplab.defender.simulator.environment import View, observation_space, reward_table
from stoplab.defender.simulator.sampling import World, draw_regime, draw_row, draw_start, episode_key, world_of

Flags = NDArray[np.bool_]

MAX_ENVIRONMENTS = 2**22


class _Problem(NamedTuple):
    rewards: Floats
    opening: Floats
    intrusion_probability: float
    patience: int
    sees_belief: bool


class _State(NamedTuple):
    """Each array has an entry for each environment."""

    episode: Integers
    row: Integers
    start: Integers
    regime: Integers
    taken: Integers
    over: Flags
    weights: Floats


@kernel
def _step(
    world: World,
    tables: FilterTables,
    problem: _Problem,
    state: _State,
    seed: int,
    actions: Integers,
    counts: Integers,
    seen: Floats,
    rewards: Floats,
    ends: Flags,
) -> None:
    """`seen` holds the last observations on entry. `ends` is [terminated or truncated, environment]."""
    transition, reach, likelihoods, edges, offsets, quiet = tables
    stops = problem.rewards.shape[2]
    for env in range(len(actions)):
        if state.over[env]:
            state.episode[env] += len(actions)
        key = episode_key(seed, state.episode[env])
        if state.over[env]:
            state.start[env] = draw_start(key, problem.intrusion_probability)
            state.row[env] = state.taken[env] = 0
            for regime in range(len(transition)):
                state.weights[env, 0, regime] = problem.opening[0, regime]
        else:
            intrusion = int(state.row[env] >= state.start[env])
            rewards[env] = problem.rewards[intrusion, actions[env], stops - 1 - state.taken[env]]
            state.taken[env] += actions[env]
            state.row[env] += 1
        row, taken = state.row[env], state.taken[env]
        ends[0, env] = taken == stops
        ends[1, env] = taken < stops and row == state.start[env] + problem.patience
        state.over[env] = ends[0, env] or ends[1, env]
        seen[env, -1] = stops - taken
        if state.over[env]:
            continue
        state.regime[env] = draw_regime(world, key, row, state.start[env], state.regime[env])
        draw_row(world, key, row, state.regime[env], taken, counts)
        if not problem.sees_belief:
            for channel in range(len(counts)):
                seen[env, channel] = counts[channel]
        elif row:
            seen[env, 0] = advance(
                transition, reach, likelihoods, edges, offsets, quiet, state.weights[env], counts, taken
            )
        else:
            seen[env, 0] = 0.0


class StoppingVectorEnv(VectorEnv):
    """`StoppingEnv` over the simulator, `num_envs` times. One whose episode has ended starts anew in the next step.

    After `reset(seed=s)`, environment `i` plays the episodes i, i + num_envs, ... of `simulate` with that seed.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012 (Gymnasium's own attribute)

    def __init__(
        self, model: Model, num_envs: int = 1, observation: View = "belief", reward: RewardFunction | None = None
    ) -> None:
        if not 1 <= num_envs <= MAX_ENVIRONMENTS:
            raise StoplabError(f"Ask for 1 to {MAX_ENVIRONMENTS:,} environments.")
        self.model, self.num_envs = model, num_envs
        self.single_observation_space = observation_space(model, observation)
        self.single_action_space = Discrete(2)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._world, self._tables = world_of(model.observations), filter_tables(model)
        p = float(model.intrusion_probability)
        rewards, opening = reward_table(model, reward), opening_weights(model)
        self._problem = _Problem(rewards, opening, p, patience(model), observation == "belief")
        self._counts = np.empty(len(model.channels), np.int64)
        self._seen = np.zeros((num_envs, *self.single_observation_space.shape))
        self._state: _State | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        if options:
            raise StoplabError("This environment resets all of its copies together, and takes no options.")
        super().reset(seed=seed)
        count = self.num_envs
        self._seed = int(self.np_random.integers(2**63)) if seed is None else seed % 2**63
        row, start, regime, taken = np.zeros((4, count), np.int64)
        weights = np.empty((count, *self._problem.opening.shape))
        self._state = _State(np.arange(-count, 0), row, start, regime, taken, np.ones(count, bool), weights)
        return self.step(np.zeros(count, np.int64))[0], {}

    def step(self, actions: ArrayLike) -> tuple[Floats, Floats, Flags, Flags, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        given = np.asarray(actions)
        stop = given == 1
        if given.shape != (self.num_envs,) or np.count_nonzero(stop) != np.count_nonzero(given):
            raise StoplabError(f"Give {self.num_envs} actions, each 0 (continue) or 1 (stop).")
        rewards, ends = np.zeros(self.num_envs), np.empty((2, self.num_envs), bool)
        problem = self._world, self._tables, self._problem
        _step(*problem, self._state, self._seed, stop.astype(np.int64), self._counts, self._seen, rewards, ends)
        return self._seen.copy(), rewards, ends[0], ends[1], {}
