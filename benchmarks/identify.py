"""The time to identify a million steps, and to replay them: python benchmarks/identify.py"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from stoplab import Trace, identify, replay, threshold_policy, write_trace
from stoplab.cli.output import table

STEPS = 1_000_000
SCRIPT = np.array([[3, 12, 0], [1, 2, 8], [1, 2, 8], [0, 0, 1], [0, 0, 0], [2, 0, 0], [0, 0, 1]])


def synthetic(steps, quiet, intrusion, **provenance):
    """Episodes of so many quiet and intrusion steps, with bursts of load and an attacker who follows a script."""
    random = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(steps), quiet + intrusion)
    busy = np.cumsum(random.random(steps) < 0.04) % 2
    counts = random.poisson(np.outer(1 + 4 * busy, [0.2, 1.0, 2.0]))
    counts += random.binomial(SCRIPT[(step - quiet) % len(SCRIPT)], 0.9) * (step >= quiet)[:, None]
    return Trace(episode, step, (step >= quiet) * 1, ("severe", "warning", "logins"), counts, provenance=provenance)


def timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), f"{time.perf_counter() - began:.2f}"


def main():
    cases = {
        "lab, 250 steps": synthetic(250, 30, 30, lab="small"),
        "lab, a million steps": synthetic(STEPS, 30, 30, lab="small"),
        "logs, a million steps": synthetic(STEPS, 99_900, 100, step_seconds=30),
    }
    identify(cases["lab, 250 steps"])  # loads the compiled code
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "trace.csv"), Path(folder, "model.yaml")
        for name, trace in cases.items():
            write_trace(trace, path)
            model, api = timed(identify, trace)
            command = [sys.executable, "-m", "stoplab", "identify", path, "--out", out, "--overwrite"]
            _, cli = timed(subprocess.run, command, check=True, capture_output=True)
            _, plain = timed(identify, trace, kind="plain")
            _, replayed = timed(replay, trace, threshold_policy(model, [0.99]))
            rows.append([name, sum(model.observations.regimes.sizes), api, cli, plain, replayed])
    print(table(["seconds", "regimes", "identify()", "stoplab identify", "kind plain", "replay()"], rows))


if __name__ == "__main__":
    main()
