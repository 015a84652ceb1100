"""A long `stoplab collect`, with the memory and the files of every part sampled as it goes.

python benchmarks/soak.py [--lab paper] [--pipeline kafka|embedded] [--minutes 60] [--out TRACE]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stoplab
from stoplab.cli.output import say, table
from stoplab.common import engine
from stoplab.emulation import containers
from stoplab.stream.kafka import cluster

NAME = f"soak{os.getpid()}"
SAMPLES = 6


def held(container):
    """MB of anonymous memory, of files written, and of the engine's log."""
    api, script = engine.client().api, "cd /sys/fs/cgroup; cat memory/memory.stat memory.stat"
    # The engine's own statistics fail for a container that shares another's network.
    stat = engine.client().containers.get(container).exec_run(["sh", "-c", script]).output
    [listed] = api.containers(size=True, filters={"id": container})
    memory = int(re.search(rb"^(?:total_rss|anon) (\d+)", stat, re.MULTILINE)[1])
    return memory / 1e6, listed.get("SizeRw", 0) / 1e6, len(api.logs(container)) / 1e6


def sample(groups, collector):
    found = {}
    for name, ids in groups.items():
        sums = map(sum, zip(*map(held, ids), strict=True))
        found |= {f"{name}: {kind}": value for kind, value in zip(("memory", "files", "logs"), sums, strict=True)}
    status = Path(f"/proc/{collector.pid}/status").read_text()
    return found | {"collect: memory": int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1e3}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lab", default="paper")
    parser.add_argument("--pipeline", default="kafka")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--out")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        stoplab.launch(arguments.lab, name=NAME, pipeline=arguments.pipeline) as running,
    ):
        groups = {"lab": [each.id for each in containers.find(NAME)]}
        if running.record.on_cluster:
            groups |= {name: [each.id] for name, each in cluster.containers().items()}
        # The resets take time too, so the last sample finds it still at work.
        steps = round(arguments.minutes * 60 / running.clock.step_seconds)
        out = arguments.out or f"{folder}/trace.csv"
        command = ["collect", "--name", NAME, "--attacker", "expert", "--steps", str(steps), "--out", out]
        with subprocess.Popen([sys.executable, "-m", "stoplab", *command], stderr=subprocess.DEVNULL) as collector:
            began, samples = time.monotonic(), {}
            for number in range(SAMPLES + 1):
                minute = arguments.minutes * number / SAMPLES
                time.sleep(max(began + 60 * minute - time.monotonic(), 0))
                samples[f"{minute:g} min"] = sample(groups, collector)
                say(f"{minute:g} min: {samples[f'{minute:g} min']}")
    keys = next(iter(samples.values()))
    print(table(["MB", *samples], [[key, *(f"{each[key]:.1f}" for each in samples.values())] for key in keys]))


if __name__ == "__main__":
    main()
