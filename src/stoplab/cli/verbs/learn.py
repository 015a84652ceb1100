import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from stoplab.cli import output
from stoplab.cli.options import Json, ModelName, Overwrite, PolicyOut, Seed
from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs


def command(
    model: ModelName,
    out: PolicyOut = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the learning curve to a .png, .svg or .pdf file.")] = None,
    method: Annotated[Literal["t-spsa", "paper", "ppo"], typer.Option(help="paper: T-SPSA as published.")] = "t-spsa",
    iterations: Annotated[int | None, typer.Option(min=1, help="Updates of the thresholds, or of the network.")] = None,
    batch: Annotated[int | None, typer.Option(min=1, help="Episodes for each estimate.")] = None,
    gain: Annotated[float | None, typer.Option(help="The step size a.")] = None,
    perturbation: Annotated[float | None, typer.Option(help="The perturbation size c.")] = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn thresholds from simulated episodes with T-SPSA, and say how far from the optimum they end."""
    from stoplab import load_model, save_policy, solve
    from stoplab.defender.learner import ppo, spsa
    from stoplab.defender.solver.grading import grade, learning_curve

    check_outputs([out, plot], [model], overwrite)
    if method == "ppo" and (plot or batch or gain or perturbation):
        raise StoplabError("--plot, --batch, --gain and --perturbation belong to T-SPSA. Leave them out for PPO.")
    if plot:
        from stoplab.reports import style
        from stoplab.reports.learning import learning_figure

        style.figure_format(plot)
    given: dict[str, Any] = {"iterations": iterations, "batch": batch, "a": gain, "c": perturbation}
    preset = spsa.PAPER if method == "paper" else spsa.DEFAULT
    settings = replace(preset, **{key: value for key, value in given.items() if value is not None})
    problem = load_model(model)
    spsa.warm_up(problem)
    with output.progress("Learning") as progress:
        began = time.perf_counter()
        if method == "ppo":
            policy = ppo.train_ppo(problem, iterations or ppo.ITERATIONS, seed, progress)
        else:
            learning = spsa.learn(problem, seed, settings, progress=progress)
            policy = learning.policy
        seconds = time.perf_counter() - began
    if out:
        save_policy(policy, out)
    solution = solve(problem, seed=seed)
    value, gap = grade(policy, solution, seed)
    if plot:
        style.save_figure(learning_figure(learning_curve(learning, solution, seed), solution), plot)
    best = "the optimum" if solution.exact else "the thresholds that solve tunes"
    lines = [f"Value {value:.3f}, a gap of {gap:.4f} to {best}. Learned in {seconds:.2f} s."]
    if policy.thresholds:
        pairs = enumerate(zip(policy.thresholds, solution.thresholds, strict=True), 1)
        rows = [(left, f"{learned:.6g}", f"{solved:.6g}") for left, (learned, solved) in pairs]
        lines.append(output.table(["stops left", "learned threshold", "solver's"], rows))
    values = {"value": value, "thresholds": policy.thresholds, "gap": gap, "exact": solution.exact}
    output.result(as_json, values | {"seconds": seconds, "policy": out, "plot": plot}, *lines, *output.wrote(out, plot))
