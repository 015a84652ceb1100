"""What the shipped recording of the paper's lab must go on showing, with no Docker."""

from pathlib import Path

import stoplab
from stoplab.experiments.reproduction_report import reproduction_sections
from stoplab.experiments.study import ATTACKERS, OURS, recorded_trace, split, study
from stoplab.reports.page import write_report


def test_the_recording_is_whole_and_says_where_it_is_from():
    traces = {attacker: recorded_trace(attacker) for attacker in ATTACKERS}
    assert sum(map(len, traces.values())) == 21_000
    for attacker, trace in traces.items():
        assert (trace.provenance["lab"], trace.provenance["attacker"]) == ("paper", attacker)
        training, held_out = split(trace)
        assert len(training) + len(held_out) == len(trace) and not set(training.episode) & set(held_out.episode)


def test_the_expert_is_neither_easy_nor_hopeless():
    model = stoplab.identify(recorded_trace("expert"), 3, kind="plain")
    assert 0.6 < stoplab.solve(model).value / stoplab.upper_bound(model) < 0.9
    assert stoplab.simulate(model, stoplab.load_policy("any-alert", model)).metrics.early_stop.mean > 0.9


def test_the_default_earns_what_it_promises_and_leads_every_rival(tmp_path):
    done = study({attacker: recorded_trace(attacker) for attacker in ATTACKERS}, "novice")
    rewards = {name: each.recorded.reward.mean for name, each in done.assessments.items()}
    assert abs(done.assessments[OURS].share - 1) < 0.05
    assert sorted(rewards, key=rewards.get)[-2:] == [OURS, "upper-bound"]
    write_report(tmp_path / "report.html", "Reproduction", reproduction_sections({"novice": done}, {}))
    assert "Where this departs from the paper" in (tmp_path / "report.html").read_text()


def test_the_recorded_demo_needs_no_docker(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    done = cli.json("demo", "--recorded", cwd=tmp_path)
    assert done["found"] > 0.9 * done["episodes"]
    assert Path(done["report"]).exists()
