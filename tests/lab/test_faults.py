"""Parts of a lab stall or die. What was not seen is missing, and never calm."""

import subprocess
import sys
import time

import pytest

import stoplab
from stoplab import engine
from stoplab.emulation import containers


def container(running, node):
    return engine.client().containers.get(containers.find_node(running.name, node).id)


def frozen_steps(running, node, steps):
    """Freeze a container, and return the steps that it slept through."""
    container(running, node).pause()
    frozen = running.clock.now() + 1
    time.sleep((steps + 3) * running.clock.step_seconds)
    container(running, node).unpause()
    return range(frozen, frozen + steps)


@pytest.mark.parametrize(
    ("node", "missing"), [("web", [False, False, True]), ("ids", [True, True, False]), ("clients", [True, True, True])]
)
def test_a_stalled_part_leaves_its_channels_missing(lab, node, missing):
    with lab.steps() as reader:
        stalled = [reader.get(index) for index in frozen_steps(lab, node, 2)]
        after = [reader.get(lab.clock.now() + ahead) for ahead in (2, 1, 1)]
    assert all(step.late and [count is None for count in step.counts] == missing for step in stalled)
    assert any(None not in step.counts for step in after)


def test_a_full_disk_ends_collect_with_whole_rows_and_it_can_go_on(cli, lab, tmp_path):
    """A limit on the size of files fails a write midway, as a full disk does."""
    arguments = ["collect", "--name", lab.name, "--steps", "30", "--out", str(tmp_path / "trace.csv")]
    done = subprocess.run(["prlimit", "--fsize=4000", sys.executable, "-m", "stoplab", *arguments], capture_output=True)
    assert done.returncode == 2 and b"finished steps are safe" in done.stderr
    assert 0 < len(stoplab.read_trace(tmp_path / "trace.csv")) < 30
    assert cli.json(*arguments)["steps"] == 30


def test_dead_parts_are_named_and_a_dead_ids_passes_nothing(cli, inside):
    with stoplab.launch("small", name="faulty") as running:
        shell = inside(running)
        container(running, "build").kill()
        with pytest.raises(stoplab.StoplabError, match="Apply failed on build"):
            running.apply("revoke")
        assert shell.arrives("attacker", "10.71.1.1")
        container(running, "ids").kill()
        assert not shell.arrives("attacker", "10.71.1.1")
        problems = cli.json("status", "--name", "faulty")["labs"][0]["problems"]
        assert {"build is not running", "ids is not running"} <= set(problems)
