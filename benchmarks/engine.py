"""Speed of the solver, simulator, learner and environments, and how close T-SPSA ends.

python benchmarks/engine.py [solve] [simulate] [learn] [gym] [start] [--seeds 20] [--model FILE]...
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import comb, exp, lgamma, log

import gymnasium
import numpy as np

import stoplab
from stoplab import Model, Observations
from stoplab.defender.simulator.simulation import default_episodes
from stoplab.defender.solver.grading import grade

ENVIRONMENT = "stoplab.gym:Stopping-v0"


def beta_binomial(most: int, a: float, b: float) -> list[float]:
    def log_beta(x: float, y: float) -> float:
        return lgamma(x) + lgamma(y) - lgamma(x + y)

    return [exp(log(comb(most, k)) + log_beta(k + a, most - k + b) - log_beta(a, b)) for k in range(most + 1)]


def alerts_model(*sizes: int, stops: int = 3, discount: float = 1.0) -> Model:
    """A channel of each size, with the beta-binomial counts of CSLE's stopping game."""
    pairs = {f"c{size}": (beta_binomial(size - 1, 0.7, 3), beta_binomial(size - 1, 1, 0.7)) for size in sizes}
    return Model(Observations.plain(pairs), stops=stops, discount=discount)


def timed(work: Callable[[], object], repeats: int = 5) -> float:
    """The median of the seconds, after one call that loads the compiled code."""
    work()
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))


def solving(model: Model) -> str:
    return f"{1000 * timed(partial(stoplab.solve, model), 3):.0f} ms"


def simulation_rate(model: Model, threads: int | None) -> float:
    policy = stoplab.solve(model, effort=0.1).policy
    run = partial(stoplab.simulate, model, policy, default_episodes(model, [policy]) // 4, threads=threads)
    return run().steps / timed(run, 3)


def simulating(model: Model) -> str:
    one, every = (simulation_rate(model, threads) / 1e6 for threads in (1, None))
    return f"{one:.0f} million steps/s on one core, {every:.0f} million on {os.cpu_count()}"


def learning(model: Model, seeds: int) -> str:
    stoplab.learn(model, effort=0.01)
    results = []
    for p in (0.005, model.intrusion_probability):
        solution = stoplab.solve(replace(model, intrusion_probability=p))
        gaps, seconds = [], []
        for seed in range(seeds):
            began = time.process_time()
            policy = stoplab.learn(solution.policy.model, seed).policy
            seconds.append(time.process_time() - began)
            gaps.append(grade(policy, solution).gap)
        results.append(f"p={p}: worst of {seeds} seeds, gap {max(gaps):.4f} and {max(seconds):.2f} s")
    return "; ".join(results)


def stepping(model: Model) -> str:
    single, vector = gymnasium.make(ENVIRONMENT, model=model), gymnasium.make_vec(ENVIRONMENT, 1024, model=model)

    def step_single() -> None:
        seen, _ = single.reset(seed=0)
        for _ in range(20_000):
            seen, _, terminated, truncated, _ = single.step(int(seen[0] > 0.8))
            if terminated or truncated:
                seen, _ = single.reset()

    def step_vector() -> None:
        seen, _ = vector.reset(seed=0)
        for _ in range(1_000):
            seen = vector.step(seen[:, 0] > 0.8)[0]

    return (
        f"{20 / timed(step_single):.0f} thousand steps/s, {1.024 / timed(step_vector):.1f} million in a vector of 1,024"
    )


def starting() -> None:
    """Whole commands, with the compiled code at hand and without."""
    for arguments in ("--help", "solve three-stops", "simulate three-stops --episodes 1000", "learn three-stops"):
        run = partial(subprocess.run, [sys.executable, "-m", "stoplab", *arguments.split()], capture_output=True)
        with tempfile.TemporaryDirectory() as cache:
            whole = partial(run, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            began = time.perf_counter()
            whole()
            first = time.perf_counter() - began
            print(f"stoplab {arguments}: {timed(whole, 3):.2f} s, and {first:.2f} s the first time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", default=["solve", "simulate", "learn", "gym", "start"])
    parser.add_argument("--model", action="append", help="measure this model instead of the built-in set")
    parser.add_argument("--seeds", type=int, default=2, help="of T-SPSA")
    options = parser.parse_args()
    topics = {
        "solve": solving,
        "simulate": simulating,
        "learn": partial(learning, seeds=options.seeds),
        "gym": stepping,
    }
    models = {name: stoplab.load_model(name) for name in options.model or ()} or {
        "11 counts, 1 stop": alerts_model(11, stops=1),
        "11 counts, 3 stops": alerts_model(11),
        "11 counts, 7 stops, discount 0.99": alerts_model(11, stops=7, discount=0.99),
        "1,001 counts, 3 stops": alerts_model(1001),
        "600 x 300 x 100 counts, 3 stops": alerts_model(600, 300, 100),
        "bursty": stoplab.load_model("bursty"),
    }
    for topic in options.topics:
        if topic == "start":
            starting()
            continue
        for name, model in models.items():
            print(f"{topic}, {name}: {topics[topic](model)}", flush=True)


if __name__ == "__main__":
    main()
