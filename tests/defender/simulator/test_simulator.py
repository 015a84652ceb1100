import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stoplab
from stoplab import Model, Observations, Policy, StoplabError, baseline, load_model, score, simulate, threshold_policy
from stoplab.defender.evaluation.model_comparison import compare_on_model
from stoplab.defender.problem.rules import Cusum, MovingSum, StoppingSets, Thresholds, UpperBound
from stoplab.defender.simulator.metrics import estimate
from stoplab.defender.simulator.sampling import Sampler, world_of
from stoplab.defender.simulator.simulation import play, sample_episode
from stoplab.defender.solver.dynamic_programming import policy_value

RICH = load_model(Path(__file__).parents[1] / "data" / "model_v1.yaml")
PLAIN = replace(RICH, observations=Observations.plain({"logins": ([0.6, 0.3, 0.1], [0.2, 0.3, 0.5])}))
THREE = load_model("three-stops")


@given(st.lists(st.sampled_from([0, 1e-9, 0.1, 1, 1, 3, 50]), min_size=1, max_size=40).filter(any))
def test_alias_tables_hold_the_exact_probabilities(weights):
    wanted = np.array(weights) / sum(weights)
    entries = world_of(Observations.plain({"a": (wanted, wanted)})).tables[0, 0].tolist()
    size, masses = len(entries), np.zeros(len(entries))
    for slot, entry in enumerate(entries):
        own = (entry - entry % size) / 2**64
        masses[slot] += own / size
        masses[entry % size] += (1 - own) / size
    assert masses[: len(wanted)] == pytest.approx(wanted, abs=1e-14)
    assert not masses[len(wanted) :].any() and not masses[: len(wanted)][wanted == 0].any()


def test_samples_follow_the_regimes_bins_and_stops():
    severe, logins = Sampler(RICH, start=10**9).draw(400_000).T
    evenly = [0.8, *[0.175 / 9] * 9, 0.025]
    assert np.bincount(severe) / len(severe) == pytest.approx(evenly, abs=0.003)
    # Both lean on the load: 0.75 * 0.25 * (0.5 - 0.1) * (0.7 - 0.2), and 0.6 of that a step later.
    assert np.cov(severe > 0, logins)[0, 1] == pytest.approx(0.0375, abs=0.002)
    assert np.cov(severe[1:] > 0, logins[:-1])[0, 1] == pytest.approx(0.0225, abs=0.002)
    assert (Sampler(RICH, start=1).draw(100_000, stops_taken=1)[:, 0] == 10).mean() == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize(("world", "assumed"), [(PLAIN, PLAIN), (RICH, RICH), (RICH, PLAIN)])
@pytest.mark.parametrize(
    "rule",
    [
        Thresholds(thresholds=(0.9, 0.3)),
        StoppingSets(sets=(((0.2, 0.3), (0.95, 1)), ((0.5, 0.9),))),
        MovingSum(channels=("logins",), window=4, levels=(4, 3)),
        Cusum(levels=(4, 2)),
        UpperBound(),
    ],
    ids=lambda rule: rule.kind,
)
def test_the_compiled_loop_and_the_live_defender_stop_in_the_same_rows(world, assumed, rule):
    policy = Policy(assumed, rule)
    compiled = play(world, policy, 40, seed=5)
    for number, (start, stop_rows, rows) in enumerate(zip(*compiled, strict=True)):
        episode = sample_episode(world, policy, 5, number)
        assert (episode.start, episode.stop_rows, len(episode.counts)) == (start, list(stop_rows[stop_rows >= 0]), rows)


def test_the_smooth_rule_is_the_papers():
    rule = Thresholds(thresholds=(0.9, 0.8, 0.7), sharpness=20)
    assert rule.stop_probability(0.71, 3) == pytest.approx(1 / (1 + (0.71 * 0.3 / (0.7 * 0.29)) ** -20))
    soft = Policy(THREE, Thresholds(thresholds=(0.9, 0.8, 0.7), sharpness=1))
    simulated = simulate(THREE, soft, 400_000).metrics.reward
    assert simulated.mean == pytest.approx(policy_value(soft), abs=2 * simulated.margin)


def test_the_upper_bound_in_closed_form():
    metrics = simulate(THREE, baseline("upper-bound", THREE), 200_000).metrics
    assert metrics.reward.mean == pytest.approx(stoplab.upper_bound(THREE), abs=2 * metrics.reward.margin)
    assert metrics.reward.margin == pytest.approx(1.96 * (0.99 / 0.01**2 / 200_000) ** 0.5, rel=0.02)
    assert [each.mean for each in metrics[2:]] == [1, 0, 3]


