"""The paper's PPO baseline, from Stable-Baselines3 (the ``ppo`` extra).

The network sees the belief and the stops left. Its likelier action is then a function of the belief for each number
of stops left, so the result is stored as stopping sets, and runs without PyTorch.
"""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.grid import belief_grid, intervals_where
from stoplab.defender.problem.model import STOP, Model
from stoplab.defender.problem.policy import Policy, sets_policy
from stoplab.defender.simulator.environment import StoppingEnv

ITERATIONS = 250
_BATCH, _ENVIRONMENTS = 4_000, 16


def train_ppo(
    model: Model, iterations: int = ITERATIONS, seed: int = 0, progress: Callable[[int, int], None] | None = None
) -> Policy:
    """Two layers of 32 units, a learning rate of 1e-4, batches of 4,000 steps and a clip range of 0.2."""
    if not find_spec("stable_baselines3"):
        raise StoplabError("PPO needs Stable-Baselines3. Install Stoplab with its extra: pip install '.[ppo]'")
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    steps = iterations * _BATCH
    torch.set_num_threads(1)  # the network is too small to gain from more
    environments = DummyVecEnv([lambda: StoppingEnv(model)] * _ENVIRONMENTS)
    agent = PPO(
        "MlpPolicy",
        VecNormalize(environments, norm_obs=False, gamma=model.discount),
        learning_rate=1e-4,
        n_steps=_BATCH // _ENVIRONMENTS,
        batch_size=_BATCH // 16,
        gamma=model.discount,
        clip_range=0.2,
        policy_kwargs={"net_arch": [32, 32]},
        seed=seed % 2**31,
        device="cpu",
    )

    def report(*_: Any) -> bool:
        if progress:
            progress(min(agent.num_timesteps, steps), steps)
        return True

    agent.learn(steps, callback=report)
    grid, sets = belief_grid(model.intrusion_probability, points=2_000), []
    for stops_left in range(1, model.stops + 1):
        seen, _ = agent.policy.obs_to_tensor(np.column_stack([grid, np.full_like(grid, stops_left)]))
        chances = agent.policy.get_distribution(seen).distribution.probs[:, STOP]
        sets.append(intervals_where(grid, chances.detach().numpy().astype(float) - 0.5))
    return sets_policy(model, tuple(sets), "ppo", method="PPO", steps=steps, seed=seed)
