"""A lab's start, stops, pace and footprint.

python benchmarks/lab.py [--lab small|paper] [--pipeline embedded|kafka ...] [--ids snort] [--stops N] [--minutes M]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import stoplab
from stoplab.cli.output import table
from stoplab.common import engine
from stoplab.emulation import containers
from stoplab.emulation.images import lab_image
from stoplab.experiments.live import LiveEpisode
from stoplab.stream.kafka import cluster

NAME = f"benchmark{os.getpid()}"


def timed(*arguments):
    """The seconds that a whole command takes."""
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "stoplab", *arguments, "--name", NAME], check=True, capture_output=True)
    return time.perf_counter() - began


def usage(ids):
    """The CPU seconds so far and the memory in GB, without the page cache that the kernel can drop."""
    script = "cd /sys/fs/cgroup; cat cpuacct/cpuacct.usage memory/memory.usage_in_bytes memory/memory.stat"
    script += " 2>/dev/null || { sed -n 's/^usage_usec \\(.*\\)/\\1000/p' cpu.stat; cat memory.current memory.stat; }"
    seconds = memory = 0
    for each in ids:
        nanoseconds, used, *words = engine.client().containers.get(each).exec_run(["sh", "-c", script]).output.split()
        seconds += int(nanoseconds) / 1e9
        memory += (int(used) - int(words[words.index(b"inactive_file") + 1])) / 1e9
    return seconds, memory


def stop_times(running, stops):
    """From a step's end to each kind of stop in force, under attack, through the defender's filter."""
    defender = stoplab.Defender(stoplab.solve(stoplab.load_model("three-channels")).policy)
    defender.filter.update([0, 0, 0], 0)
    actions, times, resets = ["revoke", "blacklist", "block"], [], []
    with running.steps() as steps:
        while len(times) < stops:
            began = time.perf_counter()
            with LiveEpisode(running, steps, stoplab.load_attacker("expert"), actions, 0, 0) as episode:
                resets.append(time.perf_counter() - began)
                for row in range(8):
                    defender.reset()
                    defender.observe(episode.observe().counts)
                    if row >= 5:
                        times.append(episode.stop())
    firewall = [stop.milliseconds for stop in times if stop.action != "revoke"]
    revoke = [stop.milliseconds for stop in times if stop.action == "revoke"]
    found = {"reset, s (median, max)": f"{statistics.median(resets):.2f}, {max(resets):.2f}"}
    for kind, values in (("firewall stop", firewall), ("revocation on all hosts", revoke)):
        found[f"{kind}, ms (median, p95, max)"] = ", ".join(f"{at:.0f}" for at in np.percentile(values, [50, 95, 100]))
    return found


def pace(running, minutes):
    groups = {"lab": [each.id for each in containers.find(NAME)]}
    if running.record.on_cluster:
        groups["Kafka and Spark"] = [each.id for each in cluster.containers().values()]
    before, began = {name: usage(ids) for name, ids in groups.items()}, time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        steps = round(minutes * 60 / running.clock.step_seconds)
        trace = stoplab.collect(running, "expert", steps, out=Path(folder) / "trace.csv")
    seconds = time.perf_counter() - began
    found = {"collect, steps a second with resets": f"{len(trace) / seconds:.2f}"}
    found["late steps"] = f"{trace.late.sum()} of {len(trace)}"
    if running.record.on_cluster:
        disk = cluster.containers()["kafka"].exec_run(["du", "-sm", "topics"]).output.split()[0]
        found["the broker's disk at the end, MB"] = disk.decode()
    for name, ids in groups.items():
        cpu, memory = usage(ids)
        found[f"{name}: cores, GB before and after"] = (
            f"{(cpu - before[name][0]) / seconds:.2f}, {before[name][1]:.2f}, {memory:.2f}"
        )
    return found


def links():
    """The external link's rate and loss, and a host's limits, from inside."""

    def inside(node, script):
        return containers.execute(NAME, node, ["sh", "-c", script])

    sink = "import socket; c = socket.create_server(('', 5999)).accept()[0]\nwhile c.recv(1 << 20): pass"
    inside("web", f'python3 -c "{sink}" >/dev/null 2>&1 & sleep 0.5')
    send = "s = socket.create_connection(('web', 5999)); t = time.time(); s.sendall(bytes(50_000_000)); s.shutdown(1)"
    rate = inside("attacker", f'python3 -c "import socket, time; {send}; s.recv(1); print(400 / (time.time() - t))"')
    pings = inside("attacker", "fping -q -C10000 -p1 -i1 web 2>&1").stdout.split(" : ")[-1].split()
    spin = "timeout 3 sh -c 'while :; do :; done'"
    ticks = inside("web", f"{spin} & {spin} & wait; cut -d' ' -f16,17 /proc/$$/stat").stdout.split()
    fits = [size for size in (128, 192, 256) if not inside("web", f"python3 -c \"b'x' * ({size} << 20)\"").returncode]
    return {
        "external link: TCP Mbit/s, pings lost": f"{float(rate.stdout):.0f}, {pings.count('-') / len(pings):.2%}",
        "a host: cores for two busy loops, MiB that fit of 128, 192, 256": f"{sum(map(int, ticks)) / 300:.2f}, {fits}",
    }


def measure(arguments, pipeline):
    ups, downs, found = [], [], {}
    for run in range(arguments.starts):
        ups.append(timed("up", arguments.lab, "--pipeline", pipeline, "--ids", arguments.ids))
        try:
            if run == arguments.starts - 1:
                with stoplab.attach(NAME) as running:
                    found = stop_times(running, arguments.stops) if arguments.stops else {}
                    found |= pace(running, arguments.minutes) if arguments.minutes else {}
                    found |= links() if arguments.links else {}
        finally:
            downs.append(timed("down"))
    commands = {"up": ups, "down": downs}
    return {f"{verb}, s": " ".join(f"{each:.1f}" for each in times) for verb, times in commands.items()} | found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lab", default="small")
    parser.add_argument("--pipeline", nargs="+", default=["embedded", "kafka"])
    parser.add_argument("--ids", default="suricata")
    parser.add_argument("--starts", type=int, default=3)
    parser.add_argument("--stops", type=int, default=90)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--links", action="store_true")
    arguments = parser.parse_args()
    print(f"The lab's image has {engine.client().api.inspect_image(lab_image())['Size'] / 1e9:.2f} GB.")
    results = [measure(arguments, pipeline) for pipeline in arguments.pipeline]
    keys = dict.fromkeys(key for each in results for key in each)
    print(
        table([arguments.lab, *arguments.pipeline], [[key, *(each.get(key, "") for each in results)] for key in keys])
    )


if __name__ == "__main__":
    main()
