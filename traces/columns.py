"""Between a trace and the columns of its file, whatever the file's format."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from unicodedata import normalize
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stoplab.common.errors import StoplabError
from stoplab.traces.trace import MAX_ROWS, MISSING, OPTIONAL, REQUIRED, Trace

MAX_CHANNELS = 256
MAX_COUNT = 10**15
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_WHOLE = re.compile(r"\+?(\d{1,15})(?:[.,](?:0{1,2}|0{4,}))?", re.ASCII)  # 1.000 may be a thousand
_THOUSANDS = re.compile(r"(?<=\d)[ ']+(?=\d{3}\b)")
_EXPONENT = re.compile(r"\d(?:[.,]\d+)?e\+?\d\d?", re.ASCII)
_YEAR_FIRST = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"  # Polars would also guess at other orders, and at a torn day
_ZONE_NAME = re.compile(r" (?=[A-Za-z]{2})")
_NO_TIME = np.iinfo(np.int64).min  # NumPy's NaT


@dataclass(frozen=True)
class Columns:
    """A file's table, not yet checked."""

    path: Path
    names: list[str]
    arrays: list[pl.Series]
    provenance: dict[str, Any]
    text: Callable[[str], str]  # undoes what the format does to text
    place: Callable[[int], str]  # where the user finds a row, such as "line 7"

    def error(self, row: int, message: str) -> StoplabError:
        return StoplabError(f"{self.path}, {self.place(row)}: {message}")


def column_name(cell: str) -> str:
    name = cell.strip().lower()
    known = re.sub(r"[ -]", "_", name)
    return known if known in OPTIONAL else name


def is_tally(names: Iterable[str]) -> bool:
    """Whether columns of these names say how often each value was seen, rather than what was seen in each step."""
    return {"value", "count", "episode", "step", "time"}.intersection(names) == {"value", "count"}


def to_trace(table: Columns) -> Trace:
    arrays = _by_name(table)
    if is_tally(arrays):
        raise StoplabError(
            f"{table.path} holds histograms, not steps. Only identify reads those, from a CSV file of up to 2 MiB with "
            "the columns channel, intrusion, value and count."
        )
    arrays = {name: array for name, array in arrays.items() if name in REQUIRED + OPTIONAL or not _is_remarks(array)}
    channels = tuple(name for name in arrays if name not in REQUIRED + OPTIONAL)
    if not channels or len(channels) > MAX_CHANNELS:
        raise StoplabError(f"{table.path} has {len(channels)} columns of counts. A trace has 1 to {MAX_CHANNELS}.")
    rows = len(arrays["intrusion"])
    if rows > MAX_ROWS:
        raise StoplabError(f"{table.path} is over the limit of {MAX_ROWS:,} rows. Split it into several traces.")
    read: dict[str, Any] = {name: _READERS.get(name, _counts)(table, name, array) for name, array in arrays.items()}
    counts = np.column_stack([read.pop(name) for name in channels])
    filled = (counts != MISSING).any(axis=1) | (read["intrusion"] != MISSING)
    if "step" in read:
        filled |= read["step"] != MISSING
    if "time" in read:
        filled |= ~np.isnat(read["time"])
    if not filled.any():
        raise StoplabError(f"{table.path} has no rows below its header.")
    if "late" in read:
        read["late"] = read["late"] == 1
    read.setdefault("episode", np.ones(rows, np.int64))
    read.setdefault("step", _numbered(read.get("time"), filled))
    trace = Trace(channels=channels, counts=counts, provenance=table.provenance, **read)
    return _in_order(table, trace if filled.all() else trace[filled], np.flatnonzero(filled))


