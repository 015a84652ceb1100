"""One episode as a figure: what the defender saw, what it believed, and when it stopped."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from stoplab.reports import style

MAX_CHANNELS = 6  # panels that fit on a page
MAX_RULED_STOPS = 12  # more lines than this would hide the counts
_LABELS = {"severe": "severe\nalerts Δx", "warning": "warning\nalerts Δy", "logins": "login\nattempts Δz"}


def episode_figure(
    channels: Sequence[str],
    counts: ArrayLike,
    belief: ArrayLike,
    *,
    thresholds: Sequence[float] = (),
    intrusion: ArrayLike | None = None,
    stops: Sequence[int] = (),
    title: str = "",
) -> Figure:
    """A panel for each channel's counts, above the belief against its thresholds.

    `counts` is [rows, channels] with -1 for a missing observation, `belief` and `intrusion` have a value a row, `stops`
    are the rows in which the defender stopped, and `thresholds[0]` is for one stop left.
    """
    shown = list(channels[:MAX_CHANNELS])
    counts, belief = np.asarray(counts), np.asarray(belief)
    heights = [1.0] * len(shown) + [2.2]
    drawn, grid = style.figure(
        len(heights), height=1.2 + 0.85 * sum(heights), sharex=True, squeeze=False, height_ratios=heights
    )
    *panels, bottom = grid[:, 0]
    for index, (axes, channel) in enumerate(zip(panels, shown, strict=True)):
        _draw_counts(axes, _LABELS.get(channel, channel[:24]), counts[:, index])
    _draw_belief(bottom, belief, thresholds, stops)
    for axes in grid[:, 0]:
        if intrusion is not None:
            _shade(axes, np.asarray(intrusion) == 1, "intrusion", facecolor=style.INTRUSION, alpha=0.13)
        if len(stops) <= MAX_RULED_STOPS:
            axes.vlines(stops, 0, 1, transform=axes.get_xaxis_transform(), color=style.INK, linewidth=0.6)
    entries: dict[str, Artist] = {}
    for axes in grid[::-1, 0]:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    drawn.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    if len(channels) > len(shown):
        title = f"{title} (the first {len(shown)} of {len(channels)} channels)".strip()
    drawn.suptitle(title, x=0.01, horizontalalignment="left", fontsize=11)
    drawn.align_ylabels()
    return drawn


def _draw_counts(axes: Axes, label: str, counts: np.ndarray) -> None:
    axes.plot(np.where(counts < 0, np.nan, counts), drawstyle="steps-mid", color=style.GREY, linewidth=1)
    _shade(axes, counts < 0, "no observation", facecolor="none", edgecolor=style.GREY, hatch="////")
    axes.set_ylabel(label, fontsize=9)
    axes.set_ylim(0, 1.08 * counts.max(initial=1))
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))


def _draw_belief(axes: Axes, belief: np.ndarray, thresholds: Sequence[float], stops: Sequence[int]) -> None:
    axes.plot(belief, color=style.BLUE, linewidth=1.6, label="belief")
    for taken, threshold in enumerate(reversed(thresholds)):
        dash = style.series(taken + 1)["linestyle"]
        label = f"threshold of stop {taken + 1}: {threshold:.4g}"
        axes.axhline(threshold, color=style.INK, linestyle=dash, linewidth=0.8, label=label)
    rows = np.asarray(stops, dtype=int)
    if rows.size:
        axes.plot(rows, belief[rows], "D", color=style.INK, markerfacecolor=style.ORANGE, markersize=6, label="stop")
    axes.set(xlabel="step", ylim=(-0.03, 1.06), xlim=(-0.5, max(len(belief), 1) - 0.5))
    axes.set_ylabel("belief in\nan intrusion", fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _shade(axes: Axes, marked: np.ndarray, label: str, **look: Any) -> None:
    """Shade each run of marked rows over the panel's whole height."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    if edges.size:
        runs = [(start - 0.5, end - start) for start, end in edges]
        axes.broken_barh(runs, (0, 1), transform=axes.get_xaxis_transform(), linewidth=0, label=label, **look)
