"""Between a trace and the Arrow columns of its file, whatever the file's format."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from arro3.core import Array, DataType, Table, dictionary_dictionary, dictionary_indices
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
_NO_TIME = np.iinfo(np.int64).min  # NumPy's NaT


@dataclass(frozen=True)
class Columns:
    """A file's table, not yet checked."""

    path: Path
    names: list[str]
    arrays: list[Array]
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


def to_table(trace: Trace, text: Callable[[str], str] = str) -> Table:
    """The columns to write, with each piece of text passed through `text`."""

    def column(values: NDArray[Any]) -> Array:
        if values.dtype.kind == "M":
            micros = _nullable(values.astype("datetime64[us]").view(np.int64), np.isnat(values))
            return micros.cast(DataType.timestamp("us", tz="+00:00"))
        if values.dtype.kind in "iub":
            numbers = np.ascontiguousarray(values, np.int64)
            return _nullable(numbers, numbers == MISSING)
        cells = values.tolist()
        written = {cell: text(str(cell)) for cell in set(cells)}
        return Array([written[cell] for cell in cells], DataType.string())

    columns = {name: getattr(trace, name) for name in REQUIRED}
    columns |= dict(zip(map(text, trace.channels), trace.counts.T, strict=True))
    columns |= {name: getattr(trace, name) for name in OPTIONAL if getattr(trace, name) is not None}
    return Table.from_pydict({name: column(np.asarray(values)) for name, values in columns.items()})


def _nullable(integers: NDArray[np.int64], missing: NDArray[np.bool_]) -> Array:
    """arro3 takes no mask. But a negative index turns null when it is cast to unsigned, and takes a null."""
    indices = Array.from_numpy(np.where(missing, -1, np.arange(len(integers)))).cast(DataType.uint64())
    return Array.from_numpy(integers).take(indices)


def _by_name(table: Columns) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for index, (name, array) in enumerate(
        zip(map(column_name, map(table.text, table.names)), table.arrays, strict=True)
    ):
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


def _is_remarks(array: Array) -> bool:
    """Whether a column has words and not a single digit, so that it cannot be a mistyped channel."""
    if not DataType.is_string(array.type) or array.cast(DataType.int64()).null_count < len(array):
        return False
    words = {cell.lower() for cell in _distinct(array)[0]} - _BLANKS
    return bool(words - set(_TRUTHS)) and not any(map(str.isdigit, "".join(words)))


def _distinct(array: Array) -> tuple[list[str], NDArray[np.int64]]:
    """A column's different cells as text, and which of them each row has."""
    coded = array.cast(DataType.string()).cast(DataType.dictionary(DataType.int64(), DataType.string()))
    cells = [(cell or "").strip() for cell in dictionary_dictionary(coded).to_pylist()]
    return [*cells, ""], _filled(dictionary_indices(coded), len(cells))


def _filled(integers: Array, blank: int) -> NDArray[np.int64]:
    if not integers.null_count:
        return np.array(integers.to_numpy())
    return np.array([blank if value is None else value for value in integers.to_pylist()], np.int64)


def _parsed(
    table: Columns, name: str, array: Array, parse: Callable[[str], int | None], mend: str
) -> NDArray[np.int64]:
    """Parse each different cell once."""
    cells, codes = _distinct(array)
    values = [parse(cell.lower()) for cell in cells]
    if None in values:
        row = int(np.argmax(np.array([value is None for value in values])[codes]))
        raise table.error(row, f"{cells[codes[row]][:40]!r} in column '{name}' is not {mend}.")
    return np.array(values, np.int64)[codes]


def _whole(cell: str) -> int | None:
    cell = _THOUSANDS.sub("", normalize("NFKC", cell))
    if cell in _BLANKS:
        return MISSING
    if _EXPONENT.fullmatch(cell) and (number := float(cell.replace(",", "."))).is_integer() and number < MAX_COUNT:
        return int(number)
    return int(match[1]) if (match := _WHOLE.fullmatch(cell)) else None


def _counts(table: Columns, name: str, array: Array) -> NDArray[np.int64]:
    if DataType.is_integer(array.type) or DataType.is_string(array.type):
        numbers = array.cast(DataType.int64())  # a cell that is not a plain integer becomes null
        if numbers.null_count == array.null_count:
            values = _filled(numbers, MISSING)
            if (values < 0).sum() == array.null_count and (values < MAX_COUNT).all():
                return values
    mend = "a count. Write a whole number from 0 up with no separators, or nothing if it is missing"
    return _parsed(table, name, array, _whole, mend)


def _flags(table: Columns, name: str, array: Array) -> NDArray[np.int64]:
    if DataType.is_integer(array.type) and (values := _counts(table, name, array)).max(initial=0) <= 1:
        return values

    def flag(cell: str) -> int | None:
        value = _TRUTHS.get(cell, _whole(cell))
        return value if value in (MISSING, 0, 1) else None

    return _parsed(table, name, array, flag, "0, 1 or empty")


def _times(table: Columns, name: str, array: Array) -> NDArray[np.datetime64]:
    def micros(cell: str) -> int | None:
        if cell in _BLANKS:
            return _NO_TIME
        try:
            moment = datetime.fromisoformat(cell.upper().removesuffix(" UTC"))
        except ValueError:
            return None
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)

    if DataType.is_temporal(array.type) or DataType.is_string(array.type):
        times = array.cast(DataType.timestamp("us")).cast(DataType.int64())
        if times.null_count == array.null_count:
            return _filled(times, _NO_TIME).view("datetime64[us]")
    mend = "a time in ISO 8601 form. Write it year first, as in 2026-03-01T14:30:00Z"
    return _parsed(table, name, array, micros, mend).view("datetime64[us]")


def _texts(table: Columns, name: str, array: Array) -> NDArray[Any]:
    cells, codes = _distinct(array)
    return np.array([table.text(cell) for cell in cells], object)[codes]


def _episodes(table: Columns, name: str, array: Array) -> NDArray[Any]:
    cells, codes = _distinct(array)
    numbers = [_whole(cell.lower()) for cell in cells]
    return _texts(table, name, array) if None in numbers else np.array(numbers, np.int64)[codes]


_READERS: dict[str, Callable[[Columns, str, Array], NDArray[Any]]] = {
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
