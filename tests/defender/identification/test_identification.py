import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoplab import (
    Filter,
    StoplabError,
    Trace,
    identify,
    identify_histograms,
    load_model,
    replay,
    save_model,
    simulate,
    solve,
    threshold_policy,
)
from stoplab.defender.identification.bins import Bins
from stoplab.defender.identification.chain import RegimeChain, e_step
from stoplab.defender.identification.diagnostics import diagnose
from stoplab.defender.identification.fitting import identification
from stoplab.defender.identification.kinds import KINDS
from stoplab.defender.identification.runs import cut, gather
from stoplab.defender.identification.smoothing import QUIET_TAIL, smoothed_tables
from stoplab.defender.simulator.metrics import estimate


def trace_of(counts, intrusion, episode=0):
    counts = np.reshape(counts, (len(intrusion), -1))
    names = tuple("abc"[: counts.shape[1]])
    return Trace(np.zeros(len(counts), int) + episode, np.arange(len(counts)), np.array(intrusion), names, counts)


def test_forward_backward_agrees_with_a_sum_over_all_paths():
    random, counts = np.random.default_rng(0), [0, 2, -1, 1, 2]
    trace = trace_of([[count, 1] for count in counts], [0] * 5)
    quiet = cut(gather([trace]))[0]
    tables = random.dirichlet(np.ones(len(quiet.steps.bins)), (1, 2, 3))
    chain = RegimeChain(random.dirichlet(np.ones(3), 1), random.dirichlet(np.ones(3), 3), tables)
    total, moves = 0, np.zeros((3, 3))
    for path in itertools.product(range(3), repeat=5):
        emitted = [
            (tables[0, 0, regime, count] if count >= 0 else 1) * tables[0, 1, regime, 1]
            for regime, count in zip(path, counts, strict=True)
        ]
        weight = chain.entry[0, path[0]] * chain.transitions[path[:-1], path[1:]].prod() * np.prod(emitted)
        np.add.at(moves, (path[:-1], path[1:]), weight)
        total += weight
    seen = e_step(chain, quiet)
    assert seen.log_likelihood == pytest.approx([np.log(total)])
    assert seen.transitions == pytest.approx(moves / total)


@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=40))
def test_a_smoothed_table_is_a_distribution_with_no_impossible_count(counts):
    bins = Bins.covering(max(counts))
    histogram = np.bincount(bins.index(counts), minlength=len(bins)).astype(float)
    table = smoothed_tables(histogram[None, None, None], bins, QUIET_TAIL).ravel()
    assert table.sum() == pytest.approx(1)
    assert (table >= bins.power_law(QUIET_TAIL) / (len(counts) + 3)).all()


@pytest.mark.parametrize("factor", [0.3, 0.5, 1, 2, 2.5])
def test_a_scaled_poisson_is_poisson(factor):
    bins = Bins.covering(20)
    scaled = bins.scaled(bins.negative_binomial([2.0], 1e7), factor)
    assert scaled == pytest.approx(bins.negative_binomial([2 * factor], 1e7), abs=1e-3)


def test_independent_counts_give_the_plain_model_and_their_own_probabilities():
    random, quiet, active = np.random.default_rng(0), [0.7, 0.2, 0.1], [0.2, 0.3, 0.5]
    episode, step = np.divmod(np.arange(20_000), 100)
    counts = np.where(step < 50, random.choice(3, 20_000, p=quiet), random.choice(3, 20_000, p=active))
    model = identify(trace_of(counts, (step >= 50) * 1, episode), stops=3)
    assert model.provenance["identification"]["kind"] == "plain"
    assert model.observations.channels[0].table[0, :, :3] == pytest.approx(np.array([quiet, active]), abs=0.015)
    assert solve(model).exact


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_survives_its_file_and_can_be_solved_and_simulated(kind, recorded, tmp_path):
    save_model(identify(recorded(12, bursty=True), 2, kind=kind), tmp_path / "model.yaml")
    model = load_model(tmp_path / "model.yaml")
    assert model.provenance["identification"]["kind"] == kind
    assert simulate(model, solve(model, effort=0.05).policy, 300).metrics.interrupted.mean > 0.8


def test_a_tiny_lab_trace_gives_a_good_policy_and_hands_down_its_provenance(recorded):
    model = identify(recorded(4), stops=3)
    assert model.intrusion_probability == 0.02
    assert {"lab": "small", "ids": "suricata", "step_seconds": 0.25}.items() <= model.provenance.items()
    episodes = replay(recorded(50, seed=1), solve(model, effort=0.1).policy)
    assert sum(episode.false_stops for episode in episodes) <= 2
    assert all(episode.delay <= 1 for episode in episodes)


@pytest.mark.parametrize("kind", ["auto", "plain"])
def test_one_count_is_evidence_and_never_certainty(kind, recorded):
    model = identify(recorded(4), kind=kind)
    beliefs = [Filter(model).update([-1, count, -1]) for count in (*range(100), 10**9)]
    assert 1e-6 < min(beliefs) < max(beliefs) < 0.999
    assert beliefs[-1] > model.intrusion_probability


def test_p_is_estimated_from_logs_and_never_from_a_lab(recorded, logged):
    assert identify(replace(recorded(4), provenance={}), kind="plain").intrusion_probability == 0.01
    assert identify(logged(1, attack=(0, 50)), kind="plain").intrusion_probability == pytest.approx(1 / 1380, rel=0.01)


