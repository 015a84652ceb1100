"""The cache of compiled code, in a copy of the package that the tests edit."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PROBE = """
from stoplab.common.probe import OFFSET
from stoplab.defender.problem.compiled import kernel
from stoplab.defender.problem.probed import scaled

@kernel
def answer(number):
    return scaled(number) + OFFSET
"""
PROBED = """
from stoplab.defender.problem.compiled import inlined

@inlined
def scaled(number):
    return 2 * number
"""
IMPORT = "from stoplab.defender.simulator.probe import answer"
ASK = "print(answer(10), 'cached' if answer.stats.cache_hits else 'compiled')"


@pytest.fixture
def package(tmp_path):
    """The package as a wheel lays it out, with a kernel that inlines a function and a constant from other files."""
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    for name, source in folders.items():
        shutil.copytree(
            ROOT / source, tmp_path.joinpath(*name.split(".")), ignore=shutil.ignore_patterns("__pycache__")
        )
    (tmp_path / "stoplab/defender/simulator/probe.py").write_text(PROBE)
    (tmp_path / "stoplab/defender/problem/probed.py").write_text(PROBED)
    (tmp_path / "stoplab/common/probe.py").write_text("OFFSET = 1")
    return tmp_path / "stoplab"


def run(package, code=ASK, **variables):
    # Python's own cache of bytecode misses an edit that keeps a file's size within one second.
    variables |= {"PATH": os.environ["PATH"], "PYTHONPATH": package.parent, "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", f"{IMPORT}; {code}"]
    done = subprocess.run(command, env=variables, cwd=package.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_an_edit_to_an_inlined_function_or_a_constant_is_compiled(package):
    assert [run(package), run(package)] == ["21 compiled", "21 cached"]
    (package / "defender/problem/probed.py").write_text(PROBED.replace("2 *", "3 *"))
    assert run(package) == "31 compiled"
    (package / "common/probe.py").write_text("OFFSET = 2")
    assert [run(package), run(package)] == ["32 compiled", "32 cached"]


@pytest.mark.parametrize("named_folder", [False, True])
def test_an_edit_leaves_no_old_cache_files(package, tmp_path, named_folder):
    variables = {"NUMBA_CACHE_DIR": tmp_path / "cache"} if named_folder else {}
    run(package, **variables)
    before = set(tmp_path.rglob("*.nb[ic]"))
    (package / "defender/problem/probed.py").write_text("\n" + PROBED)
    run(package, **variables)
    after = set(tmp_path.rglob("*.nb[ic]"))
    assert len(after) == len(before) > 0
    assert not after & before


def test_a_process_from_before_an_edit_does_not_cache_old_code_for_later_ones(package):
    edit = f"open({str(package / 'common/probe.py')!r}, 'w').write('OFFSET = 2')"
    assert run(package, f"{edit}; {ASK}") == "21 compiled"
    assert run(package) == "22 compiled"


def test_kernels_run_as_python_when_numba_is_turned_off(package):
    assert run(package, "print(answer(10), type(answer).__name__)", NUMBA_DISABLE_JIT="1") == "21 function"
