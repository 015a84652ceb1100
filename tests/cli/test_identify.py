"""From a user's table to a policy and its stops, through the commands."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from stoplab import load_model
from stoplab.traces.events import event_line, events_path

HISTOGRAMS = "channel,intrusion,value,count\nsevere,0,0,90\nsevere,0,2,10\nsevere,1,0,40\nsevere,1,30,60\n"


def write_logs(path, rows, attack=0, seconds=60, usual=0.5, added=200):
    counts = np.random.default_rng(rows).poisson(usual, rows)
    lines = ["episode,step,time,intrusion,<b>alerts"]
    for step, count in enumerate(counts):
        attacked, time = step >= rows - attack, datetime(2026, 3, 1) + timedelta(seconds=seconds * step)
        lines.append(f"1,{step},{time.isoformat()}Z,{int(attacked)},{count + added * attacked}")
    path.write_text("\n".join(lines))
    return path


def test_quiet_logs_to_a_budget_to_stops_that_can_be_looked_up(cli, tmp_path):
    model, policy, page = tmp_path / "model.yaml", tmp_path / "policy.yaml", tmp_path / "model.html"
    fitted = cli.json("identify", write_logs(tmp_path / "quiet.csv", 3 * 1440), "--out", model, "--report", page)
    assert (fitted["quiet_steps"], fitted["intrusions"], fitted["enough_data"]) == (4320, 0, False)
    assert "&lt;b&gt;alerts" in page.read_text()
    assert "needs at least 7 quiet days" in cli.refusal("solve", model, "--false-stops", "1/week")

    solved = cli.json("solve", model, "--false-stops", "1/day", "--out", policy, "--report", tmp_path / "budget.html")
    ours, threshold = (solved["budget"][rule]["added_attacks"] for rule in ("policy", "count_threshold"))
    assert [each["alerts_a_minute"] for each in ours] == [each["alerts_a_minute"] for each in threshold] == [5, 20, 100]
    assert "What is assumed" in (tmp_path / "budget.html").read_text()

    attacked = write_logs(tmp_path / "attacked.csv", 100, attack=10)
    events_path(attacked).write_text(event_line(1, 90, "severe", 200, "ET SCAN", "192.0.2.7"))
    (episode,) = cli.json("replay", attacked, "--policy", policy)["episodes"]
    stop = episode["stops"][-1]
    assert (episode["delay"], stop["step"], stop["time"]) == (0, 90, "2026-03-01T01:30:00Z")
    assert stop["belief"] >= solved["thresholds"][0]
    assert (stop["signatures"][0]["signature"], stop["sources"][0]["source"]) == ("ET SCAN", "192.0.2.7")
    assert "--force" in cli.refusal("replay", write_logs(tmp_path / "fast.csv", 9, seconds=30), "--policy", policy)


def test_histograms_from_a_spreadsheet_give_the_same_model(cli, tmp_path):
    saved = "\ufeffMeasured counts;;;\r\n" + HISTOGRAMS.title().replace(",", ";").replace("\n", "\r\n;;;\r\n")
    tables = []
    for name, text in (("clean", HISTOGRAMS), ("saved", saved), ("noted", HISTOGRAMS.replace("\n", ",note\n"))):
        (tmp_path / f"{name}.csv").write_bytes(text.encode())
        facts = cli.json("identify", tmp_path / f"{name}.csv", "--stops", 3, "--out", tmp_path / f"{name}.yaml")
        tables.append(load_model(tmp_path / f"{name}.yaml").observations.channels[0].table)
    assert facts["channels"]["severe"]["kl"] > 1
    assert tables[0] == pytest.approx(tables[1]) and tables[0] == pytest.approx(tables[2])
    (tmp_path / "nameless.csv").write_text("intrusion,value,count\n0,0,9\n1,3,9\n")
    assert "holds histograms" in cli.refusal("identify", tmp_path / "nameless.csv", "--out", tmp_path / "n.yaml")
    assert "--overwrite" in cli.refusal("identify", tmp_path / "clean.csv", "--out", tmp_path / "clean.yaml")
    assert "named twice" in cli.refusal(
        "identify", *[tmp_path / "clean.csv", "--out"], tmp_path / "clean.csv", "--overwrite"
    )


def test_compare_on_traces_says_that_two_incidents_are_too_few(cli, tmp_path):
    traces = [write_logs(tmp_path / f"{rows}.csv", rows, attack=20) for rows in (200, 300)]
    result = cli.json("compare", *traces, "--policy", "upper-bound", "--report", tmp_path / "page.html")
    names = [row["name"] for row in result["policies"]]
    assert names == ["stoplab", "count-threshold", "moving-sum", "cusum", "upper-bound"]
    assert result["policies"][1]["at_equal_false_stops"]["delays"] == [0, 0]
    assert "Too few incidents" in result["verdict"]
    assert "Too few incidents" in (tmp_path / "page.html").read_text()


def test_compare_on_a_model_ranks_the_upper_bound_above_ours_and_ours_above_any_alert(cli):
    rewards = {row["name"]: row["reward"] for row in cli.json("compare", "one-stop", "--episodes", 2000)["policies"]}
    assert rewards["upper-bound"] > rewards["optimal"] > rewards["any-alert"]


def test_randomize_writes_a_policy_and_reports_the_worst_case(cli, tmp_path):
    # Three times the usual load looks like this attack, to a policy that has not been told of it.
    trace = write_logs(tmp_path / "trace.csv", 400, attack=160, usual=5, added=12)
    policy = tmp_path / "policy.yaml"
    result = cli.json("randomize", trace, "--load", 3, "--resamples", 0, "--p", 0.05, "--out", policy)
    assert result["nominal"]["worst_model"] == "load × 3"
    assert result["randomized"]["worst"] > 3 * result["nominal"]["worst"]
    assert cli.json("replay", trace, "--policy", policy)["episodes"][0]["delay"] <= 5
