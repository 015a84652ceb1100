"""Traces as Parquet, with their version and provenance in the file's metadata."""

import io
from pathlib import Path

import polars as pl

from stoplab.common.errors import StoplabError
from stoplab.common.files import replacing
from stoplab.traces.columns import Columns, to_frame
from stoplab.traces.meta import decode_meta, encode_meta
from stoplab.traces.trace import MAX_ROWS, Trace

_KEY = "stoplab"


def write(trace: Trace, path: Path) -> None:
    content = io.BytesIO()  # Polars would report a full disk as an error of its own
    to_frame(trace).write_parquet(content, metadata={_KEY: encode_meta(trace.provenance)})
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def read(path: Path) -> Columns:
    content = path.read_bytes()
    if not content.startswith(b"PAR1") or not content.endswith(b"PAR1"):
        raise StoplabError(f"{path} is not a whole Parquet file. If it is CSV, end its name in .csv.")
    try:
        meta = pl.read_parquet_metadata(content).get(_KEY)
        frame = pl.read_parquet(content, n_rows=MAX_ROWS + 1)
        # Any cell may have to be shown as text, which a plain cast of these two can fail to do.
        frame = frame.with_columns(pl.col(pl.Duration).dt.to_string(), pl.col(pl.Binary).cast(pl.String))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise StoplabError(f"{path} is not a whole Parquet file: {reason}") from error
    provenance = decode_meta(meta.encode(), path) if meta else {}
    if frame.is_empty():
        raise StoplabError(f"{path} has no rows.")
    for name, kind in frame.schema.items():
        if kind.is_nested():
            raise StoplabError(f"{path}: column '{name}' holds lists or records. A trace has one value in a cell.")
    return Columns(path, frame.columns, frame.get_columns(), provenance, str, lambda row: f"row {row + 1}")
