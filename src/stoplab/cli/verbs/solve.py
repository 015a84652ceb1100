"""``stoplab solve``"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stoplab.cli import output
from stoplab.cli.options import HtmlReport, Json, ModelName, Overwrite, PolicyOut, Seed
from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs

if TYPE_CHECKING:
    from stoplab.defender.problem.model import Model
    from stoplab.defender.solver.dynamic_programming import Solution


def command(
    model: ModelName,
    false_stops: Annotated[
        str | None, typer.Option(metavar="1/week", help="Keep to this budget, calibrated on held-out quiet days.")
    ] = None,
    out: PolicyOut = None,
    report: HtmlReport = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Compute a model's optimal policy."""
    from stoplab.defender.problem.model import upper_bound
    from stoplab.defender.problem.model_file import load_model
    from stoplab.defender.problem.policy_file import save_policy
    from stoplab.defender.solver.dynamic_programming import solve

    if report and false_stops is None:
        raise StoplabError("--report describes a budget. Give one with --false-stops, or leave --report out.")
    check_outputs([out, report], [model], overwrite)
    problem = load_model(model)
    if false_stops is not None:
        _within_budget(problem, false_stops, out, report, seed, as_json)
        return
    if not problem.observations.memoryless:
        from stoplab.defender.learner.spsa import warm_up

        warm_up(problem)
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


def _within_budget(
    model: "Model", budget: str, out: Path | None, report: Path | None, seed: int, as_json: bool
) -> None:
    from stoplab.defender.evaluation.budget import solve_for_budget
    from stoplab.defender.learner.spsa import estimate_value
    from stoplab.defender.problem.policy_file import save_policy
    from stoplab.defender.simulator.compiled_simulator import affordable
    from stoplab.reports.identification_text import budget_summary, delay_table

    began = time.perf_counter()
    budgeted = solve_for_budget(model, budget)
    value = estimate_value(budgeted.policy, affordable(model, 2e7, least=10), seed)
    values: dict[str, Any] = {
        "value": value.mean,
        "margin": value.margin,
        "thresholds": budgeted.policy.thresholds,
        "exact": False,
    }
    values |= {"seconds": time.perf_counter() - began, "budget": budgeted.facts(), "policy": out, "report": report}
    if out:
        save_policy(budgeted.policy, out)
    if report:
        from stoplab.reports.identification import write_budget_report

        write_budget_report(report, budgeted)
    lines = [budget_summary(budgeted), output.table(*delay_table(budgeted)), "Assumed:"]
    lines += [f"- {each}" for each in budgeted.assumptions] + [f"Wrote {path}." for path in (out, report) if path]
    output.result(as_json, values, "\n".join(lines))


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
