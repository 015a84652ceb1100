import json
import os
import random
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from stoplab import StoplabError, ingest, watch
from stoplab.defender.evaluation.replay import replay
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import Observations
from stoplab.defender.problem.policy import threshold_policy
from stoplab.defender.problem.policy_file import save_policy

START = datetime(2024, 3, 15, tzinfo=UTC)


def policy(stops=1, step=60, channel="severe", **logs):
    observations = Observations.plain({channel: ([0.9, 0.09, 0.009, 0.001], [0.1, 0.1, 0.2, 0.6])})
    model = Model(observations, 0.01, stops, provenance={"step_seconds": step, "logs": logs})
    return threshold_policy(model, [0.95] * stops)


def alert(when=None, sid=7, source="192.0.2.9"):
    stamp = f"{when or datetime.now():%m/%d/%Y-%H:%M:%S.%f}"
    return f"{stamp}  [**] [1:{sid}:1] Rule {sid} [**] [Priority: 1] {{TCP}} {source}:1 -> 192.0.2.1:80\n"


def log_of(counts, start=START):
    return "".join(alert(start + timedelta(minutes=minute)) * count for minute, count in enumerate(counts))


def advice(tmp_path, log, policy, **options):
    (tmp_path / "fast.log").write_text(log)
    return list(watch([tmp_path / "fast.log"], policy, from_start=True, once=True, timezone="UTC", **options))[:-1]


def test_it_stops_where_replay_does(tmp_path):
    counts = [1, *random.Random(1).choices([0, 1, 2, 3], [8, 2, 1, 2], k=300), 1]
    lines = advice(tmp_path, log_of(counts), policy(), cool_down=0)
    assert [line["counts"]["severe"] for line in lines] == counts
    stops = replay(ingest(tmp_path / "fast.log", 60).trace, policy())[0].stops
    assert len(stops) > 2
    assert [(row, line["belief"]) for row, line in enumerate(lines) if line["stop"]] == [
        (s.row, s.belief) for s in stops
    ]


def test_stops_escalate_and_then_cool_down(tmp_path):
    lines = advice(tmp_path, log_of([3] * 9), policy(stops=2), cool_down=180)
    assert [row for row, line in enumerate(lines) if line["stop"]] == [1, 2, 7, 8]
    assert [row for row, line in enumerate(lines) if line["cool_down"]] == [3, 4, 5]
    assert (lines[1]["time"], lines[1]["since"]) == ("2024-03-15T00:01:00Z", "2024-03-15T00:00:00Z")
    assert lines[1]["signatures"] == [{"signature": "Rule 7", "count": 6}]
    assert lines[1]["sources"] == [{"source": "192.0.2.9", "count": 6}]


def test_a_stop_is_given_back_when_the_belief_falls(tmp_path):
    lines = advice(tmp_path, log_of([3, 2, *[0] * 9, 1]), policy(stops=3))
    assert (lines[1]["stops_left"], lines[-1]["stops_left"]) == (2, 3)


def test_it_counts_in_the_channels_that_ingest_chose(tmp_path):
    log = alert(START, 7) + alert(START, 8) + alert(START, 9)
    assert advice(tmp_path, log, policy(channel="rare", common=["1:7"], ignored=["8"]))[0]["counts"] == {"rare": 1}


def test_logs_that_cannot_feed_the_policy_are_refused(tmp_path):
    with pytest.raises(StoplabError, match="none of these logs"):
        advice(tmp_path, alert(), policy(channel="logins"))
    with pytest.raises(StoplabError, match="no known kind"):
        advice(tmp_path, "hello\n", policy())
    with pytest.raises(StoplabError, match="needs the channel 'wazuh'"):
        advice(tmp_path, alert(), policy(channel="wazuh"))


def test_a_restart_changes_nothing(tmp_path, monkeypatch):
    counts, log = [1, 0, 3, 3, 3, 3, 3, 0, 3, 3, 3, 1], tmp_path / "fast.log"
    whole = advice(tmp_path, log_of(counts), policy(stops=2), cool_down=120)
    options = {"from_start": True, "once": True, "timezone": "UTC", "cool_down": 120, "state": tmp_path / "state"}
    pieces = []
    for minutes in (1, 3, 4, 5, 9, 12):
        monkeypatch.setattr(time, "time", lambda minutes=minutes: START.timestamp() + 60 * minutes + 1)
        log.write_text(log_of(counts[: minutes + 1]))
        pieces += watch([log], policy(stops=2), **options)
    assert pieces == whole


def test_live_through_rotation_and_a_restart(cli, tmp_path):
    log, saved = tmp_path / "fast.log", tmp_path / "policy.yaml"
    log.write_text(alert() * 50)
    save_policy(policy(step=0.2), saved)
    arguments, environment = ["watch", log, "--policy", saved], os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    lines = []

    def run(during, total):
        command = [sys.executable, "-m", "stoplab", *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            try:
                lines.append(json.loads(process.stdout.readline()))
                during()
                while sum(line["counts"]["severe"] for line in lines) < total:
                    lines.append(json.loads(process.stdout.readline()))
            finally:
                process.terminate()
            lines.extend(map(json.loads, process.stdout))
        assert process.returncode == 0

    def rotate():
        assert "Another `watch`" in cli.refusal(*arguments, env=environment)
        with log.open("a") as file:
            file.write(alert())
        log.rename(tmp_path / "fast.log.1")
        log.write_text(alert() * 2)

    run(rotate, 3)
    with log.open("a") as file:
        file.write(alert() * 4)
    run(lambda: None, 7)
    assert sum(line["counts"]["severe"] for line in lines) == 7
    times = [datetime.fromisoformat(line["time"]) for line in lines]
    assert times == [times[0] + index * timedelta(seconds=0.2) for index in range(len(times))]


def test_standard_input(cli, tmp_path):
    save_policy(policy(), tmp_path / "policy.yaml")
    done = cli.run("watch", "-", "--policy", tmp_path / "policy.yaml", "--state", tmp_path / "state", input=alert() * 2)
    assert sum(json.loads(line)["counts"]["severe"] for line in done.stdout.splitlines()) == 2


def test_a_state_of_version_1_opens(tmp_path, monkeypatch):
    (tmp_path / "fast.log").touch()
    state = Path(shutil.copy(Path(__file__).with_name("watch_state_1.json"), tmp_path))
    monkeypatch.setattr(time, "time", lambda: START.timestamp() + 121)
    (line,) = watch([tmp_path / "fast.log"], policy(), once=True, state=state)
    assert (line["time"], line["counts"]) == ("2024-03-15T00:01:00Z", {"severe": 3})
    prior = 0.1 + 0.9 * 0.01  # from the stored belief
    assert line["belief"] == pytest.approx(0.6 * prior / (0.6 * prior + 0.001 * (1 - prior)))
    state.write_text('{"format": 2}')
    with pytest.raises(StoplabError, match="newer release"):
        list(watch([tmp_path / "fast.log"], policy(), once=True, state=state))
