"""Answering the page: which source, model and policies a question stands for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from stoplab.common.errors import StoplabError
from stoplab.dashboard import whatif
from stoplab.dashboard.answers import describe_episode, describe_step
from stoplab.dashboard.live import Labs
from stoplab.dashboard.questions import EpisodeRequest, StepRequest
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

    def episode(self, question: EpisodeRequest) -> dict[str, Any]:
        source, selection = self._resolve(question)
        episode, model = _played(source, source.revision, selection), selection.model
        notices = [*episode.notices]
        if not model:
            notices.append(NO_MODEL)
        elif question.rival and len(selection.policies) == 1:
            notices.append(f"{self._options[question.rival].label} is for another number of stops, so it is left out.")
        return describe_episode(episode, model) | {
            "first_episode": source.numbers[0],
            "last_episode": source.numbers[1],
            "live": question.source.startswith("lab:"),
            "parameters": model and whatif.parameters(model),
            "notices": notices,
        }

    def step(self, question: StepRequest) -> dict[str, Any] | None:
        source, selection = self._resolve(question)
        return describe_step(_played(source, source.revision, selection), question.row)

    def what_if(self, question: EpisodeRequest) -> dict[str, Any] | None:
        _, selection = self._resolve(question)
        by_role = dict(zip(("ours", "rival"), selection.policies, strict=False))
        return whatif.consequences(selection.model, by_role, selection.seed) if selection.model else None

    def warm_up(self) -> None:
        """Load the compiled code while the user reaches for the browser. The page will show any error."""
        question = EpisodeRequest.model_validate(self._opening)
        with suppress(StoplabError):
            self.episode(question)
            self.what_if(question)

    def close(self) -> None:
        self._labs.close()

    def _resolve(self, question: EpisodeRequest) -> tuple[EpisodeSource, EpisodeSelection]:
        kind, _, name = question.source.partition(":")
        source = self._labs.watch(name) if kind == "lab" else self._sources.get(question.source)
        if source is None:
            raise StoplabError(f"This dashboard has no source '{name}'. Choose another one.")
        model = whatif.changed(source.model, question.changes) if source.model else None
        policies = self._policies(question, model) if model else ()
        return source, EpisodeSelection(question.episode, model, policies, question.afresh, self._seed)

    def _policies(self, question: EpisodeRequest, model: Model) -> tuple[Policy, ...]:
        ours = self._policy(question.policy, model)
        if ours.model.stops != model.stops:
            raise StoplabError(f"{ours.name} is for {ours.model.stops} stops, not {model.stops}. Choose another.")
        if question.thresholds is not None:
            ours = _moved(ours, question.thresholds)
        rivals = [self._policy(question.rival, model)] if question.rival else []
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
