"""Traces as CSV: written as a plain table, and read as people save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import polars as pl

from stoplab.common.errors import StoplabError
from stoplab.common.files import replacing
from stoplab.traces.columns import Columns, column_name, to_frame
from stoplab.traces.meta import read_meta, write_meta
from stoplab.traces.trace import MAX_ROWS, MISSING, REQUIRED, Trace

MAX_BYTES = 2**31 - 1
_MAX_TITLE_LINES = 100
_MEANS_MORE = ("=", "+", "-", "@", "\t", "\r", "#", "'")  # at the start of a cell
_FILLER = re.compile(r"\n(?:[ \t,;]+|# [^\n]*|#[^\n,;\t|]*)(?=\n|\Z)")  # a row that is empty or a comment


def csv_line(cells: Sequence[object]) -> str:
    """A header or a row, for writing a trace as it is recorded. None and -1 are missing."""

    def cell(value: object) -> object:
        if isinstance(value, datetime):
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        if isinstance(value, str):
            return _as_text(value)
        return int(value) if isinstance(value, bool) else None if value == MISSING else value

    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(cell, cells))
    return line.getvalue()


def write(trace: Trace, path: Path) -> None:
    frame = to_frame(trace, _as_text).with_columns(pl.col(pl.String).replace("", None))  # else it is written as ""
    with replacing(path) as scratch:
        with scratch.open("wb") as file:
            frame.write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
        write_meta(path, trace.provenance)


def read(path: Path) -> Columns:
    if path.stat().st_size > MAX_BYTES:
        raise StoplabError(f"{path} is over the limit of 2 GiB for a CSV trace. Split it, or use Parquet.")
    provenance = read_meta(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise StoplabError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    if text.count("\n") > MAX_ROWS + _MAX_TITLE_LINES:
        raise StoplabError(f"{path} is over the limit of {MAX_ROWS:,} rows. Split it into several traces.")
    header_line, delimiter, names = _header(path, text)
    body = _FILLER.sub("\n", "\n" + "".join(text.split("\n", header_line)[header_line:]))[1:].removeprefix("\ufeff")

    def rows() -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(body), delimiter=delimiter)
        try:
            for row in filter(None, reader):
                if len(row) != len(names):
                    message = f"{len(row)} cells, but the header has {len(names)}. Fix or remove the row."
                    raise StoplabError(f"{path}, line {header_line + reader.line_num}: {message}")
                yield header_line + reader.line_num, row
        except csv.Error as error:
            raise StoplabError(f"{path}, line {header_line + reader.line_num}: {error}. Is a quote unclosed?") from None

    if not body.strip():
        raise StoplabError(f"{path} has no rows below its header.")
    # Polars pads a short row in silence and refuses a quote inside a cell, so it gets only regular rows.
    regular = io.StringIO()
    writer = csv.writer(regular, delimiter=delimiter, lineterminator="\n")
    writer.writerow(range(len(names)))
    cell = rf'(?:[^"\n{delimiter}]*+|"[^"]*+")'
    if re.fullmatch(rf"(?:(?:{cell}[{delimiter}]){{{len(names) - 1}}}+{cell}\n)++", body):
        regular.write(body)
    else:
        writer.writerows(row for _, row in rows())
    arrays = pl.read_csv(regular.getvalue().encode(), separator=delimiter, infer_schema=False).get_columns()
    return Columns(
        path, names, arrays, provenance, _as_written, lambda row: f"line {next(islice(rows(), row, None))[0]}"
    )


def _as_text(text: str) -> str:
    """A cell that is taken for neither a formula nor a comment."""
    return f"'{text}" if text.startswith(_MEANS_MORE) else text


def _as_written(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_MEANS_MORE) else cell


def _header(path: Path, text: str) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and cells. Of the first lines, it names the most of a trace's columns."""
    lines = text[:100_000].split("\n")[:_MAX_TITLE_LINES]
    candidates = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        for number, line in enumerate(lines, 1)
        for delimiter in ",;\t|"
    ]

    def known(candidate: tuple[int, str, list[str]]) -> int:
        return len({*REQUIRED, "time"}.intersection(map(column_name, candidate[2])))

    best = max(candidates, key=known)
    if not known(best):
        raise StoplabError(
            f"{path} is not a trace: it has no header with the columns episode, step and intrusion. "
            "To make a trace of a log, use `stoplab ingest`."
        )
    return best
