"""Default identification on real networks, leaving one out at a time.

python benchmarks/ait.py FOLDER [recorded] [suricata] [slow]

FOLDER holds one ait_*.csv a network, with a row a minute and the channels suricata, wazuh and aminer.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from stoplab import identify, read_trace, solve
from stoplab.cli.output import table
from stoplab.defender.evaluation.trace_comparison import contest

SLOW = [("suricata", 5), ("wazuh", 5), ("aminer", 2)]  # the channel, and the alerts a minute added to it
ATTACKS, MINUTES = 4, 120  # in each network's quiet days


def slowly_attacked(trace, channel, rate):
    """The trace's quiet days as episodes that each end with a slow attack."""
    quiet = trace[trace.intrusion == 0]
    length = len(quiet) // ATTACKS
    quiet = quiet[: length * ATTACKS]
    episode, step = np.divmod(np.arange(len(quiet)), length)
    attacked, counts = step >= length - MINUTES, quiet.counts.copy()
    counts[attacked, trace.channels.index(channel)] += np.random.default_rng(0).poisson(rate, attacked.sum())
    return replace(quiet, episode=episode, intrusion=attacked.astype(int), counts=counts)


def trained(traces, channels=None):
    """For each network, the others and the policy made from them."""
    others = [traces[:at] + traces[at + 1 :] for at in range(len(traces))]
    return [(solve(identify(training, channels=channels)).policy, training) for training in others]


def report(title, names, policies, traces):
    rows = []
    for name, (policy, training), held in zip(names, policies, traces, strict=True):
        outcomes = [contender.tuned for contender in contest(policy, training, [held])]
        cells = (f"{each.false_stops}, {each.delay:.4g}, {each.found.sum()}/{len(each.found)}" for each in outcomes)
        rows.append([name, *cells])
    print(f"\n{title} (false stops, mean delay, found)")
    print(table(["network", "stoplab", "count threshold", "moving sum", "CUSUM"], rows), flush=True)


def main(folder, parts):
    paths = sorted(Path(folder).glob("ait_*.csv"))
    if len(paths) < 2:
        sys.exit(f"{folder} needs two traces or more named ait_*.csv.")
    names, traces = [path.stem.removeprefix("ait_") for path in paths], [read_trace(path) for path in paths]
    if "recorded" in parts:
        policies = trained(traces)
        report("The recorded attacks", names, policies, traces)
        for channel, rate in SLOW:
            slow = [slowly_attacked(trace, channel, rate) for trace in traces]
            report(f"{rate} a minute added to {channel}, trained on the recorded attacks", names, policies, slow)
    if "suricata" in parts:
        report("The recorded attacks, on Suricata alone", names, trained(traces, ["suricata"]), traces)
    if "slow" in parts:
        for channel, rate in SLOW[:2]:
            slow = [slowly_attacked(trace, channel, rate) for trace in traces]
            report(f"{rate} a minute added to {channel}, trained on such attacks", names, trained(slow), slow)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else sys.exit(__doc__), sys.argv[2:] or ["recorded", "suricata", "slow"])
