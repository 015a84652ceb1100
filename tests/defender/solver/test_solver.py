"""The solver, and T-SPSA against it."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import betabinom

from stoplab import Model, Observations, Rewards, learn, load_model, simulate, solve, threshold_policy, upper_bound
from stoplab.defender.learner.spsa import PAPER, estimate_value
from stoplab.defender.problem.observations import Channel, Regimes
from stoplab.defender.solver.dynamic_programming import policy_value
from stoplab.defender.solver.grading import grade


def beta_binomial(n, a, b):
    return betabinom.pmf(np.arange(n + 1), n, a, b)


def alerts(most):
    return Observations.plain({"severe": (beta_binomial(most, 0.7, 3), beta_binomial(most, 1, 0.7))})


BLIND = Observations.plain({"severe": ([0.5, 0.5], [0.5, 0.5])})
# Independent results: policy iteration on 4,000 beliefs. The last column is the value of thresholds of 0.75.
REFERENCE = [
    (Model(alerts(10)), 73.893, [0.792], 112.5, 73.707),
    (Model(alerts(10), stops=3), 111.649, [0.951, 0.834, 0.767], 122.92, 110.195),
    (Model(alerts(10), 0.01, 7, 0.99), 64.094, [0.979, 0.895, 0.846, 0.806, 0.771, 0.742, 0.718], 65.70, 64.012),
    (Model(alerts(1000), stops=3), 115.197, [0.958, 0.827, 0.754], 122.92, 114.252),
]


@pytest.mark.parametrize(("model", "value", "thresholds", "bound", "shiryaev"), REFERENCE)
def test_reference_values(model, value, thresholds, bound, shiryaev):
    solution = solve(model)
    assert solution.value == pytest.approx(value, abs=0.003)
    assert solution.thresholds == pytest.approx(thresholds, abs=0.002)
    assert solution.exact and solution.nested and solution.connected and solution.tp2
    assert upper_bound(model) == pytest.approx(bound, abs=0.005)
    assert policy_value(threshold_policy(model, [0.75] * model.stops)) == pytest.approx(shiryaev, abs=0.003)


@pytest.mark.parametrize("p", [0.3, 0.01, 0.005, 0.001])
def test_with_no_evidence_it_finds_the_best_fixed_time(p):
    beliefs = 1 - (1 - p) ** np.arange(1000)
    best = (np.cumsum(1 - 10 * beliefs) - (1 - 10 * beliefs) + 12.5 * beliefs).max()
    solution = solve(Model(BLIND, p))
    assert solution.value == pytest.approx(best, abs=5e-5 / p)
    assert solution.value - best <= 2 * solution.margin + 1e-9


def test_with_perfect_evidence_it_reaches_the_upper_bound():
    model = Model(Observations.plain({"severe": ([1, 0], [0, 1])}), stops=3, discount=0.97)
    assert solve(model).value == pytest.approx(upper_bound(model))


def test_three_channels_equal_their_joint_written_out():
    random = np.random.default_rng(1)
    pairs = {name: random.dirichlet(np.full(size, 2), 2) for name, size in (("a", 12), ("b", 9), ("c", 5))}
    joint = [np.einsum("i,j,k->ijk", *(pair[state] for pair in pairs.values())).ravel() for state in (0, 1)]
    apart, whole = (solve(Model(Observations.plain(each), stops=3)) for each in (pairs, {"joint": joint}))
    assert apart.value == pytest.approx(whole.value, abs=1e-3)
    assert apart.thresholds == pytest.approx(whole.thresholds, abs=1e-3)
    assert not apart.tp2


@settings(max_examples=25)
@given(
    st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3), st.sampled_from([0.9, 1]), st.sampled_from([0, -40])
)
def test_the_simulator_confirms_the_value(seed, stops, variants, discount, false_stop):
    random = np.random.default_rng(seed)
    channels = [Channel(name, random.dirichlet(np.ones(4), (variants, 2))) for name in "ab"]
    model = Model(Observations(channels), 0.05, stops, discount, Rewards(false_stop=false_stop))
    solution = solve(model)
    for simulated in simulate(model, solution.policy, 20_000).metrics.reward, estimate_value(solution.policy, 20_000):
        assert simulated.mean == pytest.approx(solution.value, abs=2 * simulated.margin + 0.01)
    assert solution.value <= upper_bound(model) + 1e-9


def test_a_stopping_set_in_two_pieces_is_found_and_played():
    # The first stop costs the same in both states, and the last one is best had in hand while all is quiet.
    rewards = np.array([[[2, 1], [7, -8]], [[-4, -2], [8, -8]]])
    model = Model(Observations.plain({"a": ([0.8, 0.2], [0.2, 0.8])}), 0.1, 2, rewards=rewards)
    solution = solve(model)
    assert not solution.connected
    assert [len(intervals) for intervals in solution.stopping_sets] == [1, 2]
    simulated = simulate(model, solution.policy).metrics.reward
    assert simulated.mean == pytest.approx(solution.value, abs=2 * simulated.margin)
    assert policy_value(threshold_policy(model, solution.thresholds)) < solution.value - 0.1


def test_hidden_regimes_that_change_nothing_give_the_exact_answer():
    exact = solve(Model(alerts(10), stops=3))
    even = np.full((2, 2), 0.5)
    doubled = Channel("severe", alerts(10).channels[0].table.repeat(2, axis=1))
    tuned = solve(Model(Observations([doubled], Regimes(even[0], even, even, even)), stops=3))
    assert not tuned.exact
    assert tuned.value == pytest.approx(exact.value, abs=2 * tuned.margin)
    assert grade(threshold_policy(exact.policy.model, tuned.thresholds), exact).gap < 0.02


def test_knowing_the_regimes_beats_ignoring_them():
    model = load_model("bursty")
    ignorant = solve(replace(model, observations=model.observations.marginal()))
    tuned = solve(model, effort=0.3)
    assert simulate(model, tuned.policy, 20_000).reward > simulate(model, ignorant.policy, 20_000).reward + 20


@pytest.mark.parametrize("model", [*(case[0] for case in REFERENCE), Model(BLIND)])
def test_t_spsa_ends_near_the_optimum(model):
    for p, seed in zip([0.005, 0.01, 0.1], itertools.count(model.stops)):
        changed = replace(model, intrusion_probability=p)
        assert grade(learn(changed, seed).policy, solve(changed)).gap < 0.05


def test_t_spsa_does_not_depend_on_the_scale_of_the_rewards():
    model = Model(alerts(10), stops=2)
    scaled = replace(model, rewards=model.reward_table * 1024)
    assert learn(scaled, effort=0.1).thresholds == pytest.approx(learn(model, effort=0.1).thresholds)


def test_the_published_variant_wanders():
    solution = solve(REFERENCE[1][0])
    short = replace(PAPER, iterations=2_000)
    assert np.median([grade(learn(REFERENCE[1][0], seed, short).policy, solution).gap for seed in range(3)]) > 0.2


def test_learning_over_other_worlds_suits_those_worlds():
    model = Model(alerts(10))
    noisier = Model(Observations.plain({"severe": (beta_binomial(10, 1, 2), beta_binomial(10, 1, 0.7))}))
    robust = learn(model, worlds=[noisier], effort=0.2).policy
    assert simulate(noisier, robust).reward > simulate(noisier, solve(model).policy).reward + 3
