"""Stopping rules: what a policy does with each row. A list by stops left begins with the entry for one stop left."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from stoplab.common.errors import StoplabError, choices
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import MISSING, Floats, Integers

if TYPE_CHECKING:
    from stoplab.defender.problem.belief import Filter

Counts = Mapping[str, int | None]
Probability = Annotated[float, Field(ge=0, le=1)]

MAX_WINDOW = 100_000


class Player(Protocol):
    """A rule at work, or a user's own policy. `counts` has each channel's count by name, and None if it is missing.

    One that randomizes may show the probability of its last decision in an attribute `stop_probability`.
    """

    def reset(self, seed: int) -> None: ...

    def act(self, counts: Counts, belief: float, stops_left: int) -> bool: ...


class Rule(BaseModel):
    """Its fields are what a policy file stores."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    def check(self, model: Model) -> None:
        """Raise a StoplabError if the rule does not fit the model."""

    def own_filter(self, model: Model) -> "Filter | None":
        """The filter to run, if it is not the model's."""
        return None

    def with_stops(self, stops: int) -> "Rule | None":
        """The same strategy for fewer stops, if the rule holds one."""
        return None

    @abstractmethod
    def player(self, model: Model) -> Player: ...


def check_length(entries: tuple[Any, ...], model: Model) -> None:
    if len(entries) != model.stops:
        raise StoplabError(
            f"The rule has {len(entries)} entries for a model with {model.stops} stops. Give one a stop."
        )


def odds(belief: float) -> float:
    """Finite even for a belief of 1, which stands for any that rounds to it."""
    return belief / max(1 - belief, 2.0**-53)


class BeliefRule(Rule):
    """A rule that looks at the belief alone."""

    @abstractmethod
    def stop_probability(self, belief: float, stops_left: int) -> float: ...

    def player(self, model: Model) -> Player:
        return _BeliefPlayer(self)


class _BeliefPlayer:
    def __init__(self, rule: BeliefRule) -> None:
        self._probability = rule.stop_probability
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._seed, self.stop_probability = seed, 0.0
        self._random: np.random.Generator | None = None

    def act(self, counts: Counts, belief: float, stops_left: int) -> bool:
        self.stop_probability = chance = self._probability(belief, stops_left)
        if 0 < chance < 1:
            self._random = self._random or np.random.default_rng(self._seed)
            return self._random.random() < chance
        return chance == 1


class Thresholds(BeliefRule):
    """Stop when the belief reaches the threshold. With a `sharpness`, stop at random by the paper's smooth rule."""

    kind: Literal["thresholds"] = "thresholds"
    thresholds: tuple[Probability, ...]
    sharpness: Annotated[float, Field(gt=0)] | None = None

    def check(self, model: Model) -> None:
        check_length(self.thresholds, model)

    def stop_probability(self, belief: float, stops_left: int) -> float:
        threshold = self.thresholds[stops_left - 1]
        if self.sharpness is None or belief == 0 or threshold == 0:
            return float(belief >= threshold)
        return (1 + math.tanh(self.sharpness * (math.log(odds(belief)) - math.log(odds(threshold))) / 2)) / 2


class StoppingSets(BeliefRule):
    """Stop when the belief lies in one of the intervals, for the rare problem that no threshold solves."""

    kind: Literal["stopping-sets"] = "stopping-sets"
    sets: tuple[tuple[tuple[Probability, Probability], ...], ...]

    def check(self, model: Model) -> None:
        check_length(self.sets, model)
        if any((np.diff(np.ravel(intervals)) < 0).any() for intervals in self.sets):
            raise StoplabError("The intervals of a stopping set must be in rising order, and must not overlap.")

    def stop_probability(self, belief: float, stops_left: int) -> float:
        return float(any(low <= belief and (belief < high or high == 1) for low, high in self.sets[stops_left - 1]))


