"""Draw the figure of docs/concepts.md from the shipped recording of the expert attacker.

python docs/images/concepts.py
"""

from importlib.resources import files
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import stoplab

trace = stoplab.read_trace(str(files("stoplab.configs") / "traces/expert.parquet"))
episode = list(trace.episodes())[2]  # no stop was taken while it was recorded
policy = stoplab.solve(stoplab.identify(trace[len(trace) // 2 :], stops=1, kind="plain")).policy
(played,) = stoplab.replay(episode, policy)
(stop,) = played.stops
(threshold,) = policy.thresholds
start, steps = int(episode.intrusion.argmax()), np.arange(stop.row + 1)

figure = Figure(figsize=(8, 4.6), layout="constrained")
*channels, belief = figure.subplots(4, sharex=True, height_ratios=[1, 1, 1, 3])
for axes, name, counts in zip(channels, episode.channels, episode.counts[steps].T, strict=True):
    axes.bar(steps, counts, color="0.35")
    axes.set_ylabel(name)
for axes in figure.axes:
    axes.axvspan(start - 0.5, stop.row + 0.5, color="mistyrose", zorder=0)
    axes.spines[["top", "right"]].set_visible(False)
channels[0].set_title("Counts in each step", loc="left", fontsize=10)
channels[0].set_title("The intrusion is shaded", loc="right", fontsize=10, color="firebrick")

belief.plot(steps, played.beliefs[steps], marker=".")
belief.axhline(threshold, color="black", linestyle="--", linewidth=1)
belief.annotate("the policy's threshold", (0, threshold), (0, 4), textcoords="offset points")
belief.plot(stop.row, stop.belief, "D", color="firebrick")
belief.annotate("stop", (stop.row, stop.belief), (-8, 0), textcoords="offset points", ha="right", va="center")
belief.set(xlabel="step", ylabel="belief", ylim=(0, 1.05))
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
print(f"The intrusion starts at step {start}. The belief reaches the threshold of {threshold:.2f} at step {stop.row}.")
