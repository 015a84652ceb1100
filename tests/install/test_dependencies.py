"""What the source imports is what an install brings."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent.parent
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DEPENDENCIES = PYPROJECT["project"]["dependencies"]
PLATFORMS = [("linux", "x86_64"), ("win32", "AMD64"), ("darwin", "arm64"), ("darwin", "x86_64")]


def listed(path):
    return [line for line in (ROOT / path).read_text().splitlines() if line and not line.startswith("#")]


def names(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


def available_to(path):
    if path.is_relative_to("emulation/guest"):
        return names(listed("emulation/image/requirements.txt"))
    if path == Path("stream/kafka/job.py"):  # Spark runs it
        return {"pyspark"}
    if path == Path("defender/learner/ppo.py"):
        return names(DEPENDENCIES + PYPROJECT["project"]["optional-dependencies"]["ppo"])
    return names(DEPENDENCIES)


def imported_by(path):
    nodes = list(ast.walk(ast.parse((ROOT / path).read_bytes())))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"stoplab"}


def test_every_import_is_declared():
    folders = PYPROJECT["tool"]["setuptools"]["package-dir"].values()
    paths = [path.relative_to(ROOT) for folder in folders for path in (ROOT / folder).rglob("*.py")]
    imports = [(path, module) for path in paths for module in imported_by(path)]
    assert (Path("defender/problem/compiled.py"), "numba") in imports
    providers = packages_distributions()
    assert not [each for each in imports if not names(providers.get(each[1], [each[1]])) & available_to(each[0])]


@pytest.mark.parametrize(("system", "machine"), PLATFORMS)
def test_each_dependency_has_a_lower_bound_and_one_pin_within_its_bounds(system, machine):
    def applying(lines):
        platform = {"sys_platform": system, "platform_machine": machine}
        return [each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate(platform)]

    pins, wanted = applying(listed("constraints.txt")), applying(DEPENDENCIES)
    for dependency in wanted:
        ((pin,),) = [each.specifier for each in pins if each.name == dependency.name]
        assert pin.version in dependency.specifier, dependency
    assert {each.name for each in wanted if ">=" in str(each.specifier)} == {each.name for each in wanted}
