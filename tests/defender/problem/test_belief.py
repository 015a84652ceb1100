import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoplab import Defender, Filter, Model, Observations, StoplabError, baseline, load_model, load_policy
from stoplab.defender.problem.grid import logit

DATA = Path(__file__).parents[1] / "data"
RICH = load_model(DATA / "model_v1.yaml")
TABLES = {"severe": ([0.7, 0.2, 0.1], [0.2, 0.3, 0.5]), "logins": ([0.6, 0.4], [0.3, 0.7])}
PLAIN = Model(Observations.plain(TABLES))

rows = st.tuples(st.integers(-1, 12), st.integers(-1, 3))


@given(st.lists(rows, min_size=1, max_size=12))
def test_the_plain_filter_is_bayes_rule(counts):
    belief, running = 0.0, Filter(PLAIN)
    for row in counts:
        active = belief + (1 - belief) * 0.01
        calm = 1 - active
        for count, (quiet, intrusion) in zip(row, TABLES.values(), strict=True):
            if count >= 0:
                calm, active = calm * quiet[min(count, len(quiet) - 1)], active * intrusion[min(count, len(quiet) - 1)]
        belief = active / (calm + active)
        assert running.update(row) == pytest.approx(belief)


@given(st.lists(rows, min_size=1, max_size=4), st.integers(0, 2))
def test_the_filter_with_regimes_sums_over_all_their_paths(counts, taken):
    transition, weights = RICH.observations.regimes.transition(0.02), [0.0, 0.0]
    for path in itertools.product(range(3), repeat=len(counts) + 1):
        weight = [0.75, 0.25, 0][path[0]]
        for (before, after), row in zip(itertools.pairwise(path), counts, strict=True):
            weight *= transition[before, after]
            for channel, count in zip(RICH.observations.channels, row, strict=True):
                weight *= channel.after(taken)[after, channel.bins(count)] if count >= 0 else 1
        weights[path[-1] == 2] += weight
    assert Filter(RICH).run(counts, taken)[-1] == pytest.approx(weights[1] / sum(weights))


@pytest.mark.parametrize("model", [PLAIN, RICH])
def test_stepwise_batch_explained_and_resumed_agree(model):
    counts = np.random.default_rng(0).integers(-1, 3, (12, 2))
    stepwise, first, resumed = Filter(model), Filter(model), Filter(model)
    beliefs = np.array([stepwise.update(row) for row in counts])
    first.run(counts[:5])
    resumed.state = first.state
    assert resumed.belief == pytest.approx(beliefs[4])
    assert resumed.run(counts[5:]) == pytest.approx(beliefs[5:])
    assert len(Filter(model).run(counts, until=beliefs.max())) == beliefs.argmax() + 1
    why = Filter(model).explain(counts)
    assert why.prior + why.evidence.sum(axis=1) == pytest.approx(logit(beliefs))
    assert not why.evidence[counts < 0].any()


@pytest.mark.parametrize("observations", [RICH.observations, None])
def test_the_belief_survives_a_million_steps_of_impossible_counts(observations):
    certain = Observations.plain(dict.fromkeys("abcdefghijkl", ([1, 0, 0], [0, 0, 1])))
    model = replace(PLAIN, observations=observations or certain)
    counts = np.random.default_rng(0).choice([-1, 0, 1, 2, 2**62], (10**6, len(model.channels)))
    counts[-500_000:] = 2**62
    running = Filter(model)
    beliefs = running.run(counts)
    assert ((beliefs >= 0) & (beliefs <= 1)).all()
    assert beliefs[-1] == 1
    assert running.run(np.zeros((500, len(model.channels))))[-1] < 0.01


def test_rows_and_states_that_do_not_fit_are_refused():
    with pytest.raises(StoplabError, match="2 counts"):
        Filter(PLAIN).update([1])
    with pytest.raises(StoplabError, match="2 channels"):
        Filter(PLAIN).run([[1, 2, 3]])
    with pytest.raises(StoplabError, match="does not fit"):
        Filter(PLAIN).state = [float("nan"), 1]


def test_an_episode_opens_at_zero_and_a_restart_counts_its_first_row():
    defender = Defender(load_policy(DATA / "policy_v1.yaml"))
    # The odds go 0, 0.05, 0.31, 1.59, 8.1 and 41, against thresholds of 1.5 and then 9.
    assert [defender.observe([2]) for _ in range(6)] == [False, False, False, True, False, True]
    with pytest.raises(StoplabError, match="ended the episode"):
        defender.observe([2])
    defender.restart()
    assert [defender.observe([2]) for _ in range(3)] == [False, False, True]


def test_the_ips_baseline_stops_at_each_hundred_dropped_packets():
    defender = Defender(baseline("ips", replace(PLAIN, stops=2)))
    with pytest.raises(StoplabError, match="evaluate"):
        defender.observe([0, 0])
    assert [defender.observe([0, 0], dropped=count) for count in (99, 100, 199, 200)] == [False, True, False, True]
