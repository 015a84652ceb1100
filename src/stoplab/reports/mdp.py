"""The sensitivity of an MDP's costs and decisions to its parameters."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stoplab.defender.mdp.analysis import Sweep
from stoplab.reports import style

MAX_LABELS = 6  # changes of decision; any more get their line alone


def sweep_figure(sweeps: Sequence[Sweep]) -> Figure:
    """A panel for each sweep: the cost from each state, and a line wherever an optimal action changes."""
    columns = min(len(sweeps), 2)
    rows = -(-len(sweeps) // columns)
    figure, grid = style.figure(rows, columns, height=0.6 + 2.8 * rows, squeeze=False)
    for axes, swept in zip(grid.flat, sweeps, strict=False):
        _panel(axes, swept)
    for unused in grid.flat[len(sweeps) :]:
        unused.remove()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _panel(axes: Axes, swept: Sweep) -> None:
    for index, state in enumerate(swept.states):
        label = f"from {state}" if index < len(style.COLOURS) else None
        axes.plot(swept.values, swept.costs[:, index], label=label, **style.series(index))
    axes.set(xlabel=swept.parameter, ylabel="optimal cost")
    if not swept.changes:
        axes.set_title("the optimal decisions do not change", fontsize=8, color=style.GREY, loc="right")
    for index, change in enumerate(swept.changes):
        axes.axvline(change.at, color=style.INK, linewidth=0.8, linestyle=":")
        if index < MAX_LABELS:
            on_left = change.at < swept.values.mean()
            axes.annotate(
                f"{change.state}: {change.before} → {change.after} at {change.at:.4g}",
                (change.at, 0.95 - 0.08 * index),
                xycoords=axes.get_xaxis_transform(),
                xytext=(4 if on_left else -4, 0),
                textcoords="offset points",
                ha="left" if on_left else "right",
                fontsize=8,
            )
