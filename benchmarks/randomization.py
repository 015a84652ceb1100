"""The randomized policy on recordings of other loads and attackers.

python benchmarks/randomization.py --stops 3 --train TRACE... --case TRACE...

Each case is cut in half by episode. A policy is fitted to one half, and all are scored on the other.
"""

import argparse

import numpy as np

from stoplab import assess, identify, randomize, read_trace, solve
from stoplab.cli.output import table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=1)
    parser.add_argument("--train", nargs="+", required=True)
    parser.add_argument("--case", nargs="+", required=True)
    arguments = parser.parse_args()
    learned = randomize([read_trace(path) for path in arguments.train], arguments.stops)
    rows = []
    for path in arguments.case:
        trace = read_trace(path)
        first_half = np.arange(len(trace)) < trace.bounds()[len(trace.bounds()) // 2]
        fitted = solve(identify(trace[first_half], arguments.stops)).policy
        rewards = [
            assess(trace[~first_half], policy, 400, world=fitted.model).recorded.reward.mean
            for policy in (fitted, learned.policy, learned.nominal)
        ]
        rows.append([path, *(f"{reward:.1f} ({reward / rewards[0]:.0%})" for reward in rewards)])
    print(table(["case", "fitted to it", "randomized", "nominal"], rows))


if __name__ == "__main__":
    main()
