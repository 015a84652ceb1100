from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stoplab.cli import options, output
from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs

if TYPE_CHECKING:
    from stoplab.defender.mdp.analysis import Checked, Sweep
    from stoplab.defender.mdp.process import Mdp, MdpSolution

Shown = tuple[dict[str, Any], str]


def command(
    file: Annotated[str, typer.Argument(help="An MDP's YAML file, or the bundled one.")] = "expel",
    assignments: Annotated[list[str] | None, typer.Option("--set", help="Replace a parameter: p12=0.3.")] = None,
    horizon: Annotated[int | None, typer.Option(help="Epochs, solved by backward induction.")] = None,
    discount: Annotated[float | None, typer.Option(help="Discount, in place of the file's.")] = None,
    method: Annotated[
        str | None, typer.Option(help="pi (policy iteration), vi (value iteration), q (Q-learning).")
    ] = None,
    tolerance: Annotated[float, typer.Option(help="Largest error of value iteration.")] = 1e-8,
    steps: Annotated[int | None, typer.Option(help="Steps of Q-learning.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Cross-check the three methods.")] = False,
    ranges: Annotated[list[str] | None, typer.Option("--sweep", help="Sweep a parameter: c31=2:40[:POINTS].")] = None,
    sensitivity: Annotated[bool, typer.Option("--sensitivity", help="Run the sweeps that the file lists.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the sweeps to an .svg, .pdf or .png file.")] = None,
    overwrite: options.Overwrite = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Solve a finite MDP: by default, when to expel an attacker."""
    from stoplab.defender.mdp import analysis
    from stoplab.defender.mdp.description import read_mdp

    sweeping = bool(ranges or sensitivity)
    if sum([sweeping, check, method is not None]) > 1:
        raise StoplabError("Give only one of --method, --check and a sweep. Sweeps are solved exactly.")
    if plot and not sweeping:
        raise StoplabError("--plot draws sweeps. Add --sensitivity, or a sweep such as --sweep c31=2:40.")
    check_outputs([plot], [file], overwrite)
    if plot:
        from stoplab.reports import style
        from stoplab.reports.mdp import sweep_figure

        style.figure_format(plot)
    description = read_mdp(file)
    settings = {name: value for name, (value,) in (_named(each, "--set p12=0.3", [1]) for each in assignments or [])}
    settings |= {name: value for name, value in [("horizon", horizon), ("discount", discount)] if value is not None}

    began = time.perf_counter()
    if sweeping:
        listed = description.ranges(**settings) if sensitivity else {}
        if sensitivity and not listed:
            raise StoplabError(
                f"{file} lists no sweeps under 'sensitivity'. Name one, such as --sweep discount=0.5:0.9."
            )
        asked = [_named(each, "--sweep p12=0.1:0.5", [2, 3]) for each in ranges or []]
        build = partial(description.build, **settings)
        sweeps = [
            analysis.sweep(build, name, low, high, *map(int, points))
            for name, (low, high, *points) in [*listed.items(), *asked]
        ]
        values, text = _swept(sweeps)
    else:
        mdp = description.build(**settings)
        if check:
            values, text = _checked(mdp, analysis.cross_check(mdp, tolerance=tolerance, steps=steps, seed=seed))
        else:
            values, text = _solved(mdp, analysis.solve_mdp(mdp, method, tolerance=tolerance, steps=steps, seed=seed))
    values["seconds"] = time.perf_counter() - began
    if plot:
        style.save_figure(sweep_figure(sweeps), plot)
        values["plot"], text = plot, f"{text}\n\nWrote {plot}."
    output.result(as_json, values, text)
    if not values.get("agree", True):
        raise typer.Exit(1)


def _named(text: str, example: str, counts: Iterable[int]) -> tuple[str, list[float]]:
    """The name and the numbers in ``p12=0.1:0.5``, of which there must be one of `counts`."""
    name, _, rest = text.partition("=")
    try:
        numbers = [float(part) for part in rest.split(":")]
    except ValueError:
        numbers = []
    if len(numbers) not in counts or not all(map(math.isfinite, numbers)):
        raise StoplabError(f"Cannot read '{text}'. Write it like {example}.")
    return name.strip(), numbers


def _solved(mdp: Mdp, solution: MdpSolution) -> Shown:
    values = {
        "states": mdp.states,
        "costs": solution.costs,
        "policy": solution.policy + 1,
        "decisions": [mdp.actions[action] for action in solution.policy],
        "discount": mdp.discount,
        "horizon": mdp.horizon,
        "iterations": solution.iterations,
    }
    if mdp.horizon is None:
        decisions = (mdp.actions[action] for action in solution.policy)
        rows = zip(mdp.states, (f"{cost:.4f}" for cost in solution.costs), decisions, strict=True)
        return values, output.table(["state", "cost", "decision"], list(rows))
    values |= {"epoch_costs": solution.epoch_costs, "epoch_policy": solution.epoch_policy + 1}
    epochs = enumerate(zip(solution.epoch_costs.tolist(), solution.epoch_policy.tolist(), strict=True))
    return values, output.table(["epoch", *mdp.states], [[epoch, *_cells(mdp, *row, 3)] for epoch, row in epochs])


def _cells(mdp: Mdp, costs: Iterable[float], policy: Iterable[int], digits: int) -> list[str]:
    return [f"{cost:.{digits}f} {mdp.actions[action]}" for cost, action in zip(costs, policy, strict=True)]


def _checked(mdp: Mdp, checks: dict[str, Checked]) -> Shown:
    from stoplab.defender.mdp.analysis import METHODS

    methods = {
        method: _solved(mdp, each.solution)[0] | {"difference": each.difference, "agrees": each.agrees}
        for method, each in checks.items()
    }
    rows = [
        [METHODS[method], *_cells(mdp, each.solution.costs, each.solution.policy, 4), f"{each.difference:.1e}"]
        for method, each in checks.items()
    ]
    agree = all(each.agrees for each in checks.values())
    verdict = "The methods agree." if agree else "The methods disagree. Trust policy iteration, or raise --steps."
    values = _solved(mdp, checks["pi"].solution)[0] | {"methods": methods, "agree": agree}
    return values, f"{output.table(['method', *mdp.states, 'difference'], rows)}\n{verdict}"


def _swept(sweeps: list[Sweep]) -> Shown:
    parts = []
    for each in sweeps:
        shown = sorted({round(quarter * (len(each.values) - 1) / 4) for quarter in range(5)})
        rows = [[f"{each.values[point]:.4g}", *(f"{cost:.3f}" for cost in each.costs[point])] for point in shown]
        changes = [f"At {c.at:.6g}, '{c.state}' changes from {c.before} to {c.after}." for c in each.changes]
        lines = [output.table([each.parameter, *each.states], rows), *(changes or ["No decision changes."])]
        parts.append("\n".join(lines))
    return {"sweeps": [asdict(each) | {"policy": each.policy + 1} for each in sweeps]}, "\n\n".join(parts)
