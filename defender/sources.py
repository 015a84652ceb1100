"""Where rows come from: the simulator, a recorded trace or a live lab."""

from typing import NamedTuple, Protocol

from stoplab.defender.problem.observations import Integers


class Row(NamedTuple):
    counts: Integers  # in the source's channel order, with -1 for a missing one; the caller's to keep
    intrusion: bool | None  # None if unknown
    stops_in_force: int | None = None  # if they are not the stops that the source was told of, as in a recording


class Source(Protocol):
    @property
    def channels(self) -> tuple[str, ...]: ...

    def begin(self, seed: int | None) -> None:
        """Begin an episode: the first of those that the seed stands for, or with None the next one."""

    def observe(self) -> Row | None:
        """The next row, or None if the episode has run out."""

    def stop(self) -> None:
        """Put the next stop in force."""

    def close(self) -> None: ...
