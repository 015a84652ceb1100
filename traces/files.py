"""Reading and writing a trace, in the format that its name says.

Polars takes 0.15 s to import and starts threads, so it is loaded only once a file is read or written.
"""

from pathlib import Path

from stoplab.common.errors import StoplabError
from stoplab.traces.trace import Trace


def read_trace(path: str | Path) -> Trace:
    """Read a ``.csv`` or ``.parquet`` trace."""
    from stoplab.traces import columns, csv_file, parquet_file

    path = Path(path)
    try:
        table = (parquet_file if path.suffix.lower() == ".parquet" else csv_file).read(path)
    except OSError as error:
        raise StoplabError(f"Cannot read {path}: {error.strerror or error}.") from None
    return columns.to_trace(table)


def write_trace(trace: Trace, path: str | Path) -> None:
    """Write a trace in the format that the path's suffix names."""
    from stoplab.traces import csv_file, parquet_file

    path = Path(path)
    check_trace_path(path)
    (parquet_file if path.suffix.lower() == ".parquet" else csv_file).write(trace, path)


def check_trace_path(path: str | Path) -> None:
    """Call it before the work, so that a refusal costs the user no time."""
    if Path(path).suffix.lower() not in (".csv", ".parquet"):
        raise StoplabError(f"{path}: a trace's name must end in .csv or .parquet.")
