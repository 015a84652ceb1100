"""Every way of running a policy over recorded rows, against the rules applied one row at a time."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stoplab
from stoplab import Defender, Filter, Policy, Trace, load_model, replay, threshold_policy
from stoplab.dashboard.runs import recorded_run
from stoplab.defender.evaluation import trace_comparison
from stoplab.defender.evaluation.trace_comparison import Contender, Detections, TraceComparison
from stoplab.defender.problem.replayer import THRESHOLDS, false_stops_by_threshold
from stoplab.defender.problem.rules import Cusum, MovingSum
from stoplab.defender.simulator.sampling import Sampler
from stoplab.gym import make_env
from stoplab.sensors.follow.live_logs import LiveStep
from stoplab.watching.advice import Adviser

MODELS = [
    load_model("three-channels"),
    load_model("bursty"),
    load_model(Path(__file__).parents[1] / "data/model_v1.yaml"),
]
PLAIN = replace(MODELS[0], stops=1)
seeds, models = st.integers(0, 2**32), st.sampled_from(MODELS)


def random_trace(model, seed, episodes=3):
    """With gaps, skipped steps, unlabelled rows, and intrusions that end. It is from a lab for an odd seed."""
    random, parts = np.random.default_rng(seed), []
    for episode in range(episodes):
        rows, onset = random.integers(1, 120), random.integers(1, 80)
        counts = Sampler(model, seed, episode, onset).draw(rows, 0)
        labels = ((onset <= np.arange(rows)) & (np.arange(rows) < onset + random.integers(1, 60))).astype(int)
        labels[random.random(rows) < 0.03] = -1
        counts[random.random(counts.shape) < 0.05] = -1
        for start in (0, onset, random.integers(rows)):
            counts[start : start + random.integers(0, 2) * random.integers(12)] = -1
        steps = np.cumsum(1 + (random.random(rows) < 0.05))
        parts.append((np.full(rows, episode), steps, labels, counts, np.sort(random.integers(3, size=rows))))
    episode, step, labels, counts, taken = map(np.concatenate, zip(*parts, strict=True))
    return Trace(episode, step, labels, model.channels, counts, stops_taken=taken if seed % 2 else None)


def by_the_rules(rows, policy, afresh=True):
    """One episode's stops as (row, belief), its false stops and its delay."""
    defender, stops, waiting = Defender(policy), [], False
    if not rows.from_lab or (rows.counts[0] < 0).all():
        defender.restart()
    for row, (counts, label) in enumerate(zip(rows.counts, rows.intrusion, strict=True)):
        if (counts < 0).all() or (waiting and (label == 1 or not afresh)):
            continue
        if waiting:
            defender.restart()
        if defender.observe(counts, stops_in_force=rows.stops_in_force[row]):
            stops.append((row, defender.belief))
            if label != 1 and afresh:
                defender.restart()
        waiting = not defender.stops_left
    found = [rows.step[row] - rows.step[rows.intrusion == 1][0] for row, _ in stops if rows.intrusion[row] == 1]
    return stops, sum(rows.intrusion[row] == 0 for row, _ in stops), next(iter(found), None)


def policies_of(model, seed):
    random = np.random.default_rng(seed)
    levels = tuple(random.uniform(1, 40, model.stops))
    return [
        threshold_policy(model, random.uniform(0.02, 0.99, model.stops)),
        Policy(model, Cusum(levels=tuple(level / 8 for level in levels))),
        Policy(model, MovingSum(channels=model.channels[: 1 + seed % 3], window=1 + seed % 7, levels=levels)),
    ]


@given(models, seeds)
def test_replay_the_dashboard_and_the_environment_follow_the_rules(model, seed):
    trace = random_trace(model, seed)
    trace = replace(trace, intrusion=trace.labels)
    env = make_env(model, trace=trace)
    for policy in policies_of(model, seed):
        for number, (rows, replayed) in enumerate(zip(trace.episodes(), replay(trace, policy), strict=True)):
            stops, false_stops, delay = by_the_rules(rows, policy)
            assert [(stop.row - trace.bounds()[number], stop.belief) for stop in replayed.stops] == stops
            assert (replayed.false_stops, replayed.delay) == (false_stops, delay)
            if not rows.unlabelled:
                assert recorded_run(rows, policy, True, 0).stop_rows.tolist() == [row for row, _ in stops]
            spent = [row for row, _ in by_the_rules(rows, policy, afresh=False)[0]]
            assert recorded_run(rows, policy, False, 0).stop_rows.tolist() == spent
            assert stoplab.run_episode(env, policy, number).stop_rows == spent


