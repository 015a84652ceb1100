"""A block of a log as columns. Every format is read into this one shape."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from stoplab.sensors.alerts import Alert, Label
from stoplab.sensors.dates import Day

ALERTS, LOGINS = "alerts", "logins"

Value = TypeVar("Value", bound=Hashable)
Coded = tuple[list[Value], NDArray[np.int32]]  # the different values, and which of them each record has

# Microseconds for each character of "23:59:59.999999".
_PLACES = np.array([36e9, 36e8, 0, 6e8, 6e7, 0, 1e7, 1e6, 0, 1e5, 1e4, 1e3, 100, 10, 1], np.int64)


class Kind(msgspec.Struct, frozen=True, gc=False):
    """What a record reports. One with no feed counts nothing, and only shows that the log was being written."""

    feed: str = ""
    signature: str = ""
    rule: str = ""  # generator:sid
    category: str = ""
    priority: int | None = None


OTHER = Kind()
HEARTBEAT = Kind(signature="heartbeat")  # written at a fixed interval, so its absence means an outage


def alert_kind(label: Label | Alert) -> Kind:
    rule = f"{label.generator}:{label.sid}" if label.sid else label.signature
    return Kind(ALERTS, label.signature or rule, rule, label.category, label.priority)


def login_kind(service: str, accepted: bool) -> Kind:
    signature = f"{service} login {'accepted' if accepted else 'failed'}"
    return Kind(LOGINS, signature, signature)


def by_rule(totals: Mapping[Kind, int]) -> Counter[str]:
    rules: Counter[str] = Counter()
    for kind, times in totals.items():
        rules[kind.rule] += times
    return rules


class LogRecord(NamedTuple):
    day: Day
    clock: str
    kind: Kind = OTHER
    source: str = ""
    times: int = 1


@dataclass(frozen=True)
class Records:
    format: str
    feeds: frozenset[str]  # those that this log would report, whether or not the block has any
    days: list[Day]
    day: NDArray[np.int32]
    micros: NDArray[np.int64]  # since the start of the day
    kinds: list[Kind]
    kind: NDArray[np.int32]
    sources: list[str]
    source: NDArray[np.int32]
    count: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.day)

    def only(self, keep: NDArray[np.bool_]) -> "Records":
        def pruned(values: list[Any], codes: NDArray[np.int32]) -> Coded[Any]:
            used = np.bincount(codes[keep], minlength=len(values)) > 0
            return list(compress(values, used)), (np.cumsum(used, dtype=np.int32) - 1)[codes[keep]]

        (days, day), (kinds, kind) = pruned(self.days, self.day), pruned(self.kinds, self.kind)
        micros, source, count = self.micros[keep], self.source[keep], self.count[keep]
        return replace(self, days=days, day=day, micros=micros, kinds=kinds, kind=kind, source=source, count=count)


def coded(column: Sequence[Value]) -> Coded[Value]:
    index: dict[Value, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(index.__getitem__, column), np.int32, len(column))
    return list(index), codes


def clock_micros(clocks: Sequence[str] | NDArray[np.bytes_]) -> NDArray[np.int64]:
    """Times of day as microseconds. One that no clock shows is negative."""
    digits = np.maximum(np.array(clocks, "S15").view(np.uint8).reshape(-1, 15), ord("0")) - ord("0")
    micros = np.einsum("ij,j->i", digits, _PLACES)
    return np.where((digits[:, 3] < 6) & (digits[:, 6] <= 6) & (micros < 86_401_000_000), micros, -1)


def from_columns(
    format: str,
    feeds: Iterable[str],
    days: Coded[Day],
    micros: NDArray[np.int64],
    kinds: Coded[Kind],
    sources: Coded[Any],  # None where a record names no source
    counts: Sequence[int] | NDArray[Any] | None = None,
) -> Records:
    count = np.ones(len(micros), np.int32) if counts is None else np.asarray(counts, np.int32)
    names, source = sources
    return Records(format, frozenset(feeds), *days, micros, *kinds, [name or "" for name in names], source, count)


def from_rows(format: str, rows: Sequence[LogRecord], feeds: Iterable[str] = ()) -> list[Records]:
    if not rows:
        return []
    days, clocks, kinds, sources, counts = zip(*rows, strict=True)
    feeds = {*feeds, *(kind.feed for kind in set(kinds))} - {""}
    return [from_columns(format, feeds, coded(days), clock_micros(clocks), coded(kinds), coded(sources), counts)]
