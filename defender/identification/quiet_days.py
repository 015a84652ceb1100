"""What each threshold would have done on quiet days that its model never saw. A budget of false stops rests on it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from stoplab.defender.identification.kinds import Design, fit, observations_of
from stoplab.defender.identification.runs import Runs, cut
from stoplab.defender.problem.belief import Filter
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.replayer import THRESHOLDS, false_stops_by_threshold

DAY = 86_400
FOLDS = 4
RATES = (5, 20, 100)  # alerts a minute that the added attacks raise
ATTACKS = 24  # of each rate, on each channel
ATTACKED_CHANNELS = 4
ATTACK_SECONDS = 7200
MOST_A_DAY = 24  # false stops; no lower threshold is tried
MEMORY = 60  # steps in which a filter catches up with one that began earlier


class ThresholdCurve(BaseModel):
    """A rule's results at rising levels."""

    levels: list[float]
    false_stops: list[int]
    delays: list[list[float]]  # [attack, level]: mean steps, counting an attack that is never found at its full length
    found: list[list[float]]  # [attack, level]: the share found


class QuietDays(BaseModel):
    days: float
    attack_steps: int
    attacks: list[tuple[str, int]]  # the channel, and the alerts a minute added to it
    belief: ThresholdCurve
    count: ThresholdCurve  # of a threshold on the sum of a step's counts


def try_quiet_days(model: Model, design: Design, quiet: Runs, intrusions: Runs) -> QuietDays | None:
    """Hold out each day in turn. None if the quiet steps cannot be split."""
    steps, seconds = quiet.steps, model.provenance["step_seconds"]
    days = cut(steps, longest=max(1, min(round(DAY / seconds), quiet.rows // 2)))[0]
    if len(days) < 2:
        return None
    held_out: list[tuple[Filter, np.ndarray]] = []
    for fold in range(folds := min(FOLDS, len(days))):
        fitted, held = days.split(fold, folds)
        sample = fit(design, fitted.in_pieces().thinned(50_000), intrusions.thinned(10_000))
        fold_filter = Filter(replace(model, observations=observations_of(sample, steps.channels, steps.bins)))
        held_out += [(fold_filter, steps.counts[start:end]) for start, end in zip(held.start, held.end, strict=True)]

    span = days.rows * seconds / DAY
    most = MOST_A_DAY * span
    false_stops = np.sum([false_stops_by_threshold(*day, 3 * most / len(days)) for day in held_out], axis=0)
    totals = np.sort(_totals(steps.counts[days.index]))[::-1]
    ranks = np.unique(np.geomspace(1, max(1, min(most, len(totals))), 40).astype(int)) - 1
    levels = np.unique(totals[ranks] + 1)

    length = int(np.clip(ATTACK_SECONDS / seconds, 1, 240))
    attacks = [(channel, rate) for channel in steps.channels[:ATTACKED_CHANNELS] for rate in RATES]
    beliefs, sums = [], []
    for channel, rate in attacks:
        trials = list(_attacked(held_out, steps.channels.index(channel), rate * seconds / 60, length))
        beliefs.append([belief for belief, _ in trials])
        sums.append([total for _, total in trials])
    kept = false_stops < np.inf
    return QuietDays(
        days=span,
        attack_steps=length,
        attacks=attacks,
        belief=_curve(THRESHOLDS[kept], false_stops[kept], beliefs, length),
        count=_curve(levels, np.searchsorted(-totals, -levels, side="right"), sums, length),
    )


def _totals(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts, 0).sum(axis=1)


def _attacked(
    days: list[tuple[Filter, np.ndarray]], channel: int, rate: float, length: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The beliefs and the summed counts during attacks added at random times. Each call draws the same times."""
    times, alerts = np.random.default_rng(0), np.random.default_rng(1)
    room = np.array([max(len(counts) - length, 0) + 1 for _, counts in days])
    for day in times.choice(len(days), ATTACKS, p=room / room.sum()):
        (belief, counts), start = days[day], times.integers(room[day])
        attacked = counts[np.arange(start, start + length) % len(counts)]
        attacked[:, channel] = np.maximum(attacked[:, channel], 0) + alerts.poisson(rate, length)
        belief.reset()
        belief.run(counts[max(0, start - MEMORY) : start])
        yield belief.run(attacked, until=THRESHOLDS[-1]), _totals(attacked)


def _curve(levels: np.ndarray, false_stops: np.ndarray, paths: list[list[np.ndarray]], length: int) -> ThresholdCurve:
    delays = np.array([[np.searchsorted(np.maximum.accumulate(path), levels) for path in each] for each in paths])
    return ThresholdCurve(
        levels=levels.tolist(),
        false_stops=false_stops.astype(int).tolist(),
        delays=delays.mean(axis=1).round(1).tolist(),
        found=(delays < length).mean(axis=1).round(2).tolist(),
    )
