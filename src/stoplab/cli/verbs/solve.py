import time
from pathlib import Path
from typing import Annotated, Any

import typer

import stoplab
from stoplab.cli import output
from stoplab.cli.options import HtmlReport, Json, ModelName, Overwrite, PolicyOut, Seed
from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs

Solved = tuple["stoplab.Policy", dict[str, Any], list[str]]  # with the result for a program and for a person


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
    if report and false_stops is None:
        raise StoplabError("--report describes a budget. Give one with --false-stops, or leave --report out.")
    check_outputs([out, report], [model], overwrite)
    problem = stoplab.load_model(model)
    policy, values, lines = (
        _optimal(problem, seed) if false_stops is None else _within_budget(problem, false_stops, report, seed)
    )
    if out:
        stoplab.save_policy(policy, out)
    output.result(as_json, values | {"policy": out}, *lines, *output.wrote(out, report))


def _optimal(model: "stoplab.Model", seed: int) -> Solved:
    from stoplab import solve, upper_bound

    if not model.observations.memoryless:
        from stoplab.defender.learner.spsa import warm_up

        warm_up(model)
    began = time.perf_counter()
    solution = solve(model, seed=seed)
    values: dict[str, Any] = {"seconds": time.perf_counter() - began, "upper_bound": upper_bound(model)}
    facts = ("value", "margin", "thresholds", "exact", "stopping_sets", "nested", "connected", "tp2")
    value = f"Optimal value {solution.value:.3f}"
    if not solution.exact:
        value = f"Value {solution.value:.3f} ± {solution.margin:.3f}, with thresholds tuned by simulation"
    sets = [" or ".join(f"{low:.6g} to {high:.6g}" for low, high in each) for each in solution.stopping_sets]
    checks = {"Nested": solution.nested, "Connected": solution.connected, "TP2 observations": solution.tp2}
    lines = [
        f"{value}. A defender who sees the state earns {values['upper_bound']:.3f}.",
        output.table(["stops left", "stop at a belief of"], list(enumerate(sets, 1))),
        " ".join(f"{name}: {'yes' if holds else 'no'}." for name, holds in checks.items()),
    ]
    return solution.policy, {fact: getattr(solution, fact) for fact in facts} | values, lines


def _within_budget(model: "stoplab.Model", budget: str, report: Path | None, seed: int) -> Solved:
    from stoplab.defender.evaluation.budget import solve_for_budget
    from stoplab.defender.learner.spsa import estimate_value
    from stoplab.defender.simulator.compiled_simulator import affordable
    from stoplab.reports.identification_text import budget_summary, delay_table

    began = time.perf_counter()
    budgeted = solve_for_budget(model, budget)
    value = estimate_value(budgeted.policy, affordable(model, 2e7, least=10), seed)
    values = {"value": value.mean, "margin": value.margin, "thresholds": budgeted.policy.thresholds, "exact": False}
    facts = {"seconds": time.perf_counter() - began, "budget": budgeted.facts(), "report": report}
    if report:
        from stoplab.reports.identification import write_budget_report

        write_budget_report(report, budgeted)
    lines = [budget_summary(budgeted), output.table(*delay_table(budgeted)), "Assumed:"]
    return budgeted.policy, {**values, **facts}, lines + [f"- {each}" for each in budgeted.assumptions]
