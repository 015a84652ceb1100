"""The paper's five measures of an episode, and their means with confidence intervals."""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from stoplab.common.errors import StoplabError
from stoplab.defender.problem.compiled import inlined, kernel
from stoplab.defender.problem.model import CONTINUE, STOP, Model
from stoplab.defender.problem.observations import Floats, Integers

Value = TypeVar("Value")

NEVER = -1  # the row of a stop that was not taken


class Metrics(NamedTuple, Generic[Value]):
    reward: Value
    length: Value  # rows
    interrupted: Value  # the last stop came, and not before the intrusion's first row
    early_stop: Value  # some stop came before the intrusion's first row
    intrusion_duration: Value  # rows of intrusion


class Estimate(NamedTuple):
    mean: float
    margin: float  # half the width of the 95% interval; infinite for a single sample

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.margin:.3f}"

    @property
    def interval(self) -> tuple[float, float] | None:
        return (self.mean - self.margin, self.mean + self.margin) if math.isfinite(self.margin) else None


class Moments(NamedTuple):
    """A summary of samples along their last axis, which merges with others without loss of precision."""

    samples: int
    mean: Floats
    squares: Floats  # the sum of squared deviations

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        return cls(values.shape[-1], values.mean(axis=-1), values.var(axis=-1) * values.shape[-1])

    def merge(self, other: "Moments") -> "Moments":
        total, gap = self.samples + other.samples, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * (self.samples * other.samples / total)
        return Moments(total, self.mean + gap * (other.samples / total), squares)

    def estimate(self, *index: int) -> Estimate:
        freedom = self.samples - 1
        margin = (
            stdtrit(freedom, 0.975) * math.sqrt(self.squares[index] / freedom / self.samples) if freedom else math.inf
        )
        return Estimate(float(self.mean[index]), float(margin))


def estimate(samples: ArrayLike) -> Estimate:
    """The mean of independent samples, with its 95% interval."""
    return Moments.of(np.asarray(samples, dtype=float).reshape(1, -1)).estimate(0)


class Episodes(NamedTuple):
    starts: Integers  # [episode], the intrusion's first row, which may lie past the episode's end
    stop_rows: Integers  # [episode, stop], in the order taken, or NEVER
    rows: Integers  # [episode]


@inlined
def _discounted(discount: float, first: int, end: int) -> float:
    """The sum of discount ** row over the rows from `first` up to `end`."""
    if end <= first:
        return 0.0
    if discount == 1:
        return float(end - first)
    return (discount ** float(first) - discount ** float(end)) / (1 - discount)


@kernel
def _tally(rewards: Floats, discount: float, episodes: Episodes, metrics: Floats) -> None:
    stops = rewards.shape[2]
    for episode in range(len(episodes.starts)):
        start, rows = episodes.starts[episode], episodes.rows[episode]
        reward, first = 0.0, 0
        for taken in range(stops):
            level, stop = stops - 1 - taken, episodes.stop_rows[episode, taken]
            end = rows if stop == NEVER else stop
            reward += rewards[0, CONTINUE, level] * _discounted(discount, first, end if end < start else start)
            reward += rewards[1, CONTINUE, level] * _discounted(discount, first if first > start else start, end)
            if stop == NEVER:
                break
            reward += rewards[int(stop >= start), STOP, level] * (1.0 if discount == 1 else discount ** float(stop))
            first = stop + 1
        metrics[0, episode] = reward
        metrics[1, episode] = rows
        metrics[2, episode] = episodes.stop_rows[episode, stops - 1] >= start
        metrics[3, episode] = NEVER < episodes.stop_rows[episode, 0] < start
        metrics[4, episode] = rows - start if rows > start else 0


def measure(model: Model, episodes: Episodes) -> Metrics[Floats]:
    """Each metric of each episode."""
    metrics = np.empty((len(Metrics._fields), len(episodes.starts)))
    _tally(model.reward_table, float(model.discount), episodes, metrics)
    return Metrics(*metrics)


def score(model: Model, intrusion_start: int | None, stop_rows: Sequence[int], rows: int) -> Metrics[float]:
    """The metrics of one recorded episode of `rows` rows, counted from 0. Rows after the last stop do not count."""
    if len(stop_rows) > model.stops or not all(0 <= row < rows for row in stop_rows) or any(np.diff(stop_rows) < 0):
        raise StoplabError(f"An episode has at most {model.stops} stops, in the order of its rows 0 to {rows - 1}.")
    stops = np.full((1, model.stops), NEVER)
    stops[0, : len(stop_rows)] = stop_rows
    length = stop_rows[-1] + 1 if len(stop_rows) == model.stops else rows
    episode = Episodes(np.array([rows if intrusion_start is None else intrusion_start]), stops, np.array([length]))
    return Metrics(*(float(values[0]) for values in measure(model, episode)))
