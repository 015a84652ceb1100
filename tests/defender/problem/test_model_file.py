from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import stoplab
from stoplab import StoplabError, load_model, load_policy, save_model, save_policy
from stoplab.common.bundled import bundled
from stoplab.defender.problem.rules import Cusum, Ips, MovingSum, StoppingSets, Thresholds, UpperBound

DATA = Path(__file__).parents[1] / "data"
PLAIN = """\
intrusion_probability: 0.01
stops: 3
discount: 1.0
rewards: {stop: 50, service: 1, intrusion: -10}
observations:
  severe: {no_intrusion: [0.7, 0.2, 0.1], intrusion: [0.2, 0.3, 0.5]}
"""


def written(folder, text):
    path = folder / "file.yaml"
    path.write_text(text)
    return path


def test_a_version_1_model_opens_and_survives_saving(tmp_path):
    save_model(load_model(DATA / "model_v1.yaml"), tmp_path / "copy.yaml")
    for model in map(load_model, [DATA / "model_v1.yaml", tmp_path / "copy.yaml"]):
        assert (model.intrusion_probability, model.stops, model.discount) == (0.02, 2, 0.999)
        assert model.reward_table.tolist() == [[[1, 1], [-2, -2]], [[-4, -3], [12, 6]]]
        assert model.observations.regimes.quiet.tolist() == [[0.9, 0.1], [0.3, 0.7]]
        severe, logins = model.observations.channels
        assert severe.bins([-1, 0, 9, 10, 10**9]).tolist() == [-1, 0, 1, 2, 2]
        assert severe.after(5)[2].tolist() == [0.4, 0.4, 0.2]
        assert logins.after(1)[1].tolist() == [0.3, 0.7]
        assert model.provenance["step_seconds"] == 0.25


def test_a_version_1_policy_opens():
    policy = load_policy(DATA / "policy_v1.yaml")
    assert policy.thresholds == (0.9, 0.6)
    assert policy.model.provenance == {"step_seconds": 30}


@pytest.mark.parametrize("name", bundled("model"))
def test_bundled_models_open(name):
    assert stoplab.upper_bound(load_model(name)) > 100


@pytest.mark.parametrize(
    "rule",
    [
        Thresholds(thresholds=(1 - 1e-12, 1 / 3), sharpness=20),
        StoppingSets(sets=(((0.1, 0.2), (0.9, 1)), ())),
        MovingSum(channels=("logins",), window=5, levels=(7, 6)),
        Cusum(levels=(3.5, 2)),
        UpperBound(),
        Ips(),
    ],
)
def test_each_rule_survives_saving(tmp_path, rule):
    provenance = {"scores": {"held out": np.arange(2.0)}, "count": np.int64(3), "trace": Path("t.csv")}
    save_policy(stoplab.Policy(load_model(DATA / "model_v1.yaml"), rule, "ours", provenance), tmp_path / "p.yaml")
    policy = load_policy(tmp_path / "p.yaml")
    assert (policy.rule, policy.name) == (rule, "ours")
    assert policy.provenance == {
        "version": stoplab.__version__,
        "scores": {"held out": [0, 1]},
        "count": 3,
        "trace": "t.csv",
    }


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("0.7, 0.2, 0.1", "0.9, 0.2, -0.1", r"line 6: observations.severe.no_intrusion: -0.1 is not a probability"),
        ("0.3, 0.5", "0.3, 0.4", r"observations.severe.intrusion: the probabilities sum to 0.9\."),
        ("0.3, 0.5", "0.8", "observations.severe.intrusion: has 2 probabilities and no_intrusion has 3"),
        ("0.3, 0.5", "0.3, .nan", r"observations.severe.intrusion\[2\]: .*finite"),
        ("[0.7, 0.2, 0.1], intrusion: [0.2, 0.3, 0.5]", "[], intrusion: []", "observations.severe: needs"),
        ("{no_intrusion", "{edges: [0, 5, 5], no_intrusion", "observations.severe.edges: give 3 rising counts"),
        ("intrusion: -10", "intrusion: -3", "line 4: rewards: stopping never pays"),
        ("1.0\nrewards: {stop: 50", "0.5\nrewards: {stop: -500", "rewards: stopping never pays"),
        ("stop: 50, ", "", "rewards.stop: is missing"),
        ("0.01", "0", "line 1: intrusion_probability: must be at least"),
        ("0.01", "1.5", "intrusion_probability: must be at least"),
        ("stops: 3", "stops: 0", "line 2: stops: must be a whole number from 1 to 100"),
        ("stops: 3", "stops: 999999999999", "stops: must be a whole number from 1 to 100"),
        ("stops: 3", "stops: yes", "stops: should be a number"),
        ("discount: 1.0", "discount: 1.1", "discount: must be above 0"),
        ("discount", "discont", "Did you mean 'discount'"),
        ("discount: 1.0", "format: 2\nnovelty: 1", "reads format 1, not 2"),
    ],
)
def test_a_bad_model_is_refused_by_field(tmp_path, right, wrong, message):
    with pytest.raises(StoplabError, match=message):
        load_model(written(tmp_path, PLAIN.replace(right, wrong)))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("[0.9, 0.6]", "[0.9]", "line 4: rule: The rule has 1 entries for a model with 2 stops"),
        ("[0.9, 0.6]", "[0.9, 6]", r"rule.thresholds\[1\]"),
        ("kind: thresholds", "kind: custom", "rule.kind: a policy needs a rule of a known kind"),
        ("0.3, 0.5]", "0.3, 0.6]", "line 16: model.observations.severe.intrusion"),
        ("name: optimal", "name: !!python/name:os.getcwd ''", "could not determine a constructor"),
        ("format: 1", "format: 2", "reads format 1, not 2"),
    ],
)
def test_a_bad_policy_is_refused_by_field(tmp_path, right, wrong, message):
    with pytest.raises(StoplabError, match=message):
        load_policy(written(tmp_path, (DATA / "policy_v1.yaml").read_text().replace(right, wrong)))


def test_a_model_as_people_type_it(tmp_path):
    typed = "\ufeff" + PLAIN.replace("0.01", "1e-2").replace("0.7,", "'0.70001',").replace("\n", "\r\n")
    value = stoplab.solve(load_model(written(tmp_path, typed))).value
    assert value == pytest.approx(stoplab.solve(load_model(written(tmp_path, PLAIN))).value, abs=1e-3)


def test_a_changed_model_is_checked_too():
    with pytest.raises(StoplabError, match="stopping never pays"):
        replace(load_model("one-stop"), stops=10)


def test_one_kind_of_file_given_for_the_other():
    with pytest.raises(StoplabError, match="is a policy"):
        load_model(DATA / "policy_v1.yaml")
    with pytest.raises(StoplabError, match="stoplab solve"):
        load_policy(DATA / "model_v1.yaml")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("shiryayev", "Did you mean 'shiryaev'"),
        ("py:mine.py", "py:module:object"),
        ("py:no_such_module:Policy", "Cannot import"),
        ("py:fractions:Fractoin", "Did you mean 'Fraction'"),
        ("py:fractions:Fraction", "needs the methods reset"),
    ],
)
def test_a_wrong_policy_name(spec, message):
    with pytest.raises(StoplabError, match=message):
        load_policy(spec, load_model("one-stop"))