def test_stops_that_change_the_traffic_get_tables_of_their_own(recorded):
    logins = identify(recorded(60, blocking=0.2), 2, kind="stops").observations.channels[2]
    assert logins.table[:, 0] @ logins.edges == pytest.approx([1.5, 0.3], abs=0.1)


def test_diagnostics_show_the_bursts_that_the_plain_model_misses(recorded):
    trace = recorded(90, "stealthy", bursty=True)
    default, plain = diagnose(identification(trace)), diagnose(identification(trace, kind="plain"))
    data, model = default.autocorrelation[:, 2, 0]
    assert data > 0.25
    assert model == pytest.approx(data, abs=0.1)
    assert plain.autocorrelation[1, 2, 0] == pytest.approx(0, abs=0.03)

    def error(diagnosis):
        return sum(group.steps * abs(group.belief - group.intrusion) for group in diagnosis.calibration)

    assert error(default) < error(plain) / 2
    assert not plain.lacks
    assert "4 of the 20 intrusions" in diagnose(identification(recorded(4), kind="plain")).verdict


def test_few_incidents_carry_over_to_a_busier_network_and_to_a_slow_attack(logged):
    model = identification([logged(3, seed, attack=(0, 900)) for seed in range(2)], quiet_days=False).model
    policy = solve(model, effort=0.2).policy
    (busier,) = replay(logged(4, 7, attack=(300, 0), level=2), policy)
    (slow,) = replay(logged(4, 8, attack=(5, 0)), policy)
    assert busier.false_stops <= 1
    assert busier.delay <= 1
    assert slow.false_stops == 0
    assert slow.delay is not None
    # The attack must be told from a harmless surge. That takes about 7 nats: 5.7 for the threshold's log-odds, and 1.4
    # for the prior odds of a surge. Five alerts a step give about 0.45 nats, so Lorden's mean delay is 16 steps in calm
    # traffic. One attack may take far longer, if it draws low counts or meets a busy spell, so the bound is on the
    # upper end of the mean's 95% interval.
    delays = [replay(logged(0.25, seed, attack=(5, 0)), policy)[0].delay for seed in range(10, 50)]
    assert None not in delays
    mean, margin = estimate(delays)
    assert mean + margin < 30


def test_attacks_that_left_no_mark_are_not_learned_from_the_traffic_of_their_hours(logged):
    def phases(attack):
        traces = [replace(each, intrusion=(each.step >= len(each) - 60) * 1) for each in attack]
        return identification(traces, quiet_days=False).model.observations.regimes.sizes[1]

    quiet = [logged(2, seed) for seed in range(3)]
    assumed = identification(quiet, quiet_days=False).model.observations.regimes.sizes[1]
    assert phases(quiet) == assumed < phases([logged(2, seed, attack=(3, 0)) for seed in range(3)])


def test_gaps_and_channels_never_observed_change_nothing(recorded):
    trace = recorded(6)
    gaps = np.arange(len(trace)) % 7 == 3
    holed = np.where(gaps[:, None], -1, np.column_stack([trace.counts, np.full(len(trace), -1)]))
    with_gaps = identify(replace(trace, counts=holed, channels=(*trace.channels, "unfed")), kind="plain")
    without = identify(trace[~gaps], kind="plain")
    assert with_gaps.channels == without.channels
    assert with_gaps.observations.likelihoods() == pytest.approx(without.observations.likelihoods())


@pytest.mark.parametrize("labels", [[0], [0, 1], [1, 0], [0, 0, -1, 1], [0, 1, 0, 1], [0] * 150, [0] * 150 + [1]])
@pytest.mark.parametrize("count", [0, 10**12])
def test_the_least_traces_still_give_a_model(labels, count):
    trace = replace(trace_of([count] * len(labels), labels), provenance={"step_seconds": 60})
    found = identification(trace)
    assert diagnose(found).lacks
    assert 0 < replay(trace, threshold_policy(found.model, [1]))[0].beliefs[0] < 1


@pytest.mark.parametrize("kind", ["plain", "mixture"])
def test_histograms_keep_their_means_and_leave_no_count_certain(kind):
    model = identify_histograms({"severe": ({0: 600, 1: 300, 2: 100}, {0: 400, 40: 300, 200: 300})}, kind=kind)
    (channel,) = model.observations.channels
    assert channel.table[0] @ channel.edges == pytest.approx([0.5, 72], rel=0.1)
    assert channel.table.min() > 1e-8


def test_refusals_name_their_cause(recorded, logged):
    lab = recorded(2)
    for traces, options, cause in [
        ([lab, replace(lab, provenance={"step_seconds": 1})], {}, "two step lengths"),
        ([lab, replace(lab, provenance={"ids": "snort"})], {}, "two IDSs"),
        ([lab, replace(lab, provenance={"intrusion_probability": 0.5})], {}, "--p"),
        ([lab, replace(lab, channels=("a", "b", "c"))], {}, "lacks the channel"),
        (lab[lab.intrusion == 1], {}, "No step is labelled quiet"),
        (logged(0.1), {"kind": "plain"}, "needs steps labelled as intrusion"),
        (lab, {"kind": "plane"}, "Did you mean 'plain'"),
        ([], {}, "no counts"),
    ]:
        with pytest.raises(StoplabError, match=cause):
            identify(traces, **options)
