"""Policies on recordings: replay, assembled episodes, comparison and randomization."""

import numpy as np
import pytest

from stoplab import (
    Model,
    Observations,
    Policy,
    Trace,
    assess,
    compare_on_traces,
    identify,
    randomize,
    replay,
    solve,
    threshold_policy,
)
from stoplab.defender.evaluation.trace_comparison import contest
from stoplab.defender.identification.runs import cut, gather
from stoplab.defender.identification.splicing import Splicer, stratified_starts
from stoplab.defender.problem.rules import Custom, Cusum, MovingSum, UpperBound

MODEL = Model(Observations.plain({"alerts": ([0.99, 0.01], [0.1, 0.9])}), stops=2)


def trace_of(counts, intrusion):
    rows = len(counts)
    return Trace(np.zeros(rows, int), np.arange(rows) + 10, np.array(intrusion), ("alerts",), np.array([counts]).T)


def test_a_false_stop_starts_the_belief_and_the_stops_afresh():
    trace = trace_of([0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1], [0] * 6 + [1] * 5)
    (episode,) = replay(trace, threshold_policy(MODEL, [0.9, 0.9]))
    assert [(stop.row, stop.stops_left) for stop in episode.stops] == [(2, 2), (8, 2), (9, 1)]
    assert (episode.false_stops, episode.delay) == (1, 2)
    assert episode.beliefs[3] == pytest.approx(0.009 / (0.009 + 0.0099))


def test_a_gap_in_the_logs_makes_no_stop_and_a_missed_intrusion_no_delay():
    (episode,) = replay(trace_of([0] + [-1] * 5000 + [0], [0] * 5001 + [1]), threshold_policy(MODEL, [0.5, 0.5]))
    assert (episode.stops, episode.delay) == ((), None)


def test_the_fast_path_for_thresholds_stops_where_a_stepwise_policy_does(recorded):
    class Stepwise:
        def reset(self, seed): ...

        def act(self, counts, belief, stops_left):
            return belief >= (0.9, 0.3)[stops_left - 1]

    trace = recorded(20, "stealthy", bursty=True)
    model = identify(trace, 2, kind="stops")
    fast = replay(trace, threshold_policy(model, [0.9, 0.3]))
    assert sum(episode.false_stops for episode in fast) > 3
    assert fast == replay(trace, Policy(model, Custom(agent=Stepwise())))


def test_stratified_starts_are_geometric_with_little_noise():
    starts = stratified_starts(0.01, 1000, np.random.default_rng(0))
    assert starts.min() == 1
    assert starts.mean() == pytest.approx(100, abs=0.6)


def test_spliced_rows_have_the_state_age_and_stops_asked_for(recorded):
    trace = recorded(60)
    splicer = Splicer(*cut(gather([trace])))
    splices = splicer.episodes(0.01, 10, seed=0)
    onset = splices[5].onset
    early = np.concatenate([splicer.lead_up(each, np.arange(9, each.start + 1)) for each in splices])
    assert len(set(early)) == len(early) > 500
    for taken in (0, 1):
        quiet = splicer.lead_up(splices[5], np.arange(300, 0, -1), taken)
        active = [splicer.follow_up(onset, age, taken) for age in range(35)]
        assert not trace.intrusion[quiet].any()
        assert trace.step[active].tolist() == [*range(30, 60), *range(30, 35)]
        assert (trace.stops_taken[np.r_[quiet, active]] == taken).all()
    assert (splicer.lead_up(splices[5], 1), splicer.follow_up(onset, 0)) == (onset - 1, onset)


def test_under_bursty_load_the_default_earns_what_it_promised_and_the_plain_model_does_not(recorded):
    training, held = recorded(150, "stealthy", 1, bursty=True), recorded(300, "stealthy", 2, bursty=True)
    policies = [solve(identify(training, 2, kind=kind), effort=0.2).policy for kind in ("auto", "plain")]
    default, plain = (assess(held, policy, 300) for policy in policies)
    assert abs(default.gap.mean) < default.gap.margin + 0.02 * default.simulated.reward.mean
    assert plain.share < 0.85
    assert default.shortfall.mean < 0.6 * plain.shortfall.mean
    informed = assess(held, Policy(policies[0].model, UpperBound()))
    assert informed.gap.mean == informed.shortfall.mean == pytest.approx(0, abs=1e-9)


def test_the_comparison_scores_its_simple_rules_as_replay_does(recorded):
    training, held = recorded(30, "stealthy", 1, bursty=True), recorded(30, "stealthy", 2, bursty=True)
    policy = solve(identify(training, kind="plain", channels=["severe"])).policy
    ours, *rivals = contest(policy, [training], [held])
    for rival in rivals:
        statistic, level = rival.settings[0].split(" ≥ ")
        window, levels = int(statistic.partition(" over ")[2] or 1), (float(level),)
        rule = (
            Cusum(levels=levels)
            if rival.name == "cusum"
            else MovingSum(channels=("severe",), window=window, levels=levels)
        )
        episodes = replay(held, Policy(policy.model, rule))
        assert rival.tuned.false_stops == sum(episode.false_stops for episode in episodes)
        assert rival.tuned.facts()["delays"] == [episode.delay for episode in episodes]
        assert rival.equal.false_stops <= ours.tuned.false_stops


def test_the_verdict_says_when_incidents_are_few_a_threshold_as_good_or_ours_quicker(recorded):
    def verdict(trace, kind):
        return compare_on_traces(trace, kind=kind).verdict

    assert verdict(recorded(4), "plain").startswith("Too few incidents to tell: 4")
    assert verdict(recorded(1), "auto").startswith("Too few incidents to tell: 1")
    assert verdict(recorded(20), "plain").startswith("A simple rule is as good")
    assert verdict(recorded(60, "stealthy", bursty=True), "phases").startswith("Ours is quicker")


def test_the_randomized_policy_holds_up_under_another_load_where_the_nominal_one_fails(recorded):
    result = randomize(recorded(80, "stealthy", 1), resamples=1, p_factors=[2])
    names = ["nominal", "load × 0.5", "load × 2", "p × 2", "other attackers", "resample 1"]
    assert [member.name for member in result.members] == names
    assert result.summary("randomized")["worst_share"] > result.summary("nominal")["worst_share"]
    # With 2,000 episodes no quiet row is used twice, and a shortfall's standard error is about 1. With 200 it is 3.
    doubled = recorded(4000, "stealthy", 2, load=2)
    policies = result.policy, result.nominal, solve(identify(recorded(80, "stealthy", 4, load=2))).policy
    randomized, nominal, fitted = (assess(doubled, policy, 2000).shortfall.mean for policy in policies)
    assert randomized < 0.85 * nominal
    assert fitted < nominal and randomized < (fitted + nominal) / 2
    assert assess(recorded(4000, "loud", 3), result.policy, 2000).shortfall.mean < 10
    assert all(episode.delay <= 2 for episode in replay(recorded(20, "loud", 3), result.policy))
