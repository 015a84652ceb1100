"""``stoplab solve``"""

import time
from typing import TYPE_CHECKING

from stoplab.cli import output
from stoplab.cli.options import Json, ModelName, Overwrite, PolicyOut, Seed
from stoplab.files import refuse_overwrite

if TYPE_CHECKING:
    from stoplab.defender.solver import Solution


def command(
    model: ModelName, out: PolicyOut = None, overwrite: Overwrite = False, seed: Seed = 0, as_json: Json = False
) -> None:
    """Compute a model's optimal policy."""
    from stoplab.defender.model import upper_bound
    from stoplab.defender.model_file import load_model
    from stoplab.defender.policy_file import save_policy
    from stoplab.defender.solver import solve

    if out:
        refuse_overwrite(out, overwrite)
    problem = load_model(model)
    began = time.perf_counter()
    solution = solve(problem, seed=seed)
    seconds = time.perf_counter() - began
    if out:
        save_policy(solution.policy, out)
    facts = ("value", "margin", "thresholds", "exact", "stopping_sets", "nested", "connected", "tp2")
    values = {fact: getattr(solution, fact) for fact in facts}
    values |= {"upper_bound": upper_bound(problem), "seconds": seconds, "policy": out}
    text = _describe(solution, upper_bound(problem))
    output.result(as_json, values, text + (f"\nWrote {out}." if out else ""))


def _describe(solution: "Solution", bound: float) -> str:
    value = f"Optimal value {solution.value:.3f}"
    if not solution.exact:
        value = f"Value {solution.value:.3f} ± {solution.margin:.3f}, with thresholds tuned by simulation"
    sets = [
        (left, " or ".join(f"{low:.6g} to {high:.6g}" for low, high in intervals))
        for left, intervals in enumerate(solution.stopping_sets, 1)
    ]
    checks = {"Nested": solution.nested, "Connected": solution.connected, "TP2 observations": solution.tp2}
    return "\n".join(
        [
            f"{value}. A defender who sees the state earns {bound:.3f}.",
            output.table(["stops left", "stop at a belief of"], sets),
            " ".join(f"{name}: {'yes' if holds else 'no'}." for name, holds in checks.items()),
        ]
    )
