"""What the page is told agrees with what the engine's other commands say."""

import base64
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoplab.common.errors import StoplabError
from stoplab.dashboard.runs import recorded_run
from stoplab.defender.evaluation.baselines import baseline
from stoplab.defender.evaluation.replay import replay
from stoplab.defender.problem.grid import logit
from stoplab.defender.problem.model import Rewards
from stoplab.defender.problem.model_file import load_model
from stoplab.defender.problem.policy import threshold_policy
from stoplab.defender.problem.policy_file import save_policy
from stoplab.defender.simulator.metrics import score
from stoplab.defender.simulator.simulation import play, simulate
from stoplab.defender.solver.dynamic_programming import solve
from stoplab.traces.files import read_trace, write_trace
from stoplab.traces.trace import Trace

MODEL = load_model("three-channels")
BURSTY = load_model("bursty")


def column(sent):
    return np.frombuffer(base64.b64decode(sent[1]), sent[0])


def a_log(counts, intrusion, channels=MODEL.channels):
    steps = np.arange(len(counts))
    return Trace(np.zeros_like(steps), steps, np.array(intrusion), channels, np.array(counts))


def settled_step(client, **question):
    """The events are read in the background."""
    while (step := client.ask("step", **question))["pending"]:
        time.sleep(0.01)
    return step


def test_simulated_episodes_are_those_of_simulate(simulator):
    played = play(MODEL, solve(MODEL).policy, 5)
    for index in range(5):
        episode = simulator.ask("episode", episode=index + 1)
        (run,) = episode["runs"]
        assert run["stops"] == played.stop_rows[index].tolist()
        scored = score(MODEL, played.starts[index], run["stops"], episode["rows"])
        assert column(run["reward"])[-1] == pytest.approx(scored.reward, abs=1e-3)


def test_the_reward_so_far_is_discounted(serve):
    model = replace(MODEL, discount=0.95)
    episode = serve(model=model).ask("episode")
    (run,) = episode["runs"]
    scored = score(model, episode["intrusion_start"], run["stops"], episode["rows"])
    assert column(run["reward"])[-1] == pytest.approx(scored.reward, abs=1e-4)


def test_two_policies_meet_the_same_episode(simulator):
    alone = simulator.ask("episode", episode=3)
    both = simulator.ask("episode", episode=3, policy="any-alert", rival="optimal")
    assert both["counts"] == alone["counts"]
    assert both["runs"][1]["stops"] == alone["runs"][0]["stops"] != both["runs"][0]["stops"]
    step = simulator.ask("step", episode=3, policy="any-alert", rival="optimal", row=alone["rows"] - 1)
    assert [decision["state"] for decision in step["decisions"]] == ["ended", "stop"]


def test_a_channels_evidence_is_its_log_likelihood_ratio(simulator):
    step = simulator.ask("step", row=4)
    tables = [
        channel.after(0)[:, channel.bins(count)]
        for channel, count in zip(MODEL.observations.channels, step["counts"], strict=True)
    ]
    assert step["reasons"]["evidence"] == pytest.approx([np.log(active / quiet) for quiet, active in tables])


