"""One answer to whether a policy fits some counts, and one identity for a policy."""

from dataclasses import replace
from functools import partial

import pytest

import stoplab
from stoplab.defender.problem.fit import misfits
from stoplab.defender.problem.policy_file import identity
from stoplab.defender.problem.rules import Custom, Cusum
from stoplab.experiments.journal import fingerprint
from stoplab.experiments.study import recorded_trace
from stoplab.gym import make_env

MODEL = stoplab.load_model("three-channels")


def policy_for(**provenance):
    return stoplab.threshold_policy(replace(MODEL, provenance=provenance), [0.9] * MODEL.stops)


@pytest.mark.parametrize(("other", "says"), [({"step_seconds": 30}, "steps of 30 s"), ({"ids": "snort"}, "IDS snort")])
def test_every_way_to_run_a_policy_on_a_trace_refuses_the_same(other, says):
    trace, policy = recorded_trace("expert")[:1000], policy_for(**other)
    for run in (
        partial(stoplab.replay, trace, policy),
        partial(stoplab.assess, trace, policy, 2),
        partial(make_env, policy.model, trace=trace),
        partial(stoplab.compare_on_traces, trace, lambda _: [policy], kind="plain"),
    ):
        with pytest.raises(stoplab.StoplabError, match=says):
            run()
        assert run(force=True)


def test_reproduce_refuses_before_its_work(tmp_path):
    stoplab.save_policy(policy_for(step_seconds=30), tmp_path / "policy.yaml")
    with pytest.raises(stoplab.StoplabError, match="steps of 30 s"):
        stoplab.reproduce(recorded=True, out=tmp_path / "out", policy=str(tmp_path / "policy.yaml"))
    assert not (tmp_path / "out").exists()


@pytest.mark.docker
def test_every_way_to_run_a_policy_on_a_lab_refuses_the_same(lab):
    policy = policy_for(step_seconds=0.5)
    for run in (
        partial(make_env, policy.model, lab=lab),
        partial(stoplab.evaluate, lab, policy),
        partial(stoplab.collect, lab, policy=policy),
    ):
        with pytest.raises(stoplab.StoplabError, match=r"steps of 0\.5 s, and these counts are from steps of 0\.25 s"):
            run()


def test_another_lab_is_mentioned_and_not_refused():
    trace = recorded_trace("expert")[:100]
    assert misfits(policy_for(lab=["paper", "small"], step_seconds=0.25).model, trace.conditions) == []
    assert len(misfits(policy_for(lab="small").model, trace.conditions)) == 1
    assert stoplab.replay(trace, policy_for(lab="small"))


def test_a_policys_identity_is_its_model_and_its_rule(tmp_path):
    policy = policy_for()
    stoplab.save_policy(replace(policy_for(seed=3), name="renamed"), tmp_path / "policy.yaml")
    assert identity(stoplab.load_policy(tmp_path / "policy.yaml")) == identity(policy)
    others = [
        replace(policy, model=replace(MODEL, intrusion_probability=0.02)),
        replace(policy, model=replace(MODEL, rewards=stoplab.Rewards(stop=60))),
        *(replace(policy, rule=Cusum(levels=(level,) * MODEL.stops)) for level in (1, 2)),
    ]
    assert len({identity(each) for each in [policy, *others]}) == 5


def test_results_of_a_users_code_are_never_reused():
    agent = type("Agent", (), {"reset": print, "act": print})()
    assert fingerprint(stoplab.Policy(MODEL, Custom(agent=agent), "py:mine:Agent"), []) is None
    assert fingerprint(policy_for(), [1]) == fingerprint(policy_for(), [1]) != fingerprint(policy_for(), [2])
