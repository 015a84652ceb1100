"""A pretended machine for the real scripts. Its PATH has nothing that could reach this one's packages or engine."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STAND_IN = Path(__file__).with_name("stand_in.sh")
BASH = shutil.which(os.environ.get("STOPLAB_TEST_BASH", "bash"))
# macOS has these too. A script that uses any other real tool fails the tests.
REAL_TOOLS = ("cat", "cksum", "dirname", "echo", "env", "ln", "mkdir", "rm", "sed", "sleep", "true", "xargs")
LINUX = "apt-cache apt-get getent python3 setsid sg sudo systemctl usermod"


class Machine:
    """`programs` are played by stand_in.sh, to which `state` and `variables` say how."""

    def __init__(self, folder, programs=LINUX, without="", state="", **variables):
        self.clone, self.state, tools = folder / "a clone", folder / "state", folder / "bin"
        shutil.copytree(ROOT / "scripts", self.clone / "scripts")
        for name in ("pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, self.clone)
        self.state.mkdir()
        for name in ("changes", *state.split()):
            (self.state / name).touch()
        tools.mkdir()
        (tools / "bash").symlink_to(BASH)
        for name in REAL_TOOLS:
            (tools / name).symlink_to(shutil.which(name))
        for name in {"id", "uname", *programs.split()} - set(without.split()):
            (tools / name).symlink_to(STAND_IN)
        self.variables = {"PATH": tools, "STOPLAB_SBIN": tools, "BIN": tools, "STATE": self.state, "STAND_IN": STAND_IN}
        self.variables |= {"KERNEL": "Linux 6.12.0-amd64", "USER_ID": "1000", "APT_PYTHON": "3.13.5-1"} | variables

    @property
    def changes(self):
        return (self.state / "changes").read_text().splitlines()

    def run(self, script, *arguments, answers=""):
        command = [self.clone / "scripts" / script, *arguments]
        return subprocess.run(command, env=self.variables, input=answers, capture_output=True, text=True)

    def output(self, script, *arguments, **options):
        done = self.run(script, *arguments, **options)
        assert done.returncode == 0, done.stderr
        assert "not found" not in done.stderr
        return done.stdout.splitlines()

    def refusal(self, script, *arguments, **options):
        """The message with which the script gives up, having changed nothing."""
        before = self.changes, set(self.clone.rglob("*"))
        done = self.run(script, *arguments, **options)
        assert done.returncode == 2, done.stderr
        assert (self.changes, set(self.clone.rglob("*"))) == before
        return done.stderr


@pytest.fixture
def machine(tmp_path):
    def make(having="", mac=False, **options):
        if mac:
            return Machine(tmp_path, f"python3 sudo {having}", KERNEL="Darwin 24.1.0", IN_GROUP="1", **options)
        return Machine(tmp_path, f"{LINUX} {having}", **options)

    return make
