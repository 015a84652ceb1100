"""What `reproduce` keeps when it is run again."""

import sys
from functools import cache

import pytest

import stoplab
from stoplab.defender.identification.fitting import identification
from stoplab.experiments import reproduction
from stoplab.experiments.study import OURS, Study, recorded_trace

AGENT = """
class Agent:
    def reset(self, seed):
        self.rows = 0

    def act(self, counts, belief, stops_left):
        self.rows += 1
        return self.rows == {}
"""


def test_a_recorded_run_replaces_its_own_report_and_not_that_of_a_live_one(tmp_path, monkeypatch):
    # One attacker's study, made once, is enough to fill the folder.
    real, traces = reproduction.study, {"novice": recorded_trace("novice")}
    once = cache(lambda: real(traces, "novice"))
    monkeypatch.setattr(reproduction, "ATTACKERS", ("novice",))
    monkeypatch.setattr(reproduction, "study", lambda *arguments: once())
    done = stoplab.reproduce(out=tmp_path, recorded=True)
    assert stoplab.load_policy(tmp_path / "novice-policy.yaml").thresholds == once().policies[OURS].thresholds
    done.report.write_text("stale")
    assert "The novice attacker" in stoplab.reproduce(out=tmp_path, recorded=True).report.read_text()

    (tmp_path / reproduction.RUN_KIND).write_text("live")
    done.report.write_text("of a live run")
    with pytest.raises(stoplab.StoplabError, match=r"report\.html exists"):
        stoplab.reproduce(out=tmp_path, recorded=True)
    assert done.report.read_text() == "of a live run"


@pytest.mark.docker
def test_an_edited_py_policy_plays_again_and_an_unchanged_one_does_not(lab, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    trace, spec = recorded_trace("expert"), "py:edited_policy:Agent"
    found = identification(trace, 1, "plain", 0.5, quiet_days=False)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # an edit within the second would go unseen

    def play(rows):
        (tmp_path / "edited_policy.py").write_text(AGENT.format(rows))
        sys.modules.pop("edited_policy", None)  # as in a new process
        policies = {OURS: stoplab.load_policy("upper-bound", found.model), spec: stoplab.load_policy(spec, found.model)}
        said, studies = [], {"expert": Study(trace, found, None, None, policies, {})}
        results = reproduction.defend([lab], tmp_path, studies, 1, spec, say=said.append)["expert"]
        assert len(stoplab.read_trace(tmp_path / "live-expert-extra/trace.csv")) == rows
        return results, said

    first, said = play(2)
    assert len(said) == 3
    again, said = play(5)
    assert said == [f"Defending live: 1 episodes of {spec} against the expert"]
    assert (again["upper-bound"], again["ips"]) == (first["upper-bound"], first["ips"])
