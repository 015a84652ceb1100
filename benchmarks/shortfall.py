"""What `stoplab reproduce` finds without a lab, for any one recording: python benchmarks/shortfall.py TRACE"""

import sys

from stoplab import read_trace
from stoplab.cli.output import table
from stoplab.experiments.study import study


def main(path):
    trace = read_trace(path)
    found = study({path: trace}, path)
    print(f"{len(trace)} steps, {trace.late.sum()} late. The default is of the kind {found.facts()['kind']}.")
    rows = [
        [name, *(f"{each.mean:.1f}" for each in (done.recorded.reward, done.simulated.reward, done.shortfall))]
        for name, done in found.assessments.items()
    ]
    print(table(["policy", "recorded", "simulated", "shortfall from the upper bound"], rows))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
