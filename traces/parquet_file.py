"""Traces as Parquet, with their version and provenance in the file's metadata."""

from pathlib import Path

from arro3.core import DataType
from arro3.io import read_parquet, write_parquet

from stoplab.common.errors import StoplabError
from stoplab.common.files import replacing
from stoplab.traces.columns import Columns, to_table
from stoplab.traces.meta import decode_meta, encode_meta
from stoplab.traces.trace import MAX_ROWS, Trace

_KEY = "stoplab"


def write(trace: Trace, path: Path) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        meta = {_KEY: encode_meta(trace.provenance)}
        write_parquet(to_table(trace), file, compression="zstd(3)", key_value_metadata=meta)


def read(path: Path) -> Columns:
    content = path.read_bytes()
    if not content.startswith(b"PAR1") or not content.endswith(b"PAR1"):
        raise StoplabError(f"{path} is not a whole Parquet file. If it is CSV, end its name in .csv.")
    try:
        reader = read_parquet(content, batch_size=MAX_ROWS + 1)
        schema = reader.schema
        batch = next(iter(reader), None)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # arro3 reports damage with a Rust panic, which is no Exception
        raise StoplabError(f"{path} is not a whole Parquet file: {error}") from error
    meta = schema.metadata.get(_KEY.encode())
    provenance = decode_meta(meta, path) if meta else {}
    if batch is None:
        raise StoplabError(f"{path} has no rows.")
    for name, kind in zip(schema.names, schema.types, strict=True):
        if DataType.is_nested(kind) and not DataType.is_dictionary(kind):
            raise StoplabError(f"{path}: column '{name}' holds lists or records. A trace has one value in a cell.")
    return Columns(path, schema.names, batch.columns, provenance, str, lambda row: f"row {row + 1}")