def to_frame(trace: Trace, text: Callable[[str], str] = str) -> pl.DataFrame:
    """The columns to write, with each piece of text passed through `text`."""

    def column(values: NDArray[Any]) -> pl.Series:
        if values.dtype.kind == "M":
            return pl.Series(values.astype("datetime64[us]")).dt.replace_time_zone("UTC")
        if values.dtype.kind in "iub":
            return pl.Series(values.astype(np.int64)).replace(MISSING, None)
        cells = values.tolist()
        written = {cell: text(str(cell)) for cell in set(cells)}
        return pl.Series([written[cell] for cell in cells], dtype=pl.String)

    columns = {name: getattr(trace, name) for name in REQUIRED}
    columns |= dict(zip(map(text, trace.channels), trace.counts.T, strict=True))
    columns |= {name: getattr(trace, name) for name in OPTIONAL if getattr(trace, name) is not None}
    return pl.DataFrame({name: column(np.asarray(values)) for name, values in columns.items()})


def _by_name(table: Columns) -> dict[str, pl.Series]:
    arrays: dict[str, pl.Series] = {}
    for index, array in enumerate(table.arrays):
        name = column_name(table.text(table.names[index]))
        if name in arrays:
            raise StoplabError(f"{table.path} has two columns named '{name}'. Rename or remove one.")
        if name and name not in ("unnamed: 0", "__index_level_0__"):
            arrays[name] = array
        elif not name and index and any(_distinct(array)[0]):  # a nameless first column is a data frame's index
            raise StoplabError(f"{table.path}: column {index + 1} has values but no name. Name or remove it.")
    for name in REQUIRED:
        if name not in arrays and (near := get_close_matches(name, set(arrays) - set(OPTIONAL), n=1, cutoff=0.75)):
            raise StoplabError(f"{table.path} has a column '{near[0]}' and none named '{name}'. Rename it.")
    if "intrusion" not in arrays:
        raise StoplabError(
            f"{table.path} has no column 'intrusion'. Add one with 0, 1, or nothing where it is unknown."
        )
    return arrays


def _is_remarks(array: pl.Series) -> bool:
    """Whether a column has words and not a single digit, so that it cannot be a mistyped channel."""
    if array.dtype != pl.String or array.cast(pl.Int64, strict=False).count():
        return False
    words = {cell.lower() for cell in _distinct(array)[0]} - _BLANKS
    return bool(words - set(_TRUTHS)) and not any(map(str.isdigit, "".join(words)))


def _distinct(array: pl.Series) -> tuple[list[str], NDArray[np.unsignedinteger]]:
    """A column's different cells as text, and which of them each row has."""
    cells = array.cast(pl.String).fill_null("")
    distinct = cells.unique()
    return [cell.strip() for cell in distinct.to_list()], cells.cast(pl.Enum(distinct)).to_physical().to_numpy()


def _parsed(
    table: Columns, name: str, array: pl.Series, parse: Callable[[str], int | None], expected: str
) -> NDArray[np.int64]:
    """Parse each different cell once."""
    cells, codes = _distinct(array)
    values = [parse(cell) for cell in cells]
    if None in values:
        row = int(np.argmax(np.array([value is None for value in values])[codes]))
        raise table.error(row, f"{cells[codes[row]][:40]!r} in column '{name}' is not {expected}.")
    return np.array(values, np.int64)[codes]


def _whole(cell: str) -> int | None:
    cell = _THOUSANDS.sub("", normalize("NFKC", cell.lower()))
    if cell in _BLANKS:
        return MISSING
    if _EXPONENT.fullmatch(cell) and (number := float(cell.replace(",", "."))).is_integer() and number < MAX_COUNT:
        return int(number)
    return int(match[1]) if (match := _WHOLE.fullmatch(cell)) else None


def _counts(table: Columns, name: str, array: pl.Series) -> NDArray[np.int64]:
    if array.dtype.is_integer() or array.dtype == pl.String:
        numbers = array.cast(pl.Int64, strict=False)
        if numbers.is_between(0, MAX_COUNT - 1).sum() == array.count():
            return numbers.fill_null(MISSING).to_numpy(writable=True)
    expected = "a count. Write a whole number from 0 up with no separators, or nothing if it is missing"
    return _parsed(table, name, array, _whole, expected)


