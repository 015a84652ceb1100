"""Starting and removing labs, through the command line."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import stoplab
from stoplab.common import engine
from stoplab.common.bundled import bundled
from stoplab.emulation import containers, kernel

pytestmark = pytest.mark.docker
TINY = """
name: tiny
segments: {dmz: {reached_from: [outside]}}
hosts: {web: {segment: dmz, services: [http]}}
clients: {populations: {all: {habits: {http: 1}}}}
"""


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "lab.yaml").write_text(TINY)
    return tmp_path / "lab.yaml"


def starting(*arguments):
    """An `up` that has made some of its containers."""
    process = subprocess.Popen(
        # A background job inherits SIGINT as ignored.
        ["env", "--default-signal=INT", sys.executable, "-m", "stoplab", "up", *arguments],
        stderr=subprocess.PIPE,
        text=True,
    )
    while len(containers.find(arguments[-1])) < 3:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


def volumes():
    return {volume.id for volume in engine.client().volumes.list()}


def test_up_status_shell_logs_and_down_without_the_file(cli, tiny, monkeypatch):
    assert cli.json("up", tiny, "--name", "tiny", "--step", "100ms")["hosts"] == ["gateway", "web"]
    try:
        tiny.unlink()
        [ours] = engine.client().api.inspect_container(containers.find_node("tiny", "gateway").id)["Mounts"]
        [status] = cli.json("status", "--name", "tiny")["labs"]
        assert status["ready"] and status["step_seconds"] == 0.1
        assert "exists" in cli.refusal("up", "--name", "tiny")
        assert cli.run("shell", "web", "--name", "tiny", "--", "hostname", input="").stdout == "web\n"
        assert any("Server listening" in line for line in cli.json("logs", "web", "--name", "tiny")["lines"])
        assert "Did you mean 'web'?" in cli.refusal("logs", "webb", "--name", "tiny")
        with monkeypatch.context() as other:
            other.setenv("STOPLAB_OWNER", f"{engine.owner()}-other")
            assert cli.json("down", "--all")["removed"] == []
    finally:
        assert cli.json("down", "--name", "tiny")["removed"] == ["tiny"]
    assert containers.find("tiny") == []
    assert ours["Name"] not in volumes()
    assert "No lab named 'tiny'" in cli.refusal("attack", "novice", "--name", "tiny")


def test_cycles_of_up_and_down_leave_nothing():
    def everything():
        client = engine.client()
        listed = [*client.api.containers(all=True), *client.api.networks()]
        return {each["Id"] for each in listed} | volumes() | {name for _, name in socket.if_nameindex()}

    before = everything()
    for _ in range(int(os.environ.get("STOPLAB_TEST_CYCLES", 2))):
        with stoplab.launch("small", name="cycled"):
            assert everything() > before
        assert everything() == before


def test_ups_at_once_do_not_disturb_each_other(cli, tiny):
    """Two of one user under one name, and one of another user under that name too."""
    theirs = os.environ | {"STOPLAB_OWNER": f"{engine.owner()}-other"}
    try:
        with ThreadPoolExecutor() as pool:
            *ours, other = pool.map(lambda env: cli.run("up", tiny, "--name", "raced", env=env), [None, None, theirs])
        assert sorted(done.returncode for done in ours) == [0, 2] and other.returncode == 0
        assert cli.json("status", "--name", "raced")["labs"][0]["ready"]
        assert cli.json("down", "--name", "raced")["removed"] == ["raced"]
        assert cli.json("status", "--name", "raced", env=theirs)["labs"][0]["ready"]
    finally:
        cli.run("down", "--all", env=theirs)


def test_ctrl_c_during_up_leaves_nothing():
    with starting("--name", "interrupted") as process:
        process.send_signal(signal.SIGINT)
        time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert containers.find("interrupted") == []


def test_down_clears_a_half_started_lab(cli):
    with starting("--name", "half") as process:
        process.kill()
    time.sleep(1)  # the engine finishes what it was asked before the kill
    assert not cli.json("status", "--name", "half")["labs"][0]["ready"]
    assert cli.json("down", "--name", "half")["removed"] == ["half"]
    assert containers.find("half") == []


def test_a_wrong_lab_is_refused_before_anything_starts(cli, tmp_path):
    (tmp_path / "lab.yaml").write_text(bundled("lab")["small"].read_text().replace("segment: office", "segment: attic"))
    assert "line 11: hosts.wiki.segment" in cli.refusal("up", tmp_path, "--name", "wrong")
    assert containers.find("wrong") == []


def test_a_rule_that_the_ids_cannot_read_ends_up_with_its_message(cli, ids, tiny):
    tiny.write_text(TINY + "rules: {both: [bad.rules]}")
    tiny.with_name("bad.rules").write_text('alert tcp any any -> any any (msg:"x"; nonsense; sid:1;)')
    assert "nonsense" in cli.refusal("up", tiny, "--name", "rules", "--ids", ids)
    assert containers.find("rules") == []


def test_doctor_runs_a_lab_and_delay_needs_what_it_says(cli, tiny):
    report = cli.json("doctor")
    assert report["ok"]
    [found] = [check["detail"] for check in report["checks"] if check["name"] == "kernel"]
    assert all(name in found for name in kernel.FEATURES)
    tiny.write_text(TINY + "links: {internal: {delay_ms: 20}}")
    done = cli.run("up", tiny, "--name", "delayed")
    cli.json("down", "--name", "delayed")
    has_netem = next(check["ok"] for check in report["checks"] if check["name"] == "netem")
    assert (done.returncode, "needs NetEm" in done.stderr) == ((0, False) if has_netem else (2, True))


def test_no_engine_is_a_message(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    assert "No Docker engine answers" in cli.refusal("up")
    assert cli.run("doctor").returncode == 2
