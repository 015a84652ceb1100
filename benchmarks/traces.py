"""Time writing and reading a trace of a million rows: three channels, times, and one count in a hundred missing."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from stoplab import Trace, read_trace, write_trace

ROWS = 1_000_000


def main() -> None:
    random, row = np.random.default_rng(1), np.arange(ROWS)
    counts = np.where(random.random((ROWS, 3)) < 0.01, -1, random.negative_binomial(1, 0.1, (ROWS, 3)))
    time = np.datetime64("2026-03-01", "us") + row * 30_000_000
    trace = Trace(row // 200, row % 200, row % 200 // 100, ("severe", "warning", "logins"), counts, time)
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, "trace.csv"), Path(folder, "trace.parquet")):
            works = partial(write_trace, trace, path), partial(read_trace, path)
            writing, reading = (min(timeit.repeat(work, number=1, repeat=3)) for work in works)
            print(f"{path.suffix}: write {writing:.2f} s, read {reading:.2f} s, {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
