"""Every benchmark, one after another. Run it on an idle machine, after scripts/test.sh has set one up.

python benchmarks/all.py [NAME...] [--long] [--ait FOLDER] [--csle PYTHON]

--long adds the ten times larger inputs and the runs that take 5 to 60 minutes.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from stoplab import configs

TRACES = [str(configs.FOLDER / "traces" / f"{name}.parquet") for name in ("novice", "experienced", "expert")]
QUICK = [
    ["engine"],
    ["commands"],
    ["traces"],
    ["identify"],
    ["ingest"],
    ["mdp"],
    ["game"],
    ["dashboard"],
    ["difficulty"],
    ["shortfall", TRACES[2]],
    ["randomization", "--stops", "3", "--train", *TRACES[:2], "--case", TRACES[2]],
    ["lab"],
    ["lab", "--lab", "paper", "--links"],
    ["pipeline", "pace"],
    ["pipeline", "rate"],
    ["pipeline", "standalone"],
]
LONG = [
    ["ingest", "--megabytes", "2000"],
    ["dashboard", "1M"],
    ["pipeline", "pace", "310"],
    ["lab", "--lab", "paper", "--pipeline", "kafka", "--minutes", "20"],
    ["soak"],
]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--ait", help="see ait.py")
    parser.add_argument("--csle", help="see versus_csle.py")
    arguments = parser.parse_args()
    runs = QUICK + (LONG if arguments.long else [])
    runs += [[name, given] for name, given in (("ait", arguments.ait), ("versus_csle", arguments.csle)) if given]
    if unknown := set(arguments.names) - {name for name, *_ in runs}:
        parser.error(f"these are unknown, or need an option: {', '.join(sorted(unknown))}")
    failed = []
    for name, *options in (run for run in runs if run[0] in arguments.names or not arguments.names):
        print(f"\n## {name}.py {' '.join(options)}", flush=True)
        began = time.monotonic()
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *options]).returncode:
            failed.append(name)
        print(f"({time.monotonic() - began:.0f} s)")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
