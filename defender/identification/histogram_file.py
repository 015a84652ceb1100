"""A table of histograms: one row a count, with the columns channel, intrusion, value and count."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from stoplab.common.errors import StoplabError
from stoplab.defender.identification.histograms import Histograms
from stoplab.traces import csv_file
from stoplab.traces.columns import column_name, is_tally, to_trace
from stoplab.traces.trace import MISSING

COLUMNS = {"channel", "intrusion", "value", "count"}
MAX_BYTES = 2**21


def read_histograms(path: str | Path) -> Histograms | None:
    """The histograms of a CSV file, or None if it is not a table of them. Rows for the same value add up."""
    path = Path(path)
    if path.suffix.lower() == ".parquet" or not path.is_file() or path.stat().st_size > MAX_BYTES:
        return None
    table = csv_file.read(path)
    names = list(map(column_name, table.names))
    if not (is_tally(names) and COLUMNS.issubset(names)):
        return None
    # With each channel as an episode, the cells are read and checked as those of a trace are.
    rows = to_trace(replace(table, names=["episode" if name == "channel" else name for name in names]))
    values, steps = (rows.counts[:, rows.channels.index(name)].tolist() for name in ("value", "count"))
    histograms: dict[str, tuple[Counter[int], Counter[int]]] = defaultdict(lambda: (Counter(), Counter()))
    for channel, state, value, count in zip(rows.episode.tolist(), rows.intrusion.tolist(), values, steps, strict=True):
        if MISSING in (state, value, count):
            raise StoplabError(f"{path}: a row of the channel '{channel}' has an empty cell. Fill it in, or remove it.")
        histograms[str(channel).lower()][state][value] += count
    return dict(sorted(histograms.items()))
