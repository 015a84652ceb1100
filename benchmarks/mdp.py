"""Time the MDP methods beside pymdptoolbox, each from the same arrays to an answer, checks of the input included."""

import contextlib
import io
import time
from collections.abc import Callable
from functools import partial

import mdptoolbox.example
import mdptoolbox.mdp as toolbox
import numpy as np
from threadpoolctl import threadpool_limits

from stoplab import finite_mdp, load_mdp, solve_mdp
from stoplab.cli.output import table

DISCOUNT, HORIZON, STEPS, TOLERANCE = 0.9, 100, 90_000, 1e-4


def dense(states: int, actions: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(states)
    weights = random.random((actions, states, states)) ** 8
    return weights / weights.sum(axis=2, keepdims=True), random.random((actions, states))


def forest(states: int) -> tuple[np.ndarray, np.ndarray]:
    transitions, rewards = mdptoolbox.example.forest(states)
    return transitions, -rewards.T


def ours(transitions: np.ndarray, costs: np.ndarray, method: str) -> np.ndarray:
    mdp = finite_mdp(transitions, costs, DISCOUNT, HORIZON if method == "induction" else None)
    return solve_mdp(mdp, None if method == "induction" else method, tolerance=TOLERANCE, steps=STEPS).costs


def theirs(transitions: np.ndarray, costs: np.ndarray, method: str) -> np.ndarray:
    solvers = {
        "induction": partial(toolbox.FiniteHorizon, N=HORIZON),
        "pi": toolbox.PolicyIteration,
        "vi": partial(toolbox.ValueIterationGS, epsilon=TOLERANCE),
        "q": partial(toolbox.QLearning, n_iter=STEPS),
    }
    with contextlib.redirect_stdout(io.StringIO()):
        solver = solvers[method](transitions, -costs.T, DISCOUNT)
        solver.run()
    return -(solver.V[:, 0] if method == "induction" else np.array(solver.V))


def fastest(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    """The least CPU time of the runs that fit in a fifth of a second, and the answer."""
    times: list[float] = []
    while sum(times) < 0.2:
        began = time.process_time()
        answer = work()
        times.append(time.process_time() - began)
    return min(times), answer


def main() -> None:
    np.random.seed(0)  # pymdptoolbox draws from the global generator
    expel = load_mdp()
    cases = {
        "expel, 3 x 2": (expel.transitions, expel.costs),
        "dense, 100 x 4": dense(100, 4),
        "dense, 1000 x 4": dense(1000, 4),
        "forest, 1000 x 2": forest(1000),
    }
    rows = []
    for method in ("induction", "pi", "vi", "q"):
        for name, arrays in list(cases.items())[: 2 if method == "q" else None]:  # the peer takes long over the rest
            ours(*arrays, method)  # loads the compiled code
            exact = theirs(*arrays, "induction" if method == "induction" else "pi")
            (own, answer), (peer, reply) = (fastest(partial(solve, *arrays, method)) for solve in (ours, theirs))
            errors = [f"{np.abs(costs - exact).max():.1e}" for costs in (answer, reply)]
            rows.append([method, name, f"{own * 1e3:.3f}", f"{peer * 1e3:.3f}", f"{peer / own:.1f}", *errors])
    print(table(["method", "states x actions", "ms", "peer ms", "ratio", "error", "peer error"], rows))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
