import pytest


def test_the_default_is_the_studys_base_case(cli):
    result = cli.json("mdp")
    assert result["costs"] == pytest.approx([11.4300, 16.6689, 12.2870], abs=5e-5)
    assert result["policy"] == [1, 1, 2]
    assert result["decisions"] == ["wait", "wait", "expel"]


def test_a_horizon_prints_every_epoch(cli):
    lines = cli.run("mdp", "--horizon", 6, "--discount", 1).stdout.splitlines()
    assert len(lines) == 7
    assert lines[1].split() == ["0", "5.934", "wait", "11.618", "wait", "6.603", "expel"]


def test_a_parameter_can_be_set(cli):
    assert cli.json("mdp", "--set", "p23=0.5")["costs"][0] == pytest.approx(9.458, abs=1e-3)


def test_the_cross_check_passes_and_can_fail(cli):
    result = cli.json("mdp", "--check")
    assert result["agree"]
    assert [method["policy"] for method in result["methods"].values()] == [[1, 1, 2]] * 3
    assert cli.run("mdp", "--check", "--steps", 20).returncode == 1


def test_sweeps_are_drawn_with_their_changes_of_decision(cli, tmp_path):
    plot = tmp_path / "sweeps.svg"
    sweeps = cli.json("mdp", "--sensitivity", "--sweep", "c33=0:4:5", "--plot", plot)["sweeps"]
    assert [each["parameter"] for each in sweeps] == ["p12", "p23", "c22", "c23", "c31", "c33"]
    assert [len(each["changes"]) for each in sweeps] == [0, 0, 0, 0, 0, 1]
    assert "detected: wait → expel at 1.229" in plot.read_text()
    assert "exists" in cli.refusal("mdp", "--sensitivity", "--plot", plot)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--discount 1", "no horizon"),
        ("--set p12=1.5", "with p12 = 1.5"),
        ("--set p13=0.5", "no parameter 'p13'"),
        ("--set p12=0,5", "like --set p12=0.3"),
        ("--sweep p12=0.5:0.1", "from a lower to a higher"),
        ("--horizon 6 --method pi", "Drop the horizon"),
        ("--method newton", "Choose from: pi, q, vi"),
    ],
)
def test_mistakes_are_refused(cli, arguments, message):
    assert message in cli.refusal("mdp", *arguments.split())
