"""The simulator and T-SPSA beside CSLE's, on the same models, in CPU time on one core.

    python -m venv csle
    csle/bin/pip install gym-csle-stopping-game==0.9.4
    csle/bin/pip install --no-deps gym-csle-stopping-game==0.10.1 csle-agents==0.10.1 csle-tolerance==0.10.1
    python benchmarks/versus_csle.py csle/bin/python

CSLE runs with no network, under `unshare`.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from engine import alerts_model

import stoplab
from stoplab.defender.problem.grid import sigmoid
from stoplab.defender.problem.observations import Floats
from stoplab.defender.solver.dynamic_programming import Solution
from stoplab.defender.solver.grading import grade

GAPS = (5, 1, 0.05)


def run_csle(python: Path, models: list[stoplab.Model], **settings: int) -> dict[str, Any]:
    problems = [
        {
            "p": model.intrusion_probability,
            "rewards": model.reward_table.tolist(),
            "observations": model.observations.channels[0].after(0).tolist(),
            **settings,
        }
        for model in models
    ]
    offline = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    command = [*offline, str(python.absolute()), str(Path(__file__).resolve().with_name("csle_side.py"))]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command, input=json.dumps(problems), stdout=subprocess.PIPE, text=True, cwd=folder, check=True
        )
    return json.loads(done.stdout.splitlines()[-1])


def report(name: str, solution: Solution, history: Floats, seconds: float) -> None:
    """The time from which on the gap stays small, from 31 points of the run, taking iterations as equally long."""
    shares = np.linspace(0, 1, 31)
    points = history[np.round(shares * (len(history) - 1)).astype(int)]
    gaps = np.array([grade(stoplab.threshold_policy(solution.policy.model, each), solution).gap for each in points])
    worst_after = np.maximum.accumulate(gaps[::-1])[::-1]
    times = [
        f"{gap}: {seconds * shares[worst_after < gap][0]:.2f} s" if gaps[-1] < gap else f"{gap}: never" for gap in GAPS
    ]
    print(f"{name}: gap {gaps[-1]:.4f} after {seconds:.2f} s. Time to a gap of {', '.join(times)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=Path, help="the interpreter that has CSLE")
    parser.add_argument("--iterations", type=int, default=100, help="of CSLE's T-SPSA")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    models = [alerts_model(11), alerts_model(1001)]
    csle = run_csle(options.python, models, iterations=options.iterations, seeds=options.seeds)
    for model, theirs in zip(models, csle["rates"], strict=True):
        policy = stoplab.threshold_policy(model, [0.8] * model.stops)
        stoplab.simulate(model, policy, 1)
        began = time.process_time()
        ours = stoplab.simulate(model, policy, 10**6, threads=1).steps / (time.process_time() - began)
        print(f"{len(model.observations.channels[0].edges)} counts: {ours:,.0f} steps/s, and CSLE {theirs:,.0f}")
    solution = stoplab.solve(models[0])
    stoplab.learn(models[0], effort=0.01)
    for seed, run in enumerate(csle["runs"]):
        began = time.process_time()
        history = stoplab.learn(models[0], seed).history
        report(f"Stoplab, seed {seed}", solution, history, time.process_time() - began)
        report(f"CSLE, seed {seed}", solution, sigmoid(run["thetas"]), run["seconds"])


if __name__ == "__main__":
    main()
