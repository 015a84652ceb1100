"""The verbs that need no lab, in a Python that lacks what Windows lacks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import requests

import stoplab
from stoplab.sensors.formats.log_files import BLOCK_BYTES

STOPLAB = [sys.executable, "-m", "stoplab"]
WATCH = ["--policy", "any-alert", "--model", "three-channels", "--state", "state"]


@pytest.fixture
def windows(tmp_path):
    """The options of a process that is like one on Windows."""
    variables = {
        "PYTHONPATH": str(Path(__file__).parent.parent / "support/like_windows"),
        "PYTHONIOENCODING": "cp1252",
        "USERNAME": "someone",
        "PYTHONWARNDEFAULTENCODING": "1",
        "DOCKER_HOST": f"unix://{tmp_path}/none.sock",
    }
    return {"env": os.environ | variables, "cwd": tmp_path}


@pytest.mark.parametrize("code", ["import fcntl", "import os; os.pread", "import select; select.select([1], [], [])"])
def test_the_imitation_is_in_force(windows, code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **windows)
    assert done.returncode == 1
    assert "Error in sitecustomize" not in done.stderr


def test_a_log_that_linux_shares_among_workers_gives_the_same_files(cli, windows, alerts, tmp_path):
    (log := tmp_path / "fast.log").write_bytes(alerts.encode() * 80_000)
    assert log.stat().st_size > 8 * BLOCK_BYTES
    arguments = ["ingest", log, "--step", "1m", "--timezone", "Europe/Stockholm", "--out"]
    assert cli.json(*arguments, tmp_path / "linux/t.csv")["first_step"] == "2024-03-15T09:00:00Z"
    done = cli.run(*arguments, "windows/t.csv", **windows)
    assert "240,000 severe" in done.stdout, done.stderr
    here, there = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()} for name in ("linux", "windows")
    )
    assert here == there


def test_from_the_recorded_demo_to_a_replay(cli, windows, tmp_path):
    done = cli.json("demo", "--recorded", "--out", "demo", **windows)
    assert done["found"] > 0.9 * done["episodes"]
    cli.json("identify", "demo/trace.csv", "--kind", "plain", "--out", "model.yaml", "--report", "r.html", **windows)
    solved = cli.json("solve", "model.yaml", "--out", "policy.yaml", **windows)
    assert solved["value"] == pytest.approx(stoplab.solve(stoplab.load_model(tmp_path / "model.yaml")).value)
    for arguments in (["simulate", "model.yaml", "--episodes", 20_000], ["replay", "demo/trace.csv"]):
        there = cli.json(*arguments, "--policy", "policy.yaml", **windows)
        here = cli.json(*arguments, "--policy", "policy.yaml", cwd=tmp_path)
        assert untimed(there) == untimed(here)


def untimed(result):
    return {key: value for key, value in result.items() if "second" not in key}


def test_watch_goes_on_from_its_state(cli, windows, alerts, tmp_path):
    (log := tmp_path / "fast.log").touch()
    for _ in range(2):
        with log.open("ab") as file:
            file.write(alerts.encode())
        done = cli.run("watch", log, *WATCH, "--from-start", "--once", "--step", "0.1s", **windows)
        assert done.returncode == 0, done.stderr
        assert sum(json.loads(line)["counts"]["severe"] for line in done.stdout.splitlines()) == 3
    assert "Going on from state." in done.stderr


@pytest.mark.parametrize(
    "end", [lambda process: process.stdin.close(), subprocess.Popen.terminate], ids=["eof", "kill"]
)
def test_watch_follows_a_pipe_and_keeps_its_state_to_itself(cli, windows, alerts, end):
    arguments = ["watch", "-", *WATCH, "--step", "0.2s"]
    with subprocess.Popen([*STOPLAB, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **windows) as process:
        try:
            counts = (json.loads(line)["counts"]["severe"] for line in process.stdout)
            assert next(counts) == 0  # a silent pipe holds up no step
            assert "Another `watch`" in cli.refusal(*arguments, input="", **windows)
            process.stdin.write(alerts.encode())
            process.stdin.flush()
            assert next(filter(None, counts)) == 3
        finally:
            end(process)
        assert sum(counts) == 0
    assert process.returncode == 0


def test_the_dashboard_serves_its_scripts_as_scripts(windows):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*STOPLAB, "dashboard", "--json"], **pipes, **windows) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            with requests.Session() as session:
                session.trust_env = False
                source = session.get(f"{url}api/catalog").json()["opening"]["source"]
                assert session.post(f"{url}api/episode", json={"source": source, "policy": "optimal"}).ok
                assert session.get(f"{url}main.js").headers["content-type"].startswith("text/javascript")
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 0