def _flags(table: Columns, name: str, array: pl.Series) -> NDArray[np.int64]:
    if array.dtype.is_integer() and (values := _counts(table, name, array)).max(initial=0) <= 1:
        return values

    def flag(cell: str) -> int | None:
        value = _TRUTHS.get(cell.lower(), _whole(cell))
        return value if value in (MISSING, 0, 1) else None

    return _parsed(table, name, array, flag, "0, 1 or empty")


def _times(table: Columns, name: str, array: pl.Series) -> NDArray[np.datetime64]:
    def micros(cell: str) -> int | None:
        if cell.lower() in _BLANKS:
            return _NO_TIME
        clock, *named = _ZONE_NAME.split(cell, maxsplit=1)
        try:
            zone = ZoneInfo(named[0]) if named and named[0].upper() != "UTC" else UTC
            moment = datetime.fromisoformat(clock.upper())
        except (ValueError, KeyError, OSError):
            return None
        return round(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * 1e6)

    if array.dtype == pl.String and array.str.contains(_YEAR_FIRST).all():
        with suppress(pl.exceptions.PolarsError):  # times in several forms are parsed one by one
            array = array.str.to_datetime(time_unit="us", time_zone="UTC")
    if array.dtype in (pl.Datetime, pl.Date):
        return array.to_numpy().astype("datetime64[us]")
    expected = "a time in ISO 8601 form. Write it year first, as in 2026-03-01T14:30:00Z"
    return _parsed(table, name, array, micros, expected).view("datetime64[us]")


def _texts(table: Columns, name: str, array: pl.Series) -> NDArray[Any]:
    cells, codes = _distinct(array)
    return np.array([table.text(cell) for cell in cells], object)[codes]


def _episodes(table: Columns, name: str, array: pl.Series) -> NDArray[Any]:
    cells, codes = _distinct(array)
    numbers = [_whole(cell) for cell in cells]
    return _texts(table, name, array) if None in numbers else np.array(numbers, np.int64)[codes]


_READERS: dict[str, Callable[[Columns, str, pl.Series], NDArray[Any]]] = {
    "episode": _episodes,
    "intrusion": _flags,
    "late": _flags,
    "time": _times,
    "attacker_action": _texts,
}


def _numbered(time: NDArray[np.datetime64] | None, filled: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Steps for a table that has none: in the order of its times, or else of its rows."""
    if time is None or np.isnat(time[filled]).any():
        return np.cumsum(filled)
    return np.argsort(np.argsort(time, kind="stable")) + 1


def _in_order(table: Columns, trace: Trace, rows: NDArray[np.int64]) -> Trace:
    """Undo a spreadsheet's sorting. `rows` has each row's place in the file."""
    for name, empty in (("episode", "" if trace.episode.dtype == object else MISSING), ("step", MISSING)):
        if (blank := getattr(trace, name) == empty).any():
            raise table.error(int(rows[blank.argmax()]), f"the {name} is empty. Fill it in, or remove the row.")
    bounds = trace.bounds()
    ranks: dict[Any, int] = {}
    runs = [ranks.setdefault(episode, len(ranks)) for episode in trace.episode[bounds[:-1]].tolist()]
    rank = np.repeat(runs, np.diff(bounds)) if trace.episode.dtype == object else trace.episode
    if ((np.diff(rank) > 0) | ((np.diff(rank) == 0) & (np.diff(trace.step) > 0))).all():
        return trace
    order = np.lexsort((trace.step, rank))
    trace = trace[order]
    if (again := (np.diff(rank[order]) == 0) & (np.diff(trace.step) == 0)).any():
        at = int(again.argmax()) + 1
        message = f"episode {trace.episode[at]} has step {trace.step[at]} twice. Remove one, or start a new episode."
        raise table.error(int(rows[order[at]]), message)
    return trace
