"""Parts of a lab stall or die. What was not seen is missing, and never calm."""

import csv
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from recordings import assert_events_add_up, stops_in, wait_for_rows

import stoplab
from stoplab.common import engine
from stoplab.common.bundled import bundled
from stoplab.emulation import containers
from stoplab.emulation.images import lab_image
from stoplab.traces.trace import MISSING

pytestmark = pytest.mark.docker
STOPS = ["revoke", "blacklist", "block"]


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
def test_a_stalled_part_leaves_its_channels_missing(guarded, node, missing):
    lab = guarded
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


def killed_in_collect(running, node, path):
    """The message with which `collect` ends, and the last step that it wrote."""
    with ThreadPoolExecutor() as pool:
        collecting = pool.submit(stoplab.collect, running, "novice", 400, out=path)
        wait_for_rows(path, 8, lambda: not collecting.done())
        container(running, node).kill()
        with pytest.raises(stoplab.StoplabError) as ended:
            collecting.result()
    assert_events_add_up(path, seen_share=0.3)
    return str(ended.value), stoplab.read_trace(path).counts[-1]


def test_a_dead_host_ends_collect_by_name_and_no_stop_is_silently_dropped(cli, tmp_path):
    with stoplab.launch("small", name="hostless") as running:
        message, last = killed_in_collect(running, "build", tmp_path / "trace.csv")
        assert "stopped delivering logins: build is not running" in message
        assert last[2] == MISSING
        with pytest.raises(stoplab.StoplabError, match="Apply failed on build"):
            running.apply("revoke")
        assert "build is not running" in cli.json("status", "--name", "hostless")["labs"][0]["problems"]


def test_a_dead_ids_ends_collect_by_name_and_passes_nothing(cli, ids, inside, tmp_path):
    with stoplab.launch("small", name="blind", ids=ids) as running:
        assert inside(running).arrives("attacker", "10.71.1.1")
        message, last = killed_in_collect(running, "ids", tmp_path / "trace.csv")
        assert "ids is not running" in message
        assert last[0] == last[1] == MISSING
        assert not inside(running).arrives("attacker", "10.71.1.1")
        assert "ids is not running" in cli.json("status", "--name", "blind")["labs"][0]["problems"]


def test_a_dead_sensor_beside_a_live_host_ends_collect_by_name(inside, tmp_path):
    lab = bundled("lab")["small"].read_text()
    own = f"hosts:\n  own: {{segment: dmz, image: '{lab_image()}', command: [sleep, infinity]}}"
    (tmp_path / "lab.yaml").write_text(lab.replace("hosts:", own, 1))
    with stoplab.launch(tmp_path, name="deaf") as running:
        sensor = running.record.agent_node("own")
        message, last = killed_in_collect(running, sensor, tmp_path / "trace.csv")
        assert f"{sensor} is not running" in message and last[2] == MISSING
        assert inside(running).works("own", "true")


def test_an_episode_outlasts_a_crash_of_spark_and_one_of_kafka(crash, tmp_path):
    policy = stoplab.load_policy("upper-bound", stoplab.load_model("three-channels"))
    with stoplab.launch("small", name="crashing", pipeline="kafka") as running, ThreadPoolExecutor() as pool:
        for service in ("spark", "kafka"):
            trace = tmp_path / service / "trace.csv"
            defending = pool.submit(stoplab.evaluate, running, policy, "expert", starts=[12], out=trace.parent)
            wait_for_rows(trace, 4, lambda defending=defending: not defending.done())
            crash(service)
            [episode] = defending.result().episodes
            assert_events_add_up(trace, seen_share=0.5)  # a JVM that starts can stall the sensors
            assert stops_in(trace, 1) == list(running.state().stops) == STOPS
            assert episode.late_steps > 0 and episode.stops[0].row > 12  # credited when it came, not when it was due


def test_a_killed_defender_goes_on_after_its_finished_episodes(cli, lab, tmp_path):
    stoplab.save_model(replace(stoplab.load_model("three-channels"), intrusion_probability=0.2), tmp_path / "m.yaml")
    out = tmp_path / "live"
    arguments = ["evaluate", "--policy", "upper-bound", "--model", tmp_path / "m.yaml", "--episodes", 3, "--out", out]
    arguments = [*map(str, arguments), "--name", lab.name]
    with subprocess.Popen([sys.executable, "-m", "stoplab", *arguments]) as process:
        wait_for_rows(out / "results.csv", 1, lambda: process.poll() is None)
        wait_for_rows(out / "trace.csv", len(stoplab.read_trace(out / "trace.csv")) + 2, lambda: process.poll() is None)
        process.kill()
    before, rows = (out / "results.csv").read_text(), len(stoplab.read_trace(out / "trace.csv"))
    assert "exists" in cli.refusal(*arguments, "--seed", 1)
    done = cli.json(*arguments)
    after = (out / "results.csv").read_text()
    assert done["episodes"] == 3 and after.startswith(before)
    results = list(csv.DictReader(after.splitlines()))
    assert all(stops_in(out / "trace.csv", int(row["episode"])) == STOPS for row in results)
    trace = stoplab.read_trace(out / "trace.csv")
    assert len(list(trace.episodes())) == 4 and trace.episode[rows] != trace.episode[rows - 1]
    assert_events_add_up(out / "trace.csv")
    assert "exists" in cli.refusal(*arguments)
