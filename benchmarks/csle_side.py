"""CSLE's half of `versus_csle.py`. It runs in CSLE's own environment: a problem on stdin, results on the last line."""

import json
import logging
import sys
import time
from types import SimpleNamespace
from typing import Any

import numpy as np
from csle_agents.agents.t_spsa.t_spsa_agent import TSPSAAgent
from csle_agents.common.objective_type import ObjectiveType
from csle_agents.constants.constants import COMMON
from csle_common.constants.constants import T_SPSA
from csle_common.dao.jobs.training_job_config import TrainingJobConfig
from csle_common.dao.training.agent_type import AgentType
from csle_common.dao.training.experiment_config import ExperimentConfig
from csle_common.dao.training.experiment_result import ExperimentResult
from csle_common.dao.training.hparam import HParam
from csle_common.dao.training.player_type import PlayerType
from csle_common.dao.training.policy_type import PolicyType
from csle_common.dao.training.random_policy import RandomPolicy
from gym_csle_stopping_game.dao.stopping_game_config import StoppingGameConfig
from gym_csle_stopping_game.dao.stopping_game_defender_pomdp_config import StoppingGameDefenderPomdpConfig
from gym_csle_stopping_game.envs.stopping_game_pomdp_defender_env import StoppingGamePomdpDefenderEnv
from gym_csle_stopping_game.util.stopping_game_util import StoppingGameUtil as Util


def environment(problem: dict[str, Any]) -> StoppingGamePomdpDefenderEnv:
    """The same POMDP in CSLE's tensors, which are by stops left, defender's action, attacker's action and state."""
    table, p, counts = np.array(problem["rewards"]), problem["p"], len(problem["observations"][0])
    stops = table.shape[2]
    rewards = np.zeros((stops, 2, 2, 3))
    rewards[..., :2] = table.T[:, :, None, :]
    transitions = Util.transition_tensor(stops)
    transitions[1:, :, 0, 1] = [0, 1, 0]  # here an intrusion never ends by itself
    observations = np.tile([*problem["observations"], np.eye(counts)[-1]], (2, 2, 1, 1))
    game = StoppingGameConfig(
        "stopping",
        T=transitions,
        O=np.arange(counts),
        Z=observations,
        R=rewards,
        S=Util.state_space(),
        A1=Util.defender_actions(),
        A2=Util.attacker_actions(),
        L=stops,
        b1=Util.b1(),
        save_dir=".",
        checkpoint_traces_freq=10**9,
        gamma=1,
        **dict.fromkeys(["R_INT", "R_COST", "R_SLA", "R_ST"], 0),
    )
    attacker = RandomPolicy(PlayerType.ATTACKER, [], [[1 - p, p], [1, 0], [1, 0]])
    return StoppingGamePomdpDefenderEnv(StoppingGameDefenderPomdpConfig("stopping", game, attacker))


def steps_per_second(problem: dict[str, Any], seconds: float = 3) -> float:
    env, steps, began = environment(problem), 0, time.process_time()
    while time.process_time() - began < seconds:
        (seen, _), done = env.reset(), False
        while not done:
            seen, _, done, _, _ = env.step(int(seen[1] > 0.8))
            steps += 1
    return steps / (time.process_time() - began)


def learn(problem: dict[str, Any], seed: int) -> dict[str, Any]:
    """T-SPSA with the paper's gains and one episode for each estimate."""
    values = {
        **{T_SPSA.a: 1, T_SPSA.c: 1, T_SPSA.A: 100, T_SPSA.LAMBDA: 0.101, T_SPSA.EPSILON: 0.602},
        **{T_SPSA.N: problem["iterations"], T_SPSA.L: len(problem["rewards"][0][0]), T_SPSA.GRADIENT_BATCH_SIZE: 1},
        **{T_SPSA.OBJECTIVE_TYPE: ObjectiveType.MAX, T_SPSA.POLICY_TYPE: PolicyType.MULTI_THRESHOLD},
        **{COMMON.EVAL_BATCH_SIZE: 1, COMMON.MAX_ENV_STEPS: 2000},
        **{COMMON.CONFIDENCE_INTERVAL: 0.95, COMMON.RUNNING_AVERAGE: 100},
    }
    parameters = {name: HParam(value, name, name) for name, value in values.items()}
    config = ExperimentConfig("./run", "", [seed], AgentType.T_SPSA, parameters, 10**9, PlayerType.DEFENDER, 0)
    # Without a job of its own, the agent looks up this machine's address by opening a socket to a public one.
    job = TrainingJobConfig("stopping", config, 0, 0, ExperimentResult(), "", [], 0, "", "", "127.0.0.1")
    description = SimpleNamespace(  # the agent reads no more than this of a simulation's description
        name="stopping",
        simulation_env_input_config=None,
        state_space_config=SimpleNamespace(states=[]),
        joint_action_space_config=SimpleNamespace(action_spaces=[SimpleNamespace(actions=[])]),
    )
    agent = TSPSAAgent(description, None, config, environment(problem), job, save_to_metastore=False)
    began = time.process_time()
    thetas = agent.train().result.all_metrics[seed][T_SPSA.THETAS]
    return {"seconds": time.process_time() - began, "thetas": np.array(thetas).tolist()}


if __name__ == "__main__":
    logging.disable()
    small, large = json.load(sys.stdin)
    runs = [learn(small, seed) for seed in range(small["seeds"])]
    print(json.dumps({"rates": [steps_per_second(small), steps_per_second(large)], "runs": runs}))
