"""The whole loop as a user types it, on both pipelines."""

import csv
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from recordings import assert_events_add_up, wait_for_rows

import stoplab
from stoplab.defender.sources import Row
from stoplab.emulation import containers
from stoplab.experiments.live import LiveDefender, LiveEpisode

pytestmark = pytest.mark.docker


def test_the_demo_ends_with_the_attacker_cut_off_and_leaves_nothing(cli, tmp_path):
    done = cli.json("demo", "--steps", 120, "--name", "demo", cwd=tmp_path)
    assert done["attacker_cut_off"]
    assert "data:image/svg+xml" in Path(done["report"]).read_text()
    assert containers.find("demo") == []


def test_collect_identify_solve_and_evaluate_through_kafka_and_spark(cli, kafka, ids, inside, tmp_path):
    trace, model, policy = (tmp_path / name for name in ("trace.parquet", "model.yaml", "policy.yaml"))
    with stoplab.launch("small", name="piped", pipeline="kafka", ids=ids) as running:
        lab = ("--name", "piped")
        assert cli.json("collect", "--attacker", "novice", "--steps", 120, "--out", trace, *lab)["steps"] == 120
        assert_events_add_up(trace)
        recorded = stoplab.read_trace(trace)
        assert recorded.provenance["pipeline"] == "kafka" and recorded.intrusion.mean() == 0.5
        assert recorded.counts[recorded.intrusion == 1].mean() > 1.5 * recorded.counts[recorded.intrusion == 0].mean()
        cli.json("identify", trace, "--kind", "plain", "--p", 0.1, "--out", model)
        cli.json("solve", model, "--out", policy)
        done = cli.json("evaluate", "--policy", policy, "--episodes", 2, "--out", tmp_path / "live", *lab)
        assert done["shut_out"] == 2 and done["cut_off"] == 0 and done["stop_p95_ms"] > 0
        assert max(done["reward"], done["simulated_reward"]) <= done["upper_bound"]
        results = list(csv.DictReader(Path(done["results"]).read_text().splitlines()))
        assert np.mean([float(row["reward"]) for row in results]) == pytest.approx(done["reward"])
        assert len(list(stoplab.read_trace(done["trace"]).episodes())) == 2
        written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
        assert len(written) > 6 and not any(running.record.secret.encode() in each for each in written)
        assert not any(kafka.access.password.encode() in each for each in written)
        shell, relay = inside(running), "10.79.0.2"
        assert shell.connects("web", "kafka", 9092)
        assert not shell.connects("web", "kafka", 9092, user="app")
        assert not shell.connects("attacker", relay, 9092)


def test_a_cluster_that_advertises_loopback_is_refused(kafka):
    with pytest.raises(stoplab.StoplabError, match="which no container can reach"):
        stoplab.launch("small", name="remote", cluster=kafka.access)
    assert containers.find("remote") == []


def test_collect_goes_on_after_a_kill_and_never_overwrites(cli, lab, tmp_path):
    path = tmp_path / "trace.csv"
    arguments = ["collect", "--name", lab.name, "--steps", "40", "--out", str(path)]
    with subprocess.Popen([sys.executable, "-m", "stoplab", *arguments]) as process:
        wait_for_rows(path, 22, lambda: process.poll() is None)
        with pytest.raises(stoplab.StoplabError, match="Another command is using"):
            stoplab.attack(lab, "novice")
        process.send_signal(signal.SIGKILL)
    before = path.read_text()
    with path.open("a") as file:
        file.write("1,99,1,")  # as a crash of the machine might leave it
    while lab.state().attacking:  # the attacker halts with the command
        time.sleep(0.05)
    assert cli.json(*arguments)["steps"] == 40
    assert [line.split(",")[:6] for line in path.read_text().splitlines()[: before.count("\n")]] == [
        line.split(",")[:6] for line in before.splitlines()
    ]
    assert_events_add_up(path)
    assert "exists" in cli.refusal(*arguments)
    assert "differs from this run in attacker" in cli.refusal(*arguments, "--resume", "--attacker", "expert")


