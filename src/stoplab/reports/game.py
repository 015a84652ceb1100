"""How the game's solvers converge, and the strategies that they reach."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from stoplab.defender.game.equilibrium import Equilibrium
from stoplab.reports import style

MAX_LEVELS = 4


def game_figure(solutions: Mapping[str, Equilibrium]) -> Figure:
    """Exploitability by iteration for each method, and both sides' strategies under the first."""
    figure, ((convergence, stop), (start, abandon)) = style.figure(2, 2, height=6.4)
    for index, (method, solution) in enumerate(solutions.items()):
        gaps = [max(each.exploitability, 1e-6) for each in solution.history]
        iterations = [each.iteration for each in solution.history]
        convergence.loglog(iterations, gaps, label=method, **style.series(index, marker=True))
    convergence.set(xlabel="iteration", ylabel="exploitability")
    style.legend(convergence)

    first = next(iter(solutions.values()))
    attacker = first.attacker
    assert attacker.plan
    stops, knots = attacker.plan.at(attacker.knots).stop, attacker.knots
    onsets = [knots[np.argmax(row > row.max() / 2)] for row in stops]
    for index, level in enumerate(np.unique(np.linspace(0, len(stops) - 1, MAX_LEVELS).round().astype(int))):
        for axes, chances in ((stop, stops), (start, attacker.transitions[0]), (abandon, attacker.transitions[1])):
            axes.plot(knots, chances[level], label=f"{level + 1} left", **style.series(index))
    for axes, label in ((stop, "defender stops"), (start, "attacker starts"), (abandon, "attacker abandons")):
        axes.set(xlabel="belief", ylabel=f"probability that the {label}", xlim=(0, min(4 * max(onsets), 1) or 1))
    style.legend(stop)
    return figure