@given(models, seeds)
def test_the_environments_belief_is_that_of_a_replay(model, seed):
    trace = random_trace(model, seed, episodes=1)
    [replayed] = replay(trace, Policy(model, Cusum(levels=(1e9,) * model.stops)))
    env = make_env(model, trace=trace)
    beliefs = np.array([env.reset()[0][0], *(env.step(0)[0][0] for _ in range(len(trace) - 1))])
    gaps = np.isnan(replayed.beliefs)
    assert beliefs[~gaps].tolist() == replayed.beliefs[~gaps].tolist()
    assert (np.diff(beliefs, prepend=0)[gaps] == 0).all()


@given(models, seeds)
def test_the_scan_that_tunes_the_simple_rules_follows_the_rules(model, seed):
    model = replace(model, stops=1, rewards=stoplab.Rewards())
    traces = [random_trace(model, seed), random_trace(model, seed + 1)]
    for policy in policies_of(model, seed)[1:]:
        outcome, _ = trace_comparison._Recorded(traces, model).trial(policy.rule, 2)
        assert outcome(policy.rule.levels[0]).facts() == trace_comparison._replayed(traces, policy).facts()


@given(models, seeds)
def test_the_count_of_false_stops_at_each_threshold_follows_the_rules(model, seed):
    model = replace(model, stops=1, rewards=stoplab.Rewards())
    counts = Sampler(model, seed, 0, 500).draw(520, 0)[np.r_[:520, :300]]
    day = Trace(np.zeros(820, int), np.arange(820), np.zeros(820, int), model.channels, counts)
    counted = false_stops_by_threshold(Filter(model), counts, np.inf)
    levels = range(seed % 6, len(THRESHOLDS), 6)
    assert [counted[at] for at in levels] == [
        replay(day, threshold_policy(model, [THRESHOLDS[at]]))[0].false_stops for at in levels
    ]


@given(models, seeds)
def test_watch_follows_the_rules(model, seed):
    model = replace(model, stops=1, rewards=stoplab.Rewards())
    trace = random_trace(model, 2 * seed, episodes=1)
    trace = replace(trace, intrusion=np.zeros(len(trace), int))
    for policy in policies_of(model, seed):
        adviser = Adviser(policy, 10**6, 0, 0, None)
        named = [dict(zip(model.channels, np.where(row < 0, None, row), strict=True)) for row in trace.counts]
        lines = [adviser.advise(LiveStep(step, counts, {}, 0, False)) for step, counts in enumerate(named)]
        [replayed] = replay(trace, policy)
        assert [row for row, line in enumerate(lines) if line["stop"]] == [stop.row for stop in replayed.stops]


def quiet_trace(rows):
    return Trace(
        np.zeros(rows, int), np.arange(rows), np.zeros(rows, int), PLAIN.channels, np.tile([1, 8, 3], (rows, 1))
    )


def test_an_outage_is_no_reason_to_stop():
    trace, policy = quiet_trace(320), threshold_policy(PLAIN, [0.9])
    trace.counts[10:310] = -1
    assert replay(trace, policy)[0].stops == ()
    assert stoplab.run_episode(make_env(PLAIN, trace=trace), policy).stop_rows == []
    assert [len(recorded_run(trace, policy, afresh, 0).stop_rows) for afresh in (True, False)] == [0, 0]


def test_a_gap_at_the_onset_delays_every_rule_alike():
    rows = replace(quiet_trace(600), episode=np.arange(600) // 50, intrusion=(np.arange(600) % 50 >= 30).astype(int))
    rows.counts[rows.intrusion == 1] = 60
    rows.counts[np.arange(600) % 50 // 10 == 3] = -1
    comparison = stoplab.compare_on_traces(rows, kind="plain")
    assert [each.equal.delay for each in comparison.contenders] == [10] * 4
    assert comparison.verdict.startswith("A simple rule is as good")


@pytest.mark.parametrize(
    ("incidents", "rivals_delay", "says"),
    [
        (12, 2, "Ours is slower: at equal false stops, cusum is quicker by 3.000"),
        (12, 9, "Ours is quicker than each simple rule"),
        (4, 2, "a simple rule is quicker than ours: cusum"),
    ],
)
def test_the_verdict_goes_either_way(incidents, rivals_delay, says):
    results = [Detections(0, np.full(incidents, delay), np.ones(incidents, bool)) for delay in (5, rivals_delay)]
    contenders = tuple(
        Contender(name, [], each, each) for name, each in zip(("stoplab", "cusum"), results, strict=True)
    )
    assert says in TraceComparison(contenders, 100).verdict
