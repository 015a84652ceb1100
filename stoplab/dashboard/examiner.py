"""Answering the page: which source, model and policies a question stands for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from stoplab.dashboard import whatif
from stoplab.dashboard.answers import describe_episode, describe_step
from stoplab.dashboard.live import Labs
from stoplab.dashboard.questions import Question, StepQuestion
from stoplab.dashboard.sources import Episode, Source, Wish
from stoplab.defender.model import Model
from stoplab.defender.policy import Policy
from stoplab.defender.rules import Thresholds
from stoplab.errors import StoplabError

NO_MODEL = "There is no model of these counts, so there is no belief to show. Start with --policy or --model for one."


@dataclass(frozen=True, eq=False)
class Offer:
    """A policy that the user may choose."""

    label: str
    make: Callable[[Model], Policy]
    fixed: bool = False  # it brings its own model, as a policy file does


class Examiner:
    """A source's id is its kind, a colon and its name. `opening` has the ids of the first source, policy and rival."""

    def __init__(
        self, sources: Mapping[str, Source], labs: Labs, offers: Mapping[str, Offer], opening: Sequence[str], seed: int
    ) -> None:
        self._sources, self._labs, self._offers, self._seed = sources, labs, offers, seed
        self._opening = dict(zip(("source", "policy", "rival"), opening, strict=False))

    def catalog(self) -> dict[str, Any]:
        ids = [*self._sources, *(f"lab:{name}" for name in self._labs.names())]
        return {
            "sources": [{"id": id, "label": id.replace(":", ": ", 1)} for id in ids],
            "policies": [{"id": id, "label": offer.label, "fixed": offer.fixed} for id, offer in self._offers.items()],
            "opening": self._opening,
        }

    def episode(self, question: Question) -> dict[str, Any]:
        source, wish = self._resolve(question)
        episode, model = _played(source, source.revision, wish), wish.model
        notices = [*episode.notices]
        if not model:
            notices.append(NO_MODEL)
        elif question.rival and len(wish.policies) == 1:
            notices.append(f"{self._offers[question.rival].label} is for another number of stops, so it is left out.")
        return describe_episode(episode, model) | {
            "first_episode": source.numbers[0],
            "last_episode": source.numbers[1],
            "live": question.source.startswith("lab:"),
            "parameters": model and whatif.parameters(model),
            "notices": notices,
        }

    def step(self, question: StepQuestion) -> dict[str, Any] | None:
        source, wish = self._resolve(question)
        return describe_step(_played(source, source.revision, wish), question.row)

    def what_if(self, question: Question) -> dict[str, Any] | None:
        _, wish = self._resolve(question)
        by_role = dict(zip(("ours", "rival"), wish.policies, strict=False))
        return whatif.consequences(wish.model, by_role, wish.seed) if wish.model else None

    def warm_up(self) -> None:
        """Load the compiled code while the user reaches for the browser. The page will show any error."""
        question = Question.model_validate(self._opening)
        with suppress(StoplabError):
            self.episode(question)
            self.what_if(question)

    def close(self) -> None:
        self._labs.close()

    def _resolve(self, question: Question) -> tuple[Source, Wish]:
        kind, _, name = question.source.partition(":")
        source = self._labs.watch(name) if kind == "lab" else self._sources.get(question.source)
        if source is None:
            raise StoplabError(f"This dashboard has no source '{name}'. Choose another one.")
        model = whatif.changed(source.model, question.changes) if source.model else None
        policies = self._policies(question, model) if model else ()
        return source, Wish(question.episode, model, policies, question.afresh, self._seed)

    def _policies(self, question: Question, model: Model) -> tuple[Policy, ...]:
        ours = self._policy(question.policy, model)
        if ours.model.stops != model.stops:
            raise StoplabError(f"{ours.name} is for {ours.model.stops} stops, not {model.stops}. Choose another.")
        if question.thresholds is not None:
            ours = _moved(ours, question.thresholds)
        rivals = [self._policy(question.rival, model)] if question.rival else []
        return ours, *(rival for rival in rivals if rival.model.stops == model.stops)

    def _policy(self, id: str, model: Model) -> Policy:
        if id not in self._offers:
            raise StoplabError(f"This dashboard has no policy '{id}'. Choose another one.")
        return _made(self._offers[id], model)


@lru_cache(maxsize=4)
def _played(source: Source, revision: int, wish: Wish) -> Episode:
    """`revision` only keeps the cache from answering for a lab that has moved on."""
    return source.episode(wish)


@lru_cache(maxsize=64)
def _made(offer: Offer, model: Model) -> Policy:
    return offer.make(model)


@lru_cache(maxsize=16)
def _moved(policy: Policy, thresholds: tuple[float, ...]) -> Policy:
    if not isinstance(policy.rule, Thresholds):
        raise StoplabError(f"{policy.name} has no thresholds to move.")
    return replace(policy, rule=policy.rule.model_copy(update={"thresholds": thresholds}), name="your thresholds")
