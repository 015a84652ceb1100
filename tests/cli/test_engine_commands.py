"""solve, simulate and learn."""

import subprocess
import sys
from pathlib import Path

import pytest

import stoplab

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_solve_then_simulate_in_another_process(cli, tmp_path):
    path = tmp_path / "policy.yaml"
    solved = cli.json("solve", "three-stops", "--out", path)
    assert solved["exact"] and solved["nested"] and solved["connected"] and solved["seconds"] > 0
    assert solved["thresholds"] == sorted(solved["thresholds"], reverse=True)
    policies = ["--policy", path, "--policy", "shiryaev"]
    simulated = cli.json("simulate", "three-stops", *policies, "--episodes", 50_000, "--seed", 3)
    here = stoplab.simulate(stoplab.load_model("three-stops"), stoplab.load_policy(path), 50_000, 3, threads=1)
    assert (simulated["reward"], simulated["steps"]) == (here.reward, here.steps)
    assert simulated["reward"] == pytest.approx(solved["value"], abs=2 * here.metrics.reward.margin)
    assert simulated["policies"][1]["intervals"]["lead"][1] < 0
    before = path.read_bytes()
    assert "--overwrite" in cli.refusal("solve", "one-stop", "--out", path)
    assert path.read_bytes() == before


def test_an_exact_solve_compiles_nothing():
    command = [sys.executable, "-X", "importtime", "-m", "stoplab", "solve", "one-stop"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Optimal value" in done.stdout
    assert "numba" not in done.stderr


def test_learn_writes_its_policy_and_its_curve(cli, tmp_path):
    learned = cli.json("learn", "three-stops", "--out", tmp_path / "p.yaml", "--plot", tmp_path / "curve.svg")
    assert 0 <= learned["gap"] < 0.05
    assert learned["value"] + learned["gap"] == pytest.approx(stoplab.solve(stoplab.load_model("three-stops")).value)
    assert list(stoplab.load_policy(tmp_path / "p.yaml").thresholds) == learned["thresholds"]
    assert "Gap to the optimal value" in (tmp_path / "curve.svg").read_text()


def test_a_users_own_policy_for_a_single_episode(cli):
    spec = "py:own_policy:TwoInARow"
    result = cli.json("simulate", "three-channels", "--policy", spec, "--episodes", 1, cwd=EXAMPLES)
    assert result["interrupted"] == 1
    assert result["intervals"]["reward"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "three-stop"], "Did you mean 'three-stops'"),
        (["simulate", "one-stop", "--policy", "ips"], "evaluate"),
        (["learn", "one-stop", "--gain", "nan"], "must be above 0"),
    ],
)
def test_mistakes_are_explained(cli, arguments, message):
    assert message in cli.refusal(*arguments)