def test_many_decisive_channels_do_not_overflow():
    model = Model(Observations.plain(dict.fromkeys("abcdefgh", ([1, 0], [0, 1]))), 0.3)
    episodes = play(model, baseline("shiryaev", model), 50)
    assert episodes.stop_rows[:, 0].tolist() == episodes.starts.tolist()


def test_a_seed_gives_one_result_on_any_number_of_threads():
    policy = baseline("shiryaev", THREE)
    one, many = (simulate(THREE, policy, 150_001, 7, threads=threads) for threads in (1, 5))
    assert one == many
    assert one.steps == play(THREE, policy, 150_001, 7).rows.sum()
    assert one != simulate(THREE, policy, 150_001, 8)


def test_memory_does_not_grow_with_the_episodes():
    model = replace(THREE, intrusion_probability=0.5)
    policy, peaks = baseline("shiryaev", model), []
    for episodes in (1, 100_000, 2_000_000):
        tracemalloc.start()
        simulate(model, policy, episodes, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_common_random_numbers_resolve_a_small_difference():
    policies = [threshold_policy(THREE, [level] * 3) for level in (0.8, 0.75)]
    first, second = stoplab.simulate_together(THREE, policies, 100_000)
    exact = policy_value(policies[1]) - policy_value(policies[0])
    assert second.lead.mean == pytest.approx(exact, abs=2 * second.lead.margin)
    assert second.lead.margin < first.metrics.reward.margin / 5


def test_given_starts_and_a_policy_that_never_stops():
    never = Policy(THREE, MovingSum(channels=("severe",), levels=(999,) * 3))
    result = simulate(THREE, never, 2, starts=[10, 30])
    assert (result.cut_off, result.metrics.length.mean, result.metrics.interrupted.mean) == (2, 2020, 0)
    with pytest.raises(StoplabError, match="row 0 is quiet"):
        simulate(THREE, never, 2, starts=[0, 30])


def test_scores_worked_by_hand():
    assert score(THREE, 10, [4, 10, 13], 20) == pytest.approx((9 + 6.25 - 2 * 7 / 3 + 12.5, 14, 1, 1, 4))
    assert score(THREE, None, [], 5) == (5, 5, 0, 0, 0)
    assert score(THREE, 3, [3], 6) == pytest.approx((3 + 50 / 12 - 2 * 7 / 3, 6, 0, 0, 3))
    assert score(Model(THREE.observations, discount=0.5), 2, [3], 4).reward == 1 + 0.5 - 9 / 4 + 12.5 / 8


@pytest.mark.parametrize(("samples", "quantile"), [(2, 12.706), (6, 2.571), (20, 2.093), (1000, 1.962)])
def test_intervals_are_students(samples, quantile):
    values = np.arange(samples)
    assert estimate(values).margin == pytest.approx(quantile * values.std(ddof=1) / samples**0.5, rel=5e-4)


def test_what_does_not_fit_is_refused():
    with pytest.raises(StoplabError, match="1 stops and the model has 3"):
        simulate(THREE, baseline("shiryaev", load_model("one-stop")))
    with pytest.raises(StoplabError, match="needs the channel 'warning'"):
        simulate(THREE, baseline("shiryaev", load_model("three-channels")))
    with pytest.raises(StoplabError, match="Ask for 1 to"):
        simulate(THREE, baseline("shiryaev", THREE), 10**15)


def test_the_baselines_rank_as_they_should():
    leads = {name: each.lead.mean for name, each in compare_on_model(THREE, episodes=100_000).simulations.items()}
    assert leads["upper-bound"] > 0 == leads["optimal"] > leads["moving-sum"] > leads["count-threshold"]
    assert leads["count-threshold"] > leads["any-alert"]
    assert leads["t-spsa"] > -0.1 and 0.1 > leads["cusum"] > -0.5


def test_no_count_threshold_beats_the_tuned_one():
    model = load_model("one-stop")
    others = [Policy(model, MovingSum(channels=("severe",), levels=(level,))) for level in range(1, 15)]
    results = stoplab.simulate_together(model, [baseline("count-threshold", model), *others], 20_000)
    assert all(each.lead.mean <= each.lead.margin for each in results)
