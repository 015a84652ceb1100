"""What the page asks. It names sources and policies by the catalog's ids, never by a path or a module."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from stoplab.defender.problem.model import MAX_STOPS
from stoplab.defender.problem.rules import Probability

Index = Annotated[int, Field(ge=0, lt=2**53)]


class _Frozen(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Changes(_Frozen):
    """To a model: its intrusion probability, its number of stops, and its three rewards."""

    p: float | None = None
    stops: int | None = None
    stop: float | None = None
    service: float | None = None
    intrusion: float | None = None


class EpisodeRequest(_Frozen):
    source: str
    episode: Index | None = None  # counted from 1; None is the source's own choice
    policy: str = "optimal"
    rival: str | None = None
    thresholds: Annotated[tuple[Probability, ...], Field(max_length=MAX_STOPS)] | None = None  # dragged ones
    changes: Changes = Changes()
    afresh: bool | None = None  # after a false stop in a recording


class StepRequest(EpisodeRequest):
    row: Index
