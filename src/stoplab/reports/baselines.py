"""Policies side by side on one model."""

from matplotlib.figure import Figure

from stoplab.defender.evaluation.model_comparison import Comparison
from stoplab.reports import style

_TITLES = ("Reward", "Length", "Interrupted", "Early stop", "Intrusion duration")


def comparison_figure(comparison: Comparison) -> Figure:
    """One panel for each metric, with 95% intervals."""
    names, simulations = list(comparison.simulations), list(comparison.simulations.values())
    figure, panels = style.figure(1, len(_TITLES), width=11, height=1 + 0.32 * len(names), sharey=True)
    for metric, (axes, title) in enumerate(zip(panels, _TITLES, strict=True)):
        means = [each.metrics[metric].mean for each in simulations]
        margins = [each.metrics[metric].margin if each.episodes > 1 else 0 for each in simulations]
        colours = [style.BLUE] + [style.SKY] * (len(names) - 1)
        bars = axes.barh(names, means, xerr=margins, color=colours, ecolor=style.INK)
        axes.bar_label(bars, fmt="%.4g" if max(map(abs, means)) > 1 else "%.3f", fontsize=8, padding=2)
        axes.set_title(title, fontsize=10)
        axes.margins(x=0.35)
        axes.grid(axis="y", visible=False)
    panels[0].invert_yaxis()
    return figure
