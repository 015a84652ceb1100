"""How hard a lab's data is.

python benchmarks/difficulty.py [TRACE...]     (by default, the shipped recordings)
"""

import sys

import numpy as np

import stoplab
from stoplab.cli.output import table
from stoplab.experiments.study import ATTACKERS, recorded_trace


def auc(quiet, intrusion):
    """The chance that an intrusion step has the higher count, with ties as a half."""
    quiet = np.sort(quiet)
    return (np.searchsorted(quiet, intrusion) + np.searchsorted(quiet, intrusion, "right")).mean() / 2 / len(quiet)


def row(trace):
    cells = [trace.provenance["attacker"], len(trace), int(trace.late.sum())]
    for counts in trace.counts.T:
        quiet, intrusion = (counts[(trace.intrusion == state) & (counts >= 0)] for state in (0, 1))
        cells.append(f"{quiet.mean():.1f}, {intrusion.mean():.1f}, {auc(quiet, intrusion):.2f}")
    model = stoplab.identify(trace, trace.provenance["stops"], kind="plain")
    early = stoplab.simulate(model, stoplab.load_policy("any-alert", model)).metrics.early_stop.mean
    return [*cells, f"{stoplab.solve(model).value / stoplab.upper_bound(model):.0%}", f"{early:.1%}"]


if __name__ == "__main__":
    traces = [stoplab.read_trace(path) for path in sys.argv[1:]] or [recorded_trace(each) for each in ATTACKERS]
    channels = [f"{name} (quiet, intrusion, AUC)" for name in traces[0].channels]
    print(table(["attacker", "steps", "late", *channels, "plain / bound", "any alert early"], list(map(row, traces))))
