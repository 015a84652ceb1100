"""A service that may write neither to its install nor to its home."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
# Without this capability, root too is bound by the modes of files.
BOUND = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
POLICY = ["--policy", "any-alert", "--model", "three-channels"]


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    """A read-only folder with a copy of the package, as a wheel lays it out."""
    folder = tmp_path_factory.mktemp("sealed")
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    for package, source in folders.items():
        shutil.copytree(
            ROOT / source, folder.joinpath(*package.split(".")), ignore=shutil.ignore_patterns("__pycache__")
        )
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)


@pytest.fixture
def service(sealed, tmp_path):
    """Runs Python with `sealed` as its install and its home."""
    (tmp_path / "tmp").mkdir()

    def run(*arguments, status=0, **variables):
        variables |= {"PATH": os.environ["PATH"], "PYTHONPATH": sealed, "HOME": sealed, "TMPDIR": tmp_path / "tmp"}
        command = [*BOUND, sys.executable, *arguments]
        done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert not list((tmp_path / "tmp").iterdir()), "Nothing may stay in a folder that others share"
        return done

    return run


def test_the_service_runs_the_copy_and_cannot_write_there(service, sealed):
    code = "import stoplab.defender as package; open(package.__path__[0] + '/new', 'w')"
    assert f"Permission denied: '{sealed}/stoplab/defender/new'" in service("-c", code, status=1).stderr


def test_every_module_with_a_kernel_can_be_imported(service, sealed):
    paths = [path for path in sealed.glob("stoplab/defender/**/*.py") if path.stem != "__init__"]
    modules = [".".join(path.relative_to(sealed).with_suffix("").parts) for path in paths]
    assert "stoplab.defender.mdp.iteration" in modules
    service("-c", f"import {', '.join(modules)}")


def test_simulate_gives_what_it_gives_with_a_cache(service, cli):
    arguments = ["simulate", "three-stops", "--policy", "any-alert", "--episodes", "1000"]
    there, here = json.loads(service("-m", "stoplab", *arguments, "--json").stdout), cli.json(*arguments)
    assert there["reward"] == here["reward"]


def test_ingest_replay_and_watch(service, alerts, tmp_path):
    (tmp_path / "fast.log").write_bytes(alerts.encode())
    service("-m", "stoplab", "ingest", "fast.log", "--step", "1m", "--out", "trace.csv")
    assert json.loads(service("-m", "stoplab", "replay", "trace.csv", *POLICY, "--json").stdout)["false_stops"] > 0
    watch = ["-m", "stoplab", "watch", "fast.log", *POLICY, "--from-start", "--once"]
    assert "Choose another place with --state" in service(*watch, status=2).stderr
    assert json.loads(service(*watch, "--state", "state").stdout.splitlines()[0])["stop"]


def test_a_figure_is_drawn(service, tmp_path):
    service("-m", "stoplab", "learn", "three-stops", "--iterations", "2", "--plot", "curve.svg")
    assert "<svg" in (tmp_path / "curve.svg").read_text()


def test_a_folder_that_the_user_names_holds_the_cache(service, tmp_path):
    service("-m", "stoplab", "mdp", "expel", "--method", "vi", NUMBA_CACHE_DIR=tmp_path / "cache")
    assert list((tmp_path / "cache").rglob("*.nbc"))
