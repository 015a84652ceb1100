"""T-SPSA's learning curve."""

import numpy as np
from matplotlib.figure import Figure

from stoplab.defender.solver.dynamic_programming import Solution
from stoplab.defender.solver.grading import LearningCurve
from stoplab.reports import style

_SMALLEST_GAP = 1e-4  # a logarithmic axis has no room for 0


def learning_figure(curve: LearningCurve, solution: Solution) -> Figure:
    """The gap to the solver's value, and the thresholds beside the solver's, by the episodes simulated."""
    figure, (gaps, thresholds) = style.figure(2, sharex=True)
    gaps.semilogy(curve.episodes, np.maximum(curve.gaps, _SMALLEST_GAP), **style.series(0, marker=True))
    gaps.set_ylabel(f"Gap to the {'optimal' if solution.exact else 'tuned'} value")
    for index, (learned, solved) in enumerate(zip(curve.thresholds.T, solution.thresholds, strict=True)):
        thresholds.plot(curve.episodes, learned, label=f"{index + 1} left", **style.series(index))
        thresholds.axhline(solved, color=style.GREY, linewidth=0.6, zorder=1, label=None if index else "solver's")
    thresholds.set(xlabel="Episodes simulated", ylabel="Threshold")
    if len(solution.thresholds) <= len(style.COLOURS):
        style.legend(thresholds, columns=len(style.COLOURS))
    return figure
