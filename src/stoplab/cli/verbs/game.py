from __future__ import annotations

import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import stoplab
from stoplab.cli import options, output
from stoplab.common.errors import StoplabError, choices
from stoplab.common.files import check_outputs

if TYPE_CHECKING:
    from stoplab.defender.game.equilibrium import Equilibrium, Response

METHODS = ("minimax", "t-fp", "both")
Shown = tuple[dict[str, Any], list[str]]


def _number(text: str, default: object) -> Any:
    return typer.Option(help=text, show_default=str(default))


def command(
    model: options.ModelName,
    policy: Annotated[str | None, typer.Option(help="Measure how exploitable this defender is.")] = None,
    method: Annotated[str, typer.Option(metavar="|".join(METHODS), help="t-fp is fictitious play.")] = "minimax",
    stops: Annotated[int | None, _number("The defender's stops.", "7, or the policy's")] = None,
    discount: Annotated[float | None, _number("Discount.", 0.99)] = None,
    stop_reward: Annotated[float | None, _number("For a true stop, divided by the stops left.", 20)] = None,
    false_stop_reward: Annotated[float | None, _number("For a false stop, divided by stops left.", -2)] = None,
    intrusion_reward: Annotated[float | None, _number("For each step of an intrusion.", -1)] = None,
    prevention: Annotated[float | None, _number("Chance an intrusion ends, divided by stops left.", 0.5)] = None,
    tolerance: Annotated[float | None, _number("Exploitability at which minimax ends.", 0.01)] = None,
    iterations: Annotated[int, typer.Option(help="Iterations of T-FP.")] = 100,
    episodes: Annotated[int | None, typer.Option(help="Play this many episodes, simulated or live.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Play on the running lab.")] = False,
    attacker: options.AttackerName = "expert",
    trace: Annotated[Path | None, typer.Option(help="Record the live episodes in this trace.")] = None,
    out: options.PolicyOut = None,
    plot: Annotated[Path | None, typer.Option(help="Draw convergence and strategies: .svg, .pdf or .png.")] = None,
    force: options.Force = False,
    overwrite: options.Overwrite = False,
    name: options.Name = "default",
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Solve the game against an attacker who adapts, or exploit a policy."""
    from stoplab import Game, best_response, fictitious_play, load_model, load_policy, simulate_game, solve_game
    from stoplab.defender.evaluation.policy_names import needs_model
    from stoplab.defender.game.equilibrium import game_of
    from stoplab.defender.simulator.metrics import estimate
    from stoplab.stream.recorder import recording_files

    if method not in METHODS:
        raise StoplabError(f"'{method}' is not a method. {choices(method, METHODS)}")
    if trace and not live:
        raise StoplabError("--trace records live episodes. Add --live.")
    check_outputs([out, plot, *(recording_files(trace) if trace else [])], [model, policy, attacker], overwrite)
    if plot:
        from stoplab.reports import style
        from stoplab.reports.game import game_figure

        style.figure_format(plot)
    given = {
        "stops": stops,
        "discount": discount,
        "stop_reward": stop_reward,
        "false_stop_reward": false_stop_reward,
        "intrusion_reward": intrusion_reward,
        "prevention": prevention,
    }
    settings: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    world = load_model(model)
    game, defender = Game(world, **settings), None
    if policy:
        if needs_model(policy):
            defender = load_policy(policy, replace(world, stops=stops) if stops else world)
        else:
            defender = load_policy(policy, game.defenders_model if stops else None)
        game = replace(game_of(defender, world), **settings)

    with stoplab.attach(name) if live else nullcontext() as running:
        began = time.perf_counter()
        response = best_response(game, defender, seed) if defender else None
        solutions, history = {}, bool(plot)
        if method != "t-fp":
            solutions["minimax"] = solve_game(game, tolerance=tolerance, history=history, seed=seed)
        if method != "minimax":
            with output.progress("T-FP") as progress:
                solutions["T-FP"] = fictitious_play(game, iterations, progress=progress, history=history, seed=seed)
        solution = next(iter(solutions.values()))
        values, lines = _exploited(solution, response) if response else _solved(solutions)
        values |= {"game": game.parameters, "seconds": time.perf_counter() - began}
        if out:
            stoplab.save_policy(solution.policy, out)
            lines.append(f"Wrote the equilibrium defender to {out}.")
        if plot:
            style.save_figure(game_figure(solutions), plot)
            lines.append(f"Wrote {plot}.")
        pair = defender or solution.policy, (response or solution).attacker
        if episodes is not None or live:
            reward = simulate_game(*pair, None if live else episodes, seed)
            values |= {"simulated_reward": reward.mean, "simulated_interval": reward.interval}
            lines.append(f"In simulation the defender earns {reward}.")
        if running:
            with output.progress("Episodes") as progress:
                more: dict[str, Any] = {"trace": trace, "seed": seed, "force": force, "overwrite": overwrite}
                played = stoplab.duel(running, *pair, attacker, episodes or 10, progress=progress, **more)
            reward, endings = estimate([each.reward for each in played]), Counter(each.ending for each in played)
            values |= {"reward": reward.mean, "interval": reward.interval, "episodes": list(map(asdict, played))}
            ended = ", ".join(f"{count} {ending}" for ending, count in endings.items())
            lines.append(f"In the lab the defender earns {reward}. Episodes: {ended}.")
    output.result(as_json, values, *lines)


def _solved(solutions: dict[str, Equilibrium]) -> Shown:
    methods = {
        method: {
            "value": each.value,
            "exploitability": each.exploitability,
            "exact": each.exact,
            "margin": each.margin,
            "history": [bounds._asdict() | {"exploitability": bounds.exploitability} for bounds in each.history],
        }
        for method, each in solutions.items()
    }
    rows = [
        [method, f"{each.value:.4f}", f"{each.exploitability:.4f}", each.history[-1].iteration]
        for method, each in solutions.items()
    ]
    lines = [output.table(["method", "value", "exploitability", "iterations"], rows)]
    first = next(iter(methods.values()))
    if not first["exact"]:
        lines.append(
            "The model has hidden regimes. The strategies solve the game with them averaged out, the value is "
            f"simulated (± {first['margin']:.3f}), and the exploitability is what an attacker was found to gain."
        )
    return first | {"methods": methods}, lines


def _exploited(solution: Equilibrium, response: Response) -> Shown:
    gap, exact = max(solution.value - response.worst_case, 0.0), solution.exact and response.exact
    values = {"value": solution.value, "worst_case": response.worst_case, "exploitability": gap, "exact": exact}
    lines = [
        f"The game's value is {solution.value:.4f}. An attacker holds this policy to {response.worst_case:.4f}.",
        f"Its exploitability is {gap:.4f}."
        if exact
        else f"Its exploitability is at least {gap:.3f} ± {response.margin:.3f}: found by simulation.",
    ]
    return values | {"margin": response.margin}, lines
