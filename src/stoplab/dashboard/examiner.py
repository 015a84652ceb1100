"""Answering the page: which source, model and policies a request stands for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from stoplab.common.errors import StoplabError
from stoplab.dashboard import whatif
from stoplab.dashboard.answers import describe_episode, describe_step
from stoplab.dashboard.live import Labs
from stoplab.dashboard.requests import EpisodeRequest, StepRequest
from stoplab.dashboard.sources import EpisodeSelection, EpisodeSource, ExaminedEpisode
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.rules import Thresholds

NO_MODEL = "There is no model of these counts, so there is no belief to show. Start with --policy or --model for one."


@dataclass(frozen=True, eq=False)
class PolicyOption:
    """A policy that the user may choose."""

    label: str
    make: Callable[[Model], Policy]
    fixed: bool = False  # it brings its own model, as a policy file does


class Examiner:
    """A source's id is its kind, a colon and its name. `opening` has the ids of the first source, policy and rival."""

    def __init__(
        self,
        sources: Mapping[str, EpisodeSource],
        labs: Labs,
        options: Mapping[str, PolicyOption],
        opening: Sequence[str],
        seed: int,
    ) -> None:
        self._sources, self._labs, self._options, self._seed = sources, labs, options, seed
        self._opening = dict(zip(("source", "policy", "rival"), opening, strict=False))

    def catalog(self) -> dict[str, Any]:
        ids = [*self._sources, *(f"lab:{name}" for name in self._labs.names())]
        return {
            "sources": [{"id": id, "label": id.replace(":", ": ", 1)} for id in ids],
            "policies": [
                {"id": id, "label": option.label, "fixed": option.fixed} for id, option in self._options.items()
            ],
            "opening": self._opening,
        }

    def episode(self, request: EpisodeRequest) -> dict[str, Any]:
        source, selection = self._resolve(request)
        episode, model = _played(source, source.revision, selection), selection.model
        notices = [*episode.notices]
        if not model:
            notices.append(NO_MODEL)
        elif request.rival and len(selection.policies) == 1:
            notices.append(f"{self._options[request.rival].label} is for another number of stops, so it is left out.")
        return describe_episode(episode, model) | {
            "first_episode": source.numbers[0],
            "last_episode": source.numbers[1],
            "live": request.source.startswith("lab:"),
            "parameters": model and whatif.parameters(model),
            "notices": notices,
        }

    def step(self, request: StepRequest) -> dict[str, Any] | None:
        source, selection = self._resolve(request)
        return describe_step(_played(source, source.revision, selection), request.row)

    def what_if(self, request: EpisodeRequest) -> dict[str, Any] | None:
        _, selection = self._resolve(request)
        by_role = dict(zip(("ours", "rival"), selection.policies, strict=False))
        return whatif.consequences(selection.model, by_role, selection.seed) if selection.model else None

    def warm_up(self) -> None:
        """Load the compiled code while the user reaches for the browser. The page will show any error."""
        request = EpisodeRequest.model_validate(self._opening)
        with suppress(StoplabError):
            self.episode(request)
            self.what_if(request)

    def close(self) -> None:
        self._labs.close()

    def _resolve(self, request: EpisodeRequest) -> tuple[EpisodeSource, EpisodeSelection]:
        kind, _, name = request.source.partition(":")
        source = self._labs.watch(name) if kind == "lab" else self._sources.get(request.source)
        if source is None:
            raise StoplabError(f"This dashboard has no source '{name}'. Choose another one.")
        model = whatif.changed(source.model, request.changes) if source.model else None
        policies = self._policies(request, model) if model else ()
        return source, EpisodeSelection(request.episode, model, policies, request.afresh, self._seed)

    def _policies(self, request: EpisodeRequest, model: Model) -> tuple[Policy, ...]:
        ours = self._policy(request.policy, model)
        if ours.model.stops != model.stops:
            raise StoplabError(f"{ours.name} is for {ours.model.stops} stops, not {model.stops}. Choose another.")
        if request.thresholds is not None:
            ours = _moved(ours, request.thresholds)
        rivals = [self._policy(request.rival, model)] if request.rival else []
        return ours, *(rival for rival in rivals if rival.model.stops == model.stops)

    def _policy(self, id: str, model: Model) -> Policy:
        if id not in self._options:
            raise StoplabError(f"This dashboard has no policy '{id}'. Choose another one.")
        return _made(self._options[id], model)


@lru_cache(maxsize=4)
def _played(source: EpisodeSource, revision: int, selection: EpisodeSelection) -> ExaminedEpisode:
    """`revision` only keeps the cache from answering for a lab that has moved on."""
    return source.episode(selection)


@lru_cache(maxsize=64)
def _made(option: PolicyOption, model: Model) -> Policy:
    return option.make(model)


@lru_cache(maxsize=16)
def _moved(policy: Policy, thresholds: tuple[float, ...]) -> Policy:
    if not isinstance(policy.rule, Thresholds):
        raise StoplabError(f"{policy.name} has no thresholds to move.")
    return replace(policy, rule=policy.rule.model_copy(update={"thresholds": thresholds}), name="your thresholds")
