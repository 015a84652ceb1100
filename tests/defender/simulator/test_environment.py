import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from stoplab import Model, Observations, StoplabError, Trace, load_model, run_episode, threshold_policy, write_trace
from stoplab.defender.simulator.metrics import measure
from stoplab.defender.simulator.simulation import play, sample_episode

NAME = "stoplab.gym:Stopping-v0"
RICH = load_model(Path(__file__).parents[1] / "data" / "model_v1.yaml")
EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "own_policy.py"))


def recording(counts, intrusion, channels):
    rows = len(counts)
    return Trace(np.zeros(rows, int), np.arange(rows), np.array(intrusion), channels, np.array(counts))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["belief", "counts"])
@pytest.mark.parametrize("trace", [None, recording([[0, 1], [-1, 2], [30, 0]] * 3, [0] * 9, RICH.channels)])
def test_it_passes_gymnasiums_checks(observation, trace):
    env = gymnasium.make(NAME, model=RICH, observation=observation, trace=trace)
    check_env(env.unwrapped)
    assert env.observation_space.shape == ((2,) if observation == "belief" else (3,))


def test_it_plays_the_simulators_episodes():
    policy, env = threshold_policy(RICH, [0.9, 0.5]), gymnasium.make(NAME, model=RICH)
    episodes = play(RICH, policy, 20, seed=3)
    for number, expected in enumerate(measure(RICH, episodes).reward):
        (belief, left), _ = env.reset(seed=None if number else 3)
        rewards, over = [], False
        while not over:
            (belief, left), reward, over, _, _ = env.step(int(belief >= policy.thresholds[int(left) - 1]))
            rewards.append(reward * RICH.discount ** len(rewards))
        assert (sum(rewards), len(rewards)) == pytest.approx((expected, episodes.rows[number]))
    assert run_episode(env, policy, 3).stop_rows == episodes.stop_rows[0].tolist()
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize("observation", ["belief", "counts"])
def test_the_vector_environment_steps_as_single_ones_do(observation):
    options = {"model": RICH, "observation": observation, "reward": EXAMPLE["reward"]}
    vector, single = (
        gymnasium.make_vec(NAME, 1, vectorization_mode=mode, **options) for mode in ("vector_entry_point", "sync")
    )
    assert vector.reset(seed=4)[0] == pytest.approx(single.reset(seed=4)[0])
    actions = np.random.default_rng(0).random((6_000, 1)) < 0.03
    actions[:3_000] = False  # long enough to be cut off
    ends = np.zeros(2)
    for action in actions.astype(int):
        ours, theirs = vector.step(action)[:4], single.step(action)[:4]
        assert all(map(np.allclose, ours, theirs))
        ends += np.ravel(ours[2:])
    assert ends.all()


def test_each_vector_environment_has_its_own_episodes():
    vector = gymnasium.make_vec(NAME, 5, model=RICH, observation="counts")
    seen = np.array([vector.reset(seed=2)[0], *(vector.step(np.zeros(5))[0] for _ in range(9))])
    for number in range(5):
        episode = sample_episode(RICH, threshold_policy(RICH, [1, 1]), 2, number)
        assert seen[:, number, :2].tolist() == episode.counts[:10].tolist()
    with pytest.raises(StoplabError, match="each 0"):
        vector.step([0, 0, 2, 0, 0])


def test_a_trace_ends_in_truncation_and_unknown_rows_earn_the_expected_reward():
    env = gymnasium.make(NAME, model="one-stop", trace=recording([[7, 0], [7, 9]], [0, -1], ("other", "severe")))
    env.reset()
    (belief, _), first, *_ = env.step(0)
    _, second, terminated, truncated, _ = env.step(0)
    assert (first, second, terminated, truncated) == (1, pytest.approx(1 - 10 * belief), False, True)
    assert belief > 0.1


def test_the_example_gives_one_result_in_the_simulator_and_over_its_recording(tmp_path):
    model = load_model("three-channels")
    episode = sample_episode(model, threshold_policy(model, [1, 1, 1]), seed=1)
    intrusion = (np.arange(len(episode.counts)) >= episode.start).astype(int)
    write_trace(recording(episode.counts, intrusion, model.channels), tmp_path / "t.csv")
    simulated = EXAMPLE["play"](model)
    assert simulated == EXAMPLE["play"](model, trace=tmp_path / "t.csv")
    assert simulated.stop_rows[0] >= episode.start
    assert simulated.reward == episode.start + 3 * 10 - 5 * (simulated.rows - episode.start - 3)


@pytest.mark.docker
def test_the_example_defends_a_live_lab(lab):
    model = Model(Observations.plain({"severe": ([0.8, 0.2], [0.2, 0.8])}), intrusion_probability=0.2)
    outcome = EXAMPLE["play"](model, lab=lab, attacker="expert")
    assert outcome.stop_rows == [outcome.rows - 1]
    assert len(lab.state().stops) == 1