class MovingSum(Rule):
    """Stop when the channels' counts over the last `window` rows reach the level. Window 1 is a count threshold."""

    kind: Literal["moving-sum"] = "moving-sum"
    channels: Annotated[tuple[str, ...], Field(min_length=1)]
    window: Annotated[int, Field(ge=1, le=MAX_WINDOW)] = 1
    levels: tuple[float, ...]

    def check(self, model: Model) -> None:
        check_length(self.levels, model)
        for name in self.channels:
            if name not in model.channels:
                raise StoplabError(f"The model has no channel '{name}'. {choices(name, model.channels)}")

    def player(self, model: Model) -> Player:
        return _SumPlayer(self)

    def increments(self, model: Model, counts: Integers, stops_in_force: Integers) -> Floats:
        """What each of the rows [row, the model's channel] adds to the statistic."""
        return np.maximum(counts[:, [model.channels.index(name) for name in self.channels]], 0).sum(axis=1) * 1.0


class _SumPlayer:
    def __init__(self, rule: MovingSum) -> None:
        self._rule = rule
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._recent, self.statistic = deque([0] * self._rule.window), 0

    def act(self, counts: Counts, belief: float, stops_left: int) -> bool:
        self._recent.append(sum(counts[name] or 0 for name in self._rule.channels))
        self.statistic += self._recent[-1] - self._recent.popleft()
        return self.statistic >= self._rule.levels[stops_left - 1]


class Cusum(Rule):
    """Page's test: add up each row's log-likelihood ratio, never going below 0, and stop when it reaches the level."""

    kind: Literal["cusum"] = "cusum"
    levels: tuple[float, ...]

    def check(self, model: Model) -> None:
        check_length(self.levels, model)

    def player(self, model: Model) -> Player:
        return CusumPlayer(self, model)

    def increments(self, model: Model, counts: Integers, stops_in_force: Integers) -> Floats:
        return CusumPlayer(self, model).log_ratio(counts.T, np.minimum(stops_in_force, model.observations.variants - 1))


def cusum_scores(model: Model) -> Floats:
    """The log-likelihood ratios [stops taken, bin of any channel], taking rows and channels as independent."""
    likelihoods = model.observations.marginal().likelihoods()
    return np.log(likelihoods[..., 1] / likelihoods[..., 0])


class CusumPlayer:
    stops_in_force = 0  # in the row to come; its `Defender` knows

    def __init__(self, rule: Cusum, model: Model) -> None:
        self._levels, self._scores = rule.levels, cusum_scores(model)
        self._channels = list(zip(model.observations.channels, model.observations.layout()[1], strict=False))
        self.reset(0)

    def reset(self, seed: int) -> None:
        self.statistic = 0.0

    def act(self, counts: Counts, belief: float, stops_left: int) -> bool:
        row = [MISSING if count is None else count for count in counts.values()]
        step = self.log_ratio(row, min(self.stops_in_force, len(self._scores) - 1))
        self.statistic = max(0.0, self.statistic + float(step))
        return self.statistic >= self._levels[stops_left - 1]

    def log_ratio(self, by_channel: Any, variant: Any) -> Any:
        """Of one row, or of many at once."""
        columns = zip(self._channels, by_channel, strict=True)
        return sum(self._scores[variant, first + each.bins(seen)] * (seen >= 0) for (each, first), seen in columns)


class Privileged(Rule):
    """A rule that is told something other than the counts. `Defender.observe` applies it."""

    def player(self, model: Model) -> Player:
        raise StoplabError("This rule needs more than the counts. Run it through a Defender.")


class UpperBound(Privileged):
    """Sees the true state."""

    kind: Literal["upper-bound"] = "upper-bound"


class Ips(Privileged):
    """The IPS alone: every `packets` packets that it drops count as a stop."""

    kind: Literal["ips"] = "ips"
    packets: Annotated[int, Field(ge=1)] = 100


class Custom(Rule):
    """A user's own object. It is never stored in a file."""

    kind: Literal["custom"] = "custom"
    agent: Any

    def check(self, model: Model) -> None:
        if not all(callable(getattr(self.agent, method, None)) for method in ("reset", "act")):
            raise StoplabError("A policy object needs the methods reset(seed) and act(counts, belief, stops_left).")

    def player(self, model: Model) -> Player:
        return self.agent
