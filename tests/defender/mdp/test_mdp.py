import itertools

import mdptoolbox.mdp as toolbox
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2, norm

from stoplab import StoplabError, cross_check, finite_mdp, load_mdp, read_mdp, solve_mdp, sweep
from stoplab.common.bundled import locate
from stoplab.defender.mdp.iteration import WALK

STUDY = {
    1.0: [[5.934, 11.618, 6.603], [4.603, 10.258, 5.291], [3.291, 8.854, 4.033],
          [2.033, 7.322, 2.930], [0.930, 5.445, 2.200], [0.200, 2.850, 2.000]],
    0.9: [[4.314, 9.547, 5.176], [3.529, 8.744, 4.401], [2.667, 7.823, 3.575],
          [1.750, 6.705, 2.771], [0.857, 5.186, 2.180], [0.200, 2.850, 2.000]],
}  # fmt: skip
OPTIMAL = [11.4300, 16.6689, 12.2870]


@st.composite
def arrays(draw, states=40):
    """Transitions from dense to nearly deterministic, and costs of either sign by state or by move."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    size, actions = draw(st.integers(2, states)), draw(st.integers(1, 4))
    weights = random.random((actions, size, size))
    weights *= (weights == weights.max(axis=2, keepdims=True)) | (random.random(weights.shape) < draw(st.floats(0, 1)))
    costs = random.normal(size=weights.shape[: draw(st.sampled_from([2, 3]))])
    return weights / weights.sum(axis=2, keepdims=True), costs


def rewards(costs):
    return -costs if costs.ndim == 3 else -costs.T


@pytest.mark.parametrize("discount", STUDY)
def test_backward_induction_gives_the_studys_tables(discount):
    solution = solve_mdp(load_mdp(horizon=6, discount=discount))
    assert solution.epoch_costs == pytest.approx(np.array(STUDY[discount]), abs=5.001e-4)
    assert solution.epoch_policy.tolist() == [[0, 0, 1]] * 6


@pytest.mark.parametrize(
    ("method", "tolerance", "printed"),
    [("pi", 1e-8, OPTIMAL), ("vi", 1e-8, OPTIMAL), ("vi", 1e-4, [11.4299, 16.6688, 12.2869])],
)
def test_the_endless_methods_give_the_studys_digits(method, tolerance, printed):
    solution = solve_mdp(load_mdp(), method, tolerance=tolerance)
    assert solution.costs.round(4).tolist() == printed
    assert solution.policy.tolist() == [0, 0, 1]


def standard_errors(steps):
    """Of the costs of `expel` that averaged Q-learning finds, by the central limit theorem: about 0.15 at 90,000 steps.

    The mean of a state's n sampled targets, cost + discount * C(next), has the variance Var(target) / n, and the
    Bellman equation carries that error into the costs through (I - discount * P)^-1.
    """
    mdp = load_mdp()
    optimal = [0, 0, 1], [0, 1, 2]
    transitions, targets = mdp.transitions[optimal], mdp.transition_costs[optimal] + mdp.discount * np.array(OPTIMAL)
    variances = (transitions * (targets - np.array(OPTIMAL)[:, None]) ** 2).sum(axis=1)
    shares = np.mean([np.linalg.matrix_power(mdp.transitions.mean(axis=0), n) for n in range(WALK)], axis=(0, 1))
    # Half of the steps are averaged, and half of a state's visits go to each action. Where actions tie, the learner
    # draws on the samples of both, which can only lower the error.
    samples = steps / 4 * shares
    return np.sqrt(np.linalg.inv(np.eye(3) - mdp.discount * transitions) ** 2 @ (variances / samples))


@pytest.mark.parametrize("seed", range(10))
def test_q_learning_nears_the_optimum_in_the_studys_steps(seed):
    solution = solve_mdp(load_mdp(), "q", steps=90_000, seed=seed)
    # A two-sided 95% interval for all ten seeds together. The states' errors move as one, so a seed counts once.
    assert (np.abs(solution.costs - OPTIMAL) < norm.isf(0.05 / 2 / 10) * standard_errors(90_000)).all()
    assert solution.policy.tolist() == [0, 0, 1]


def test_q_learning_errs_no_more_than_its_samples_explain():
    mdp, runs = load_mdp(), 200
    errors = np.array([solve_mdp(mdp, "q", steps=90_000, seed=seed).costs - OPTIMAL for seed in range(runs)])
    # Without bias or further noise, each state's sum is chi-squared, and this is its 95% quantile.
    assert (((errors / standard_errors(90_000)) ** 2).sum(axis=0) < chi2.isf(0.05, runs)).all()


def test_q_learning_follows_its_seed():
    first, again, other = (solve_mdp(load_mdp(), "q", steps=1000, seed=seed).costs.tolist() for seed in (1, 1, 2))
    assert first == again != other


@given(arrays(), st.floats(0.05, 0.99))
def test_the_endless_methods_agree_with_pymdptoolbox(given, discount):
    peer = toolbox.PolicyIteration(given[0], rewards(given[1]), discount)
    peer.run()
    for method in ("pi", "vi"):
        solution = solve_mdp(finite_mdp(*given, discount), method)
        assert solution.costs == pytest.approx(-np.array(peer.V), abs=2e-8)
        assert tuple(solution.policy) == peer.policy


@given(arrays(), st.floats(0.05, 1), st.integers(1, 60))
def test_backward_induction_agrees_with_pymdptoolbox(given, discount, horizon):
    peer = toolbox.FiniteHorizon(given[0], rewards(given[1]), discount, horizon)
    peer.run()
    solution = solve_mdp(finite_mdp(*given, discount, horizon))
    assert solution.epoch_costs == pytest.approx(-peer.V.T[:-1], abs=1e-10)
    assert np.array_equal(solution.epoch_policy, peer.policy.T)


@given(arrays(states=6))
def test_q_learning_nears_the_optimum_of_random_mdps(given):
    mdp = finite_mdp(*given, 0.7)
    assert solve_mdp(mdp, "q", steps=400_000).costs == pytest.approx(solve_mdp(mdp).costs, abs=0.1)


@given(arrays(states=4))
def test_no_stationary_policy_beats_policy_iteration(given):
    mdp = finite_mdp(*given, 0.95)
    states = np.arange(len(mdp.states))
    every = [
        np.linalg.solve(np.eye(len(states)) - 0.95 * mdp.transitions[policy, states], mdp.costs[policy, states])
        for policy in itertools.product(range(len(mdp.actions)), repeat=len(states))
    ]
    assert solve_mdp(mdp).costs == pytest.approx(np.min(every, axis=0))


def test_the_cross_check_tells_agreement_from_a_short_run():
    assert all(each.agrees for each in cross_check(load_mdp()).values())
    assert not cross_check(load_mdp(), steps=50)["q"].agrees


def test_costs_fall_as_detection_quickens():
    swept = sweep(read_mdp().build, "p23", 0.1, 0.5)
    assert swept.costs[[0, -1], 0] == pytest.approx([15.572, 9.458], abs=1e-3)
    assert (np.diff(swept.costs, axis=0) < 0).all()
    assert not swept.changes


def test_a_sweep_finds_the_cost_at_which_expelling_stops_paying():
    waiting = solve_mdp(load_mdp(c31=1000)).costs
    (change,) = sweep(read_mdp().build, "c31", 2, 40, points=3).changes
    assert (change.state, change.before, change.after) == ("detected", "expel", "wait")
    assert change.at == pytest.approx(waiting[2] - 0.9 * waiting[0])


def test_a_sweep_of_the_horizon_keeps_to_whole_epochs():
    (change,) = sweep(lambda horizon: load_mdp(c31=9, horizon=horizon), "horizon", 1, 30, points=2).changes
    assert [solve_mdp(load_mdp(c31=9, horizon=change.at + shift)).policy[2] for shift in (-1, 0)] == [0, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0, 0, 1]", "[0, 0.2, 0.7]", r"line 19: transitions.wait\[2\]: the row of state 'detected' sums to 0.9\."),
        ("[0, 0, 1]", "[0, -1, 2]", "holds -1"),
        ("[0, 0, 1]", "[0, .nan, 1]", "sums to nan"),
        ("[0, 0, 1]", "[0, 0,5, 0,5]", "give 3 entries"),
        ("[0, 0, 1]", "[0, 0, yes]", "'True' is not a number"),
        ("    - [0, 0, 1]\n", "", "give 3 rows"),
        ("discount: 0.9", "discount: 1", "discount 1 and no horizon"),
        ("discount: 0.9", "discount: 90", "not between 0 and 1"),
        ("discount: 0.9", "horizon: 0", "whole number from 1"),
        ("discount: 0.9", "discont: 0.9", "Did you mean 'discount'"),
        ("- c33", "- c333", "Did you mean 'c33'"),
        ("- c33", "- c33 / 0", "divides by zero"),
        ("- c33", "- .inf", "every cost must be"),
        ("- c33", "- 9 ** 9 ** 9", "not a number"),
        ("- c33", "- print(1)", "not a number"),
        ("[wait, expel]", "[wait, expell]", "unknown action"),
        ("undetected, detected", "detected, detected", "3 different names"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, old, new, message):
    path = tmp_path / "mine.yaml"
    path.write_text(locate("mdp", "expel").read_text().replace(old, new))
    with pytest.raises(StoplabError, match=message):
        load_mdp(path)


def test_rounded_rows_fractions_and_exponents_are_read(tmp_path):
    path = tmp_path / "thirds.yaml"
    path.write_text(
        "states: [1, 2, 3]\nactions: [go]\ndiscount: 0.5\ncosts: {go: [1e1, 10, -(-10)]}\n"
        "transitions: {go: [[0.333333, 0.333333, 0.333333], [1/3, 1/3, 1/3], [1, 0, 0]]}"
    )
    assert solve_mdp(load_mdp(path)).costs == pytest.approx([20, 20, 20], abs=1e-12)


@pytest.mark.parametrize(
    ("transitions", "costs", "message"),
    [
        ([[1.0]], [[1.0]], "actions, states, states"),
        ([[[1, 0], [1]]], [[1, 1]], "rows of equal length"),
        ([np.eye(2)], [[1], [1]], "actions first"),
        ([[[0.5, 0.4], [0, 1]]], [[1, 1]], "state '1' sums to 0.9"),
    ],
)
def test_a_mistake_in_arrays_is_named(transitions, costs, message):
    with pytest.raises(StoplabError, match=message):
        finite_mdp(transitions, costs, 0.9)
