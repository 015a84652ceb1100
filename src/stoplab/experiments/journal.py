"""The finished episodes of an evaluation that is under way, so that it can go on after a kill."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from stoplab.common.files import write_text
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.policy_file import identity
from stoplab.defender.simulator.metrics import Metrics
from stoplab.experiments.live import AppliedStop

JOURNAL = "unfinished.json"


@dataclass(frozen=True)
class EpisodeResult:
    """One live episode."""

    number: int  # in the trace, which also holds any episode that a fault broke off
    start: int  # the intrusion's first row, which may lie past the end
    stops: tuple[AppliedStop, ...]
    beliefs: tuple[float, ...]
    metrics: Metrics[float]
    cut_off: bool  # it ended without the last stop
    late_steps: int
    compromised: tuple[str, ...]
    footholds: tuple[str, ...]  # that the attacker could still get into at the end
    requests: int
    served: int


class _Content(BaseModel):
    asked: str | None
    played: list[EpisodeResult]


class Journal:
    def __init__(self, folder: Path, policy: Policy, settings: object) -> None:
        self.played: list[EpisodeResult] = []
        self._path = folder / JOURNAL
        self._asked = fingerprint(policy, settings)
        self.resumable = self._asked is not None

    def resume(self) -> bool:
        """Take up the episodes of an unfinished run, if it is the same evaluation."""
        try:
            found = _Content.model_validate_json(self._path.read_bytes())
        except (OSError, ValidationError):
            return False
        if same := self.resumable and found.asked == self._asked:
            self.played = found.played
        return same

    def save(self) -> None:
        write_text(self._path, _Content(asked=self._asked, played=self.played).model_dump_json())

    def finish(self) -> None:
        self._path.unlink()


def fingerprint(policy: Policy, settings: object) -> str | None:
    """What tells one evaluation from another, or None if nothing can. `settings` are plain values."""
    described = json.dumps([identity(policy), settings], default=str)
    return None if policy.is_code else hashlib.sha256(described.encode()).hexdigest()