@given(st.sampled_from([MODEL, BURSTY]), st.integers(0, 10_000), st.booleans())
def test_the_reasons_add_up_to_each_change_of_belief(model, seed, defended):
    random = np.random.default_rng(seed)
    counts = random.integers(-1, 14, (40, len(model.channels)))
    counts[random.random(40) < 0.1] = -1
    rows = a_log(counts, np.arange(40) >= 30, model.channels)
    rows = replace(rows, intrusion=rows.intrusion.astype(int), stops_taken=rows.step // 35 if defended else None)
    run = recorded_run(rows, threshold_policy(model, [0.9] * model.stops), not defended, 0)
    for row in np.flatnonzero(~np.isnan(run.beliefs) & (run.beliefs < 0.999999))[1:]:
        decision, reasons = run.decision(row), run.reasons(row)
        assert (decision["state"] == "stop") == (decision["belief"] >= decision["threshold"])
        opening = (
            logit(reasons["before"]) + reasons["drift"] if reasons["before"] else logit(model.intrusion_probability)
        )
        assert opening + sum(reasons["evidence"]) == pytest.approx(logit(decision["belief"]), abs=1e-5)


@pytest.mark.parametrize("policy", ["optimal", "any-alert"])
def test_a_log_is_played_as_replay_plays_it(serve, tmp_path, policy):
    counts = np.random.default_rng(1).poisson([3, 12, 5], (2000, 3))
    counts[1950:] *= 3
    write_trace(a_log(counts, (np.arange(2000) >= 1950).astype(int)), tmp_path / "log.csv")
    (expected,) = replay(read_trace(tmp_path / "log.csv"), baseline(policy, MODEL))
    (run,) = serve(tmp_path / "log.csv", model=MODEL, policies=[policy]).ask("episode")["runs"]
    assert expected.false_stops > 0
    assert (run["false_stops"], run["delay"]) == (expected.false_stops, expected.delay)
    assert run["stops"] == [stop.row for stop in expected.stops]
    assert column(run["stops_left"])[run["stops"]].tolist() == [stop.stops_left for stop in expected.stops]


def test_in_a_labs_episode_a_false_stop_is_spent_unless_told_otherwise(serve, lab_trace):
    client = serve(lab_trace, model=MODEL, policies=["any-alert"])
    (spent,), (afresh,) = (client.ask("episode", afresh=choice)["runs"] for choice in (None, True))
    assert spent["stops"] == [0, 1, 2]
    assert column(spent["reward"])[-1] == score(MODEL, 20, [0, 1, 2], 30).reward
    assert afresh["stops"] == list(range(23))


def test_a_step_of_a_lab_trace_has_its_alerts_hosts_and_stops(serve, lab_trace, markup):
    client = serve(lab_trace, model=MODEL)
    step = settled_step(client, row=20)
    assert [(alert["signature"], alert["count"], alert["sources"]) for alert in step["alerts"]] == [
        (markup, 12, ["10.0.0.9", "10.0.0.8"]),
        ("odd user agent", 25, ["10.0.0.7"]),
    ]
    assert [client.ask("step", row=row)["compromised"] for row in (20, 21, 29)] == [[], ["web"], ["web"]]
    in_force = [client.ask("step", episode=2, row=row)["stops_in_force"] for row in (22, 23, 25)]
    assert in_force == [[], ["revoke"], ["revoke", "blacklist"]]
    assert client.ask("episode", episode=2)["recorded_stops"] == [22, 24]
    assert client.ask("step", row=5)["reasons"]["evidence"][2] == pytest.approx(0)


def test_a_trace_alone_gets_a_model_of_its_own_or_none(serve, lab_trace, tmp_path):
    write_trace(a_log([[1, 2, 3]] * 5, [-1] * 5), tmp_path / "unlabelled.csv")
    client = serve(lab_trace, tmp_path / "unlabelled.csv")
    fitted, bare = (client.ask("episode", source=source["id"]) for source in client.catalog["sources"][:2])
    assert fitted["runs"][0]["delay"] is not None and "fitted to this very trace" in fitted["notices"][0]
    assert bare["runs"] == [] and "no model" in bare["notices"][0]


def test_a_trace_must_fit_the_model(serve, tmp_path):
    write_trace(a_log([[1]], [0], ("wazuh",)), tmp_path / "other.csv")
    with pytest.raises(StoplabError, match=r"other\.csv does not fit.*severe"):
        serve(tmp_path / "other.csv", model=MODEL)


def test_another_step_length_is_called_out(serve, tmp_path):
    write_trace(replace(a_log([[1, 2, 3]], [0]), provenance={"step_seconds": 30}), tmp_path / "slow.csv")
    client = serve(tmp_path / "slow.csv", model=replace(MODEL, provenance={"step_seconds": 0.25}))
    assert "steps of 30.0 s" in client.ask("episode")["notices"][0]


def test_what_if_solves_the_changed_model(simulator):
    answer = simulator.ask("what-if", changes={"p": 0.05, "stops": 2, "stop": 80, "intrusion": -30})
    model = replace(MODEL, intrusion_probability=0.05, stops=2, rewards=Rewards(80, 1, -30))
    best, (ours,) = solve(model), answer["scores"]
    assert answer["value"] == pytest.approx(best.value)
    assert ours["thresholds"] == pytest.approx(best.thresholds)
    np.testing.assert_allclose(answer["values"], best.values, atol=1e-3)
    simulated = simulate(model, best.policy, ours["episodes"])
    assert ours["false_stops"] == pytest.approx(simulated.metrics.early_stop.mean)
    assert ours["reward"] == pytest.approx(best.value, abs=1.5 * ours["margin"])
    assert ours["margin"] <= simulated.metrics.reward.margin


def test_a_higher_threshold_trades_false_stops_for_delay(simulator):
    answer = simulator.ask("what-if", thresholds=[0.5] * 3)
    false_stops, delays = ([point[key] for point in answer["trade_off"]] for key in ("false_stops", "delay"))
    assert false_stops == sorted(false_stops, reverse=True) and delays == sorted(delays)
    ours, optimal = answer["scores"]
    assert ours["delay"] == next(point["delay"] for point in answer["trade_off"] if point["threshold"] == 0.5)
    assert ours["reward"] < optimal["reward"]


def test_a_policy_file_brings_its_model_and_keeps_its_stops(serve, tmp_path):
    save_policy(threshold_policy(MODEL, [0.9, 0.8, 0.7]), tmp_path / "mine.yaml")
    client = serve(policies=[tmp_path / "mine.yaml", "shiryaev"])
    assert [run["thresholds"] for run in client.ask("episode")["runs"]] == [[0.9, 0.8, 0.7], [0.75] * 3]
    changed = client.ask("episode", policy="optimal", rival="given-1", changes={"stops": 2})
    assert len(changed["runs"]) == 1 and "mine.yaml" in changed["notices"][0]


def test_a_users_own_policy_is_examined(serve, tmp_path, monkeypatch):
    (tmp_path / "examined.py").write_text(
        "class Sure:\n"
        "    def reset(self, seed): pass\n"
        "    def act(self, counts, belief, stops_left): return belief >= 0.75\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    client = serve(policies=["py:examined:Sure", "shiryaev"])
    ours, rival = client.ask("episode")["runs"]
    assert ours["stops"] == rival["stops"] and ours["thresholds"] is None
    assert client.ask("what-if")["scores"][0]["delay"] > 0