def test_two_labs_collect_side_by_side(cli, lab, tmp_path):
    done = cli.json(
        "collect", "--name", lab.name, "--labs", 2, "--steps", 120, "--seed", 3, "--out", tmp_path / "t.csv"
    )
    first, second, *_ = stoplab.read_trace(tmp_path / "t.csv").episodes()
    assert done["steps"] == 120
    assert first.time[0] < second.time[-1] and second.time[0] < first.time[-1]
    assert containers.find(f"{lab.name}.copy2") == []


@pytest.mark.parametrize("held_up", [0, 1.5], ids=["at once", "first stop late"])
def test_the_upper_bound_earns_its_bound_minus_what_late_stops_cost(lab, monkeypatch, held_up):
    step, apply = lab.clock.step_seconds, lab.apply

    def apply_after_a_stall(action):
        time.sleep(held_up * step * (action == "revoke"))
        apply(action)

    monkeypatch.setattr(lab, "apply", apply_after_a_stall)
    done = stoplab.evaluate(lab, stoplab.load_policy("upper-bound", "three-channels"), "expert", starts=[3])
    [episode] = done.episodes
    assert [stop.action for stop in episode.stops] == ["revoke", "blacklist", "block"]
    assert done.trace.intrusion.tolist() == [0, 0, 0, 1, 1, 1]
    assert done.trace.stops_taken.tolist() == [0, 0, 0, 0, 1, 2]

    # The stops are due in rows 3, 4 and 5. One that takes a whole step or more counts in the row in which it came.
    overdue = [int(stop.milliseconds / 1000 / step) for stop in episode.stops]
    assert overdue[0] >= int(held_up)
    rows = np.maximum.accumulate([due + (late + 1 if late else 0) for due, late in enumerate(overdue, 3)]).tolist()
    assert [stop.row for stop in episode.stops] == rows
    # Three quiet rows earn 1 each, a stop 50 / (4 × stops left), and a row of intrusion with no stop 1 - 10/3.
    bound, unstopped = 3 + 50 / 12 + 50 / 8 + 50 / 4, len(set(range(3, rows[-1])) - set(rows))
    assert done.upper_bounds[0] == pytest.approx(bound)
    assert done.reward == pytest.approx(bound + unstopped * (1 - 10 / 3))


def test_only_the_upper_bound_sees_the_state(lab):
    model = stoplab.load_model("three-channels")
    live, told = LiveDefender(stoplab.load_policy("shiryaev", model), lab), []
    live.defender.observe = lambda counts, **more: told.append(more)
    live.decide(Row(np.zeros(3, int), True))
    assert told == [{"intrusion": None, "dropped": None}]


def test_a_late_stop_is_credited_to_the_row_in_which_it_came(lab):
    with lab.steps() as steps, LiveEpisode(lab, steps, stoplab.load_attacker("novice"), ["block"], None, 0) as episode:
        episode.observe()
        time.sleep(3 * lab.clock.step_seconds)
        assert episode.stop().row >= 4


def test_the_ips_alone_stops_by_dropped_packets(lab):
    policy = stoplab.load_policy("ips", stoplab.load_model("one-stop"))
    policy = stoplab.Policy(policy.model, policy.rule.model_copy(update={"packets": 8}), "ips")
    done = stoplab.evaluate(lab, policy, "expert", starts=[1])
    assert not done.episodes[0].cut_off and lab.dropped_packets() >= 8
    assert done.facts()["simulated_reward"] is None


def test_a_policy_of_another_step_or_ids_is_refused(lab):
    for provenance, says in (({"step_seconds": 30}, "steps of 30 s"), ({"ids": "snort"}, "the IDS snort")):
        model = stoplab.Model(stoplab.load_model("one-stop").observations, provenance=provenance)
        with pytest.raises(stoplab.StoplabError, match=says):
            stoplab.evaluate(lab, stoplab.solve(model).policy)
