"""A trace: one row a step, with the counts seen in it and whether an intrusion was under way."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

MISSING = -1
MAX_ROWS = 20_000_000
REQUIRED = ("episode", "step", "intrusion")
OPTIONAL = ("time", "stops_taken", "attacker_action", "late")


@dataclass(frozen=True, eq=False)
class Trace:
    """An episode's rows are adjacent, and in the order of their steps."""

    episode: NDArray[Any]  # whole numbers or names
    step: NDArray[np.int64]
    intrusion: NDArray[np.int64]  # 0, 1, or -1 if unknown
    channels: tuple[str, ...]
    counts: NDArray[np.int64]  # [row, channel], -1 if missing
    time: NDArray[np.datetime64] | None = None  # the step's start in UTC
    stops_taken: NDArray[np.int64] | None = None
    attacker_action: NDArray[Any] | None = None
    late: NDArray[np.bool_] | None = None
    provenance: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Trace":
        """The trace of some rows, chosen by a slice, a mask or their indices."""
        columns = {name: getattr(self, name) for name in (*REQUIRED, "counts", *OPTIONAL)}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})

    def bounds(self) -> NDArray[np.int64]:
        """Episode `k` has the rows from ``bounds[k]`` up to ``bounds[k + 1]``."""
        changes = np.flatnonzero(self.episode[1:] != self.episode[:-1]) + 1
        return np.concatenate([[0], changes, [len(self)]]) if len(self) else np.zeros(1, np.int64)

    def episodes(self) -> Iterator["Trace"]:
        return (self[start:end] for start, end in pairwise(self.bounds()))

    @property
    def unlabelled(self) -> bool:
        return bool((self.intrusion == MISSING).all())

    @property
    def labels(self) -> NDArray[np.int64]:
        """`intrusion`, except that a trace with no label at all is taken as quiet."""
        return np.zeros_like(self.intrusion) if self.unlabelled else self.intrusion

    @property
    def stops_in_force(self) -> NDArray[np.int64]:
        """`stops_taken`, with 0 where it is not known."""
        return np.zeros(len(self), np.int64) if self.stops_taken is None else np.maximum(self.stops_taken, 0)

    @property
    def from_lab(self) -> bool:
        return "lab" in self.provenance or self.attacker_action is not None or self.stops_taken is not None

    @property
    def conditions(self) -> dict[str, Any]:
        """The provenance, with the step's length even if only the rows' times tell it."""
        return self.provenance | {"step_seconds": self.step_seconds}

    @property
    def step_seconds(self) -> float | None:
        """The length of a step, from the provenance or else from the rows' times."""
        if self.provenance.get("step_seconds"):
            return float(self.provenance["step_seconds"])
        if self.time is None:
            return None
        seconds = np.diff(self.time) / np.timedelta64(1, "s")
        seconds = seconds[seconds > 0]
        return float(np.median(seconds)) if len(seconds) else None
