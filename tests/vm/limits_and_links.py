"""Run in the guest of scripts/vm.sh: do a real lab's limits hold under cgroup v2, and does NetEm shape its links?"""

import sys
from pathlib import Path

import stoplab
from stoplab.common.units import duration
from stoplab.emulation import containers

NAME = "shaped"
LIMITED = "lossy"
SPIN = """
import time
began, used = time.monotonic(), time.process_time()
while time.monotonic() < began + 10: pass
print((time.process_time() - used) / (time.monotonic() - began))
"""


def run(host, *command):
    return containers.execute(NAME, host, command)


def cgroup_counter(file, key):
    """A counter of the limited host. Only cgroup v2 has these files at this place."""
    lines = run(LIMITED, "cat", f"/sys/fs/cgroup/{file}").stdout.splitlines()
    return int(dict(map(str.split, lines))[key])


def round_trips(host, *options):
    """The milliseconds of the pings that came back."""
    run("base", "fping", "-r9", "-t2000", host)  # so that ARP is out of the way
    times = run("base", "fping", "-q", "-t2000", *options, host).stderr.split(" : ")[-1].split()
    return [float(time) for time in times if time != "-"]


def cpu():
    before = cgroup_counter("cpu.stat", "nr_throttled")
    share = float(run(LIMITED, "python3", "-c", SPIN).stdout)
    throttled = cgroup_counter("cpu.stat", "nr_throttled") - before
    return share < 0.55 and throttled > 0, f"{share:.2f} of a core under a limit of 0.5, throttled {throttled} times"


def memory():
    small, large = (run(LIMITED, "python3", "-c", f"b'x' * ({mb} << 20)").returncode for mb in (30, 300))
    kills = cgroup_counter("memory.events", "oom_kill")
    found = f"under a limit of 128 MB, 30 MB exits with {small} and 300 MB with {large}; the cgroup's kills: {kills}"
    return (small, large, kills) == (0, 137, 1), found


def netem():
    shaped = [host for host in ("far", "slow", "lossy") if "netem" in run(host, "tc", "qdisc").stdout]
    return len(shaped) == 3, f"on {len(shaped)} of 3 links"


def delay():
    least = min(round_trips("far", "-C20", "-p500"))
    return 400 <= least < 480, f"the shortest round trip is {least:.0f} ms, with 200 ms each way"


def rate():
    least = min(round_trips("slow", "-C20", "-p600", "-b1222"))
    kbit = 2 * 1250 * 8 / least
    return 40 < kbit <= 50, f"{kbit:.1f} kbit/s of 50"


def loss():
    lost = 1 - len(round_trips("lossy", "-C1500", "-p20")) / 1500
    return abs(lost - 0.19) < 0.045, f"{lost:.1%} of round trips, where 10% each way makes 19%"


def main(step):
    failed = False
    with stoplab.launch(Path(__file__).with_name("lab.yaml"), name=NAME, step_seconds=duration(step), say=print):
        for check in (netem, delay, rate, loss, cpu, memory):
            ok, found = check()
            print(f"{'ok' if ok else 'FAILED':7}{check.__name__:9}{found}")
            failed |= not ok
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
