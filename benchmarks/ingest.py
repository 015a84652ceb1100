"""Speed and memory of `stoplab ingest`, start-up and output included, beside jq on eve.json.

python benchmarks/ingest.py [--megabytes 200] [--cores N] [KIND...]
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

DAYS = 14  # whatever the size, so that the trace is the same
SIGNATURES = [(2000000 + n, f"ET SCAN Suspicious inbound probe of service number {n}", 1 + n % 3) for n in range(500)]
# Less than `ingest` does: it counts nothing.
JQ = 'select(.event_type == "alert") | [.timestamp, .alert.severity] | @tsv'


def address(dice: random.Random) -> str:
    return f"198.18.{int(dice.paretovariate(1)) % 256}.{dice.randrange(256)}"


def signature(dice: random.Random) -> tuple[int, str, int]:
    return SIGNATURES[int(dice.paretovariate(0.7)) % len(SIGNATURES)]


def fast(dice: random.Random) -> str:
    sid, message, priority = signature(dice)
    return (
        f"@  [**] [1:{sid}:4] {message} [**] [Classification: Attempted Information Leak] [Priority: {priority}] "
        f"{{TCP}} {address(dice)}:{dice.randrange(1024, 65536)} -> 192.0.2.7:443"
    )


def auth(dice: random.Random) -> str:
    """A host under a guessing attack: two lines in five are attempts."""
    user, source = f"user{dice.randrange(5000)}", f"{address(dice)} port {dice.randrange(1024, 65536)}"
    messages = {
        f"Failed password for invalid user {user} from {source} ssh2": 25,
        f"Failed password for root from {source} ssh2": 12,
        f"message repeated 2 times: [ Failed password for root from {source} ssh2]": 2,
        f"Accepted publickey for deploy from {source} ssh2: ED25519 SHA256:{dice.getrandbits(172):x}": 1,
        f"Invalid user {user} from {source}": 20,
        f"pam_unix(sshd:auth): authentication failure; logname= uid=0 euid=0 tty=ssh ruser= rhost={address(dice)}": 20,
        f"Received disconnect from {source}:11: Bye Bye [preauth]": 20,
    }
    return f"@ web-1 sshd[{dice.randrange(99999)}]: {dice.choices(list(messages), list(messages.values()))[0]}"


def eve(dice: random.Random) -> str:
    """Half alerts, half flows."""
    sid, message, priority = signature(dice)
    event = {"timestamp": "@", "flow_id": dice.getrandbits(50), "in_iface": "eth0", "event_type": "flow"}
    event |= {"src_ip": address(dice), "src_port": dice.randrange(65536), "dest_ip": "192.0.2.7", "dest_port": 80}
    event |= {"proto": "TCP", "app_proto": "http"}
    if dice.random() < 0.5:
        alert = {"action": "allowed", "gid": 1, "signature_id": sid, "rev": 4, "signature": message}
        alert |= {"category": "Attempted Information Leak", "severity": priority}
        alert |= {"metadata": {"created_at": ["2019_07_26"], "signature_severity": ["Minor"]}}
        http = {"hostname": "www.example.org", "url": f"/{dice.getrandbits(90):x}", "http_method": "GET", "status": 404}
        event |= {"event_type": "alert", "alert": alert, "http": http}
    flow = {"pkts_toserver": 6, "pkts_toclient": 4, "bytes_toserver": dice.randrange(9999), "bytes_toclient": 812}
    event["flow"] = flow | {"start": "2026-03-01T00:00:00.000000+0000", "state": "closed", "reason": "timeout"}
    return json.dumps(event, separators=(",", ":"))


KINDS: dict[str, tuple[Callable[[random.Random], str], str]] = {
    "fast.log": (fast, "%m/%d/%Y-%H:%M:%S.%f"),
    "auth.log": (auth, "%b %e %H:%M:%S"),
    "eve.json": (eve, "%Y-%m-%dT%H:%M:%S.%f+0000"),
}


def write_log(path: Path, size: int) -> None:

    line, stamp = KINDS[path.name]
    dice = random.Random(1)
    pool = [line(dice).partition("@") for _ in range(50_000)]
    count = (
        size * len(pool) // sum(len(before + after) + len(f"{datetime.now():{stamp}}") + 1 for before, _, after in pool)
    )
    together = max(4, count // 250_000)  # lines with one time
    with path.open("w") as file:
        for start in range(0, count, together):
            when = f"{datetime(2026, 3, 1) + timedelta(days=DAYS * start / count):{stamp}}"
            file.writelines(
                f"{before}{when}{after}\n" for before, _, after in dice.choices(pool, k=min(together, count - start))
            )


def measure(*command: str | Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak resident megabytes of the command's largest process."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--cores", type=int, help="Use only so many.")
    parser.add_argument("--folder", type=Path, help="Keep the logs here, and use them again.")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    with tempfile.TemporaryDirectory() as scratch:
        for kind in arguments.kinds:
            log = (arguments.folder or Path(scratch)) / str(arguments.megabytes) / kind
            if not log.exists():
                log.parent.mkdir(parents=True, exist_ok=True)
                write_log(log, arguments.megabytes * 10**6)
            with log.open("rb") as file:
                lines = sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))
            ingest = [sys.executable, "-m", "stoplab", "ingest", log, "--out", f"{scratch}/trace.csv", "--overwrite"]
            seconds, cpu, memory = measure(*ingest)
            print(f"{kind}: {lines:,} lines in {seconds:.2f} s ({cpu:.2f} s of CPU), ", end="")
            print(f"{lines / seconds:,.0f} a second, {memory:.0f} MB")
            if kind == "eve.json" and shutil.which("jq"):
                rival, rival_cpu, _ = measure("jq", "-r", JQ, log)
                print(f"jq: {rival:.2f} s ({rival_cpu:.2f} s of CPU), {rival / seconds:.1f} times as long")


if __name__ == "__main__":
    main()
