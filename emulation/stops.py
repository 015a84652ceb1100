"""What a policy's stops do in a lab."""

from collections.abc import Sequence
from typing import get_args

from stoplab.common.errors import StoplabError, choices
from stoplab.emulation.topology import Lab, StopName

STOPS: tuple[str, ...] = get_args(StopName)


def stop_sequence(lab: Lab, count: int, chosen: Sequence[str] | None = None) -> tuple[str, ...]:
    """The actions of `count` stops, first to last: those chosen, or the lab's own list, or else the paper's."""
    listed = chosen or lab.stops or (STOPS if count < 3 else (*STOPS[: min(count - 1, 6)], "block"))
    for name in listed:
        if name not in STOPS:
            raise StoplabError(f"There is no stop '{name}'. {choices(name, STOPS)}")
    if len(set(listed[:count])) < count:
        raise StoplabError(f"{count} stops need as many different actions, but there are only: {', '.join(listed)}.")
    return tuple(listed[:count])
