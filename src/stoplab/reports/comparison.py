"""The reports of `compare`."""

from pathlib import Path

from matplotlib.figure import Figure

from stoplab.defender.evaluation.model_comparison import Comparison
from stoplab.defender.evaluation.trace_comparison import TraceComparison
from stoplab.defender.simulator.metrics import Metrics
from stoplab.reports import style
from stoplab.reports.page import Note, Plot, Section, Table, write_report

TITLE = "Our policy beside the baselines"


def write_model_comparison(path: str | Path, comparison: Comparison) -> None:
    plot = Plot("comparison", _metrics(comparison), "Means over the same episodes, with 95% intervals.")
    write_report(path, TITLE, [Section("In simulation", [plot, Table(*comparison.table())])])


def write_trace_comparison(path: str | Path, comparison: TraceComparison) -> None:
    result = [Note(comparison.verdict), Table(*comparison.table(), comparison.caption)]
    plots = [Plot("delays", _delays(comparison), "At equal false stops.")] if comparison.incidents else []
    tuned = [(each.name, "; ".join(each.settings)) for each in comparison.contenders if each.settings]
    sections = [
        Section("On held-out episodes", [*result, *plots]),  # type: ignore[list-item]
        Section("As tuned", [Table(["policy", "on each fold's training part"], tuned)]),
    ]
    write_report(path, TITLE, sections)


def _metrics(comparison: Comparison) -> Figure:
    """One panel for each metric, with 95% intervals."""
    names, simulations = list(comparison.simulations), list(comparison.simulations.values())
    figure, panels = style.figure(1, len(Metrics._fields), width=11, height=1 + 0.32 * len(names), sharey=True)
    for metric, axes in enumerate(panels):
        means = [each.metrics[metric].mean for each in simulations]
        margins = [each.metrics[metric].margin if each.episodes > 1 else 0 for each in simulations]
        colours = [style.BLUE] + [style.SKY] * (len(names) - 1)
        bars = axes.barh(names, means, xerr=margins, color=colours, ecolor=style.INK)
        axes.bar_label(bars, fmt="%.4g" if max(map(abs, means)) > 1 else "%.3f", fontsize=8, padding=2)
        axes.set_title(Metrics._fields[metric].replace("_", " ").capitalize(), fontsize=10)
        axes.margins(x=0.35)
        axes.grid(axis="y", visible=False)
    panels[0].invert_yaxis()
    return figure


def _delays(comparison: TraceComparison) -> Figure:
    figure, axes = style.figure(height=3.6)
    for at, contender in enumerate(comparison.contenders):
        if outcome := contender.equal:
            delays = [0, *sorted(outcome.delays[outcome.found]), outcome.delays.max() + 1]
            shares = [min(found, outcome.found.sum()) / comparison.incidents for found in range(len(delays))]
            axes.step(delays, shares, where="post", label=contender.name, **style.series(at))
    axes.set(xlabel="steps since the intrusion began", ylabel="share of incidents found", ylim=(0, 1.03))
    style.legend(axes)
    return figure
