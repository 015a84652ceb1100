"""One rule for every file that a verb writes. No Docker engine is in reach, so each refusal comes before the work."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stoplab
from stoplab.cli import application
from stoplab.common.bundled import bundled

TRACE = ["t.csv", "t.csv.meta.json", "t.csv.events.jsonl"]
PARQUET = ["t.parquet", "t.parquet.events.jsonl", "t.parquet.partial.csv", "t.parquet.partial.csv.meta.json"]
IN_TRACE = ["in.csv", "in.csv.events.jsonl"]
REPORT = ["report.html", "report-figures/episode.svg"]
RECORDING = [name.replace("t.csv", "trace.csv") for name in TRACE]
EVALUATION = [*RECORDING, "results.csv"]
POLICIES = ["novice-policy.yaml", "expert-policy.yaml"]

# A command line, the files that it writes, and the files that it reads.
WRITERS = [
    ("collect --attacker in.attacker --policy in.policy --out t.csv", TRACE, ["in.attacker", "in.policy"]),
    ("collect --policy shiryaev --model in.model --out t.parquet", PARQUET, ["in.model"]),
    ("compare in.model --policy in.policy --report r.html", ["r.html"], ["in.model", "in.policy"]),
    ("compare in.csv --report r.html", ["r.html"], IN_TRACE),
    ("demo --out . --figures svg", [*RECORDING, *REPORT, "model.yaml", "policy.yaml", "live/results.csv"], []),
    ("demo --recorded --out . --figures svg", [*RECORDING, *REPORT, "model.yaml", "policy.yaml"], []),
    ("evaluate --policy in.policy --out . --figures svg", [*EVALUATION, *REPORT], ["in.policy"]),
    ("game in.model --out p.yaml --plot p.svg --live --trace t.csv", ["p.yaml", "p.svg", *TRACE], ["in.model"]),
    ("identify in.csv --out m.yaml --report r.html", ["m.yaml", "r.html"], IN_TRACE),
    ("ingest in.log --out t.csv", TRACE, ["in.log"]),
    ("init . --from in.lab", ["lab.yaml", "attacker.yaml", "lab.schema.json", "local.rules"], ["in.lab"]),
    ("learn in.model --out p.yaml --plot p.svg", ["p.yaml", "p.svg"], ["in.model"]),
    ("mdp in.mdp --sensitivity --plot p.svg", ["p.svg"], ["in.mdp"]),
    ("randomize in.csv --out p.yaml", ["p.yaml"], IN_TRACE),
    ("reproduce --recorded --policy in.policy --out . --figures svg", [*REPORT, *POLICIES], ["in.policy"]),
    (
        "reproduce --lab in.lab --out .",
        ["report.html", *POLICIES, "expert.csv", "expert.csv.events.jsonl", "live-expert-ips/results.csv"],
        ["in.lab"],
    ),
    ("solve in.model --false-stops 1/day --out p.yaml --report r.html", ["p.yaml", "r.html"], ["in.model"]),
]
KEEPS_A_STATE = {"watch"}
WRITES_NOTHING = {"attack", "cluster", "dashboard", "doctor", "down", "logs", "replay", "shell", "simulate", "status"}
WRITES_NOTHING |= {"up", "validate"}
every_writer = pytest.mark.parametrize(("line", "outputs", "inputs"), WRITERS, ids=[each[0] for each in WRITERS])


@pytest.fixture(scope="module")
def app():
    return application()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    for kind, name in {"model": "one-stop", "attacker": "novice", "lab": "small", "mdp": "expel"}.items():
        shutil.copy(bundled(kind)[name], f"in.{kind}")
    stoplab.save_policy(stoplab.threshold_policy(stoplab.load_model("one-stop"), [0.9]), "in.policy")
    Path("in.csv").write_text("episode,step,intrusion,severe\n1,0,0,1\n1,1,1,9\n")
    Path("in.csv.events.jsonl").touch()
    Path("in.log").touch()


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(app, line):
    before = contents()
    with pytest.raises(stoplab.StoplabError) as refused:
        app(line.split())
    assert contents() == before
    return str(refused.value)


def each_in_turn(outputs):
    for path in map(Path, outputs):
        path.parent.mkdir(exist_ok=True)
        yield path
        path.unlink()


def test_every_verb_is_in_the_table(app):
    options = {verb.name: set(inspect.signature(verb.callback).parameters) for verb in app.registered_commands}
    writers = {line.split()[0] for line, _, _ in WRITERS}
    assert set(options) == writers | KEEPS_A_STATE | WRITES_NOTHING
    assert writers == {verb for verb, names in options.items() if names & {"out", "report", "plot", "overwrite"}}
    assert all("overwrite" in options[verb] for verb in writers)


@every_writer
def test_a_users_file_is_not_replaced_without_overwrite(app, line, outputs, inputs):
    for path in each_in_turn(outputs):
        path.write_text("mine")
        message = refusal(app, line)
        assert f"{path} exists" in message and "--overwrite" in message


@every_writer
def test_an_output_is_never_an_input_or_another_output(app, line, outputs, inputs):
    Path(outputs[0]).touch()
    for other, link in [(other, link) for other in inputs for link in (os.symlink, os.link)] or [(outputs[0], os.link)]:
        if inputs:
            Path(outputs[0]).unlink(missing_ok=True)
        for path in each_in_turn([name for name in outputs if name != other]):
            link(Path(other).resolve(), path)
            assert "named twice" in refusal(app, f"{line} --overwrite")


@every_writer
def test_an_output_that_cannot_be_written_is_refused(app, line, outputs, inputs):
    for path in each_in_turn(outputs):
        path.symlink_to(path.name)
        assert f"Cannot write {path}" in refusal(app, f"{line} --overwrite")


@pytest.mark.parametrize("state", ["in.log", "in.policy"])
def test_the_state_of_watch_is_never_an_input(app, state):
    assert "named twice" in refusal(app, f"watch in.log --policy in.policy --once --state {state}")


def test_a_recording_cannot_go_to_a_pipe(app):
    os.mkfifo("t.csv")
    assert "cannot go to a pipe" in refusal(app, "collect --out t.csv --overwrite")


def test_overwrite_replaces_the_files_of_init(cli):
    Path("lab.yaml").write_text("mine")
    cli.json("init", ".", "--overwrite")
    assert stoplab.load_lab(".").hosts


@pytest.mark.parametrize("line", ["solve {}", "solve one-stop --out {}", "validate {}", "init {}", "demo --out {}"])
def test_a_long_name_is_a_users_mistake(cli, line):
    assert "too long" in cli.refusal(*line.format("n" * 300).split())


@pytest.mark.parametrize("line", ["validate one-stop --json", "--help"])
def test_a_full_stdout_gives_one_message(line):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-m", "stoplab", *line.split()], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"Error: Cannot use the output: No space left on device.\n")
