import pytest


def test_an_equilibrium_is_saved_drawn_and_run_as_a_policy(cli, tmp_path):
    policy, plot = tmp_path / "equilibrium.yaml", tmp_path / "game.svg"
    result = cli.json("game", "one-stop", "--stops", 2, "--out", policy, "--plot", plot, "--episodes", 50_000)
    assert result["exploitability"] < 0.01
    assert result["simulated_reward"] == pytest.approx(result["value"], abs=0.05)
    assert "attacker abandons" in plot.read_text()
    assert cli.json("simulate", "one-stop", "--policy", policy, "--episodes", 20)["steps"] > 20
    assert cli.json("game", "one-stop", "--policy", policy)["exploitability"] < 0.01


def test_the_policy_for_a_scripted_attacker_is_exploitable(cli):
    result = cli.json("game", "one-stop", "--policy", "optimal")
    assert result["exact"]
    assert result["game"]["stops"] == 1
    assert result["exploitability"] == pytest.approx(result["value"] - result["worst_case"])
    assert result["exploitability"] > 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--discount 1", "needs a discount"), ("--method tfp", "Did you mean 't-fp'"), ("--policy ips", "lab's IPS")],
)
def test_mistakes_are_refused(cli, arguments, message):
    assert message in cli.refusal("game", "one-stop", *arguments.split())
