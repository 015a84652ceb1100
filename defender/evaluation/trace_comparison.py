"""Our policy beside simple rules on recorded traces, each tuned on some episodes and judged on the others.

Rules that make different numbers of false stops cannot be ranked by delay. So each rule, ours too, is also moved to its
lowest level that makes no more false stops on the held-out episodes than ours did, and the delays there are compared.
"""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.evaluation.replay import replay
from stoplab.defender.identification.fitting import identification
from stoplab.defender.identification.quiet_days import THRESHOLDS
from stoplab.defender.identification.runs import Steps, gather, labels_of
from stoplab.defender.problem.compiled import kernel
from stoplab.defender.problem.model import CONTINUE, STOP, Model, regrets
from stoplab.defender.problem.policy import Policy, threshold_policy
from stoplab.defender.problem.rules import cusum_scores
from stoplab.defender.simulator.metrics import estimate
from stoplab.defender.solver.dynamic_programming import solve
from stoplab.traces.trace import Trace

OURS = "stoplab"
FOLDS = 4
ONE_FOLD_FROM = 200_000  # rows
WINDOWS = (3, 8, 20, 60)
ENOUGH_INCIDENTS = 8
_CUSUM = 0  # in place of a window


class Detections(NamedTuple):
    false_stops: int
    delays: np.ndarray  # [incident], in steps; the incident's length if it was missed
    found: np.ndarray  # [incident]

    @classmethod
    def pooled(cls, outcomes: Sequence["Detections"]) -> "Detections":
        stops, delays, found = zip(*outcomes, strict=True)
        return cls(sum(stops), np.concatenate(delays), np.concatenate(found))

    @property
    def delay(self) -> float | None:
        return float(self.delays.mean()) if len(self.delays) else None

    def facts(self) -> dict[str, Any]:
        """As plain values, for JSON."""
        delays = [int(delay) if found else None for delay, found in zip(self.delays, self.found, strict=True)]
        return {"false_stops": self.false_stops, "found": int(self.found.sum()), "delay": self.delay, "delays": delays}


class Contender(NamedTuple):
    name: str
    settings: list[str]  # as tuned, in each fold
    tuned: Detections
    equal: Detections | None  # at no more false stops than ours; None for a given policy, which has no level to move


@dataclass(frozen=True)
class TraceComparison:
    contenders: tuple[Contender, ...]  # ours first
    quiet_steps: int  # held out

    @property
    def incidents(self) -> int:
        return len(self.contenders[0].tuned.delays)

    def table(self) -> tuple[list[str], list[list[str]]]:
        def delay(outcome: Detections | None) -> str:
            return "" if outcome is None or outcome.delay is None else f"{outcome.delay:.2f}"

        rows = [
            [name, str(tuned.false_stops), f"{tuned.found.sum()} of {self.incidents}", delay(tuned), delay(equal)]
            for name, _, tuned, equal in self.contenders
        ]
        return ["policy", "false stops", "found", "delay", "delay at equal false stops"], rows

    @property
    def caption(self) -> str:
        return f"{self.quiet_steps:,} held-out quiet steps. Delays are mean steps; a missed incident counts in full."

    @property
    def verdict(self) -> str:
        if not self.incidents:
            return "The held-out steps have no incidents, which is too few to tell which rule is quicker."
        ours, *others = ((each.name, each.equal.delays) for each in self.contenders if each.equal)
        leads = {name: estimate(delays - ours[1]) for name, delays in others}
        if self.incidents < ENOUGH_INCIDENTS:
            equal = ", ".join(name for name, lead in leads.items() if lead.mean <= 0)
            aside = f" On these, a simple rule is as good as ours: {equal}." if equal else ""
            return f"Too few incidents to tell: {self.incidents}, and it takes {ENOUGH_INCIDENTS}.{aside}"
        name = next((name for name, lead in leads.items() if lead.mean <= lead.margin), None)
        if name:
            return f"A simple rule is as good: at equal false stops, ours leads {name} by {leads[name]} steps."
        name = min(leads, key=lambda name: leads[name].mean)
        return f"Ours is quicker than each simple rule at equal false stops: by {leads[name]} steps than {name}."


class _Rival(NamedTuple):
    """A statistic that adds up each row's increment, over a window or as CUSUM does."""

    label: str
    window: int
    increments: Callable[[Steps], np.ndarray]


def compare_on_traces(
    traces: Trace | Sequence[Trace],
    extra: Callable[[Model], Sequence[Policy]] = lambda _: (),
    *,
    kind: str = "auto",
    channels: Sequence[str] | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> TraceComparison:
    """Compare policies with one stop. `extra` gives more of them to run, from the model of a fold's training part."""
    traces = [traces] if isinstance(traces, Trace) else traces
    channels = gather(traces, channels).channels
    folds, quiet_steps = list(_folds(traces)), 0
    results = []
    for done, (training, held) in enumerate(folds):
        progress(done, len(folds))
        model = identification(training, kind=kind, channels=channels, quiet_days=False).model
        quiet_steps += int((gather(held, channels).intrusion == 0).sum())
        given = [Contender(policy.name, [], _replayed(held, policy, seed), None) for policy in extra(model)]
        results.append(contest(solve(model, seed=seed).policy, training, held) + given)
    return TraceComparison(tuple(map(_pooled, zip(*results, strict=True))), quiet_steps)


def contest(policy: Policy, training: Sequence[Trace], held: Sequence[Trace]) -> list[Contender]:
    """A policy with one threshold, and the simple rules tuned on `training`, on the `held` traces."""
    model, ours = policy.model, _ours(policy, held)
    fitted, judged = gather(training, model.channels), gather(held, model.channels)
    return [ours, *(_rival(*kind, model, fitted, judged, ours.tuned.false_stops) for kind in _rivals(model))]


def _pooled(folds: Sequence[Contender]) -> Contender:
    equal = [each.equal for each in folds if each.equal]
    settings = [setting for each in folds for setting in each.settings]
    tuned = Detections.pooled([each.tuned for each in folds])
    return Contender(folds[0].name, settings, tuned, Detections.pooled(equal) if equal else None)


def _folds(traces: Sequence[Trace]) -> Iterator[tuple[list[Trace], list[Trace]]]:
    """The training and the held-out traces. The end of an intrusion ends an episode, and a lone episode is halved."""
    numbered, episodes = [], 0
    for trace in traces:
        labels, begins = labels_of(trace), np.zeros(len(trace), int)
        begins[trace.bounds()[:-1]] = begins[1:][(labels[:-1] == 1) & (labels[1:] == 0)] = 1
        if len(traces) == 1 and begins.sum() == 1:
            begins[(labels == 0).sum() // 2] = 1
        numbered.append(replace(trace, episode=episodes + begins.cumsum(), intrusion=labels))
        episodes += int(begins.sum())
    if episodes < 2:
        raise StoplabError("There is too little to hold out. Give two episodes or more, or one with quiet steps.")
    folds = min(FOLDS, episodes)

    def part(fold: int, held: bool) -> list[Trace]:
        return [rows for trace in numbered if len(rows := trace[(trace.episode % folds == fold) == held])]

    for fold in [*range(1, folds), 0][: folds if sum(map(len, traces)) < ONE_FOLD_FROM else 1]:
        yield part(fold, False), part(fold, True)


def _replayed(traces: Sequence[Trace], policy: Policy, seed: int = 0) -> Detections:
    episodes = [episode for trace in traces for episode in replay(trace, policy, seed)]
    incidents = [episode for episode in episodes if episode.intrusion_steps]
    delays = [episode.intrusion_steps if episode.delay is None else episode.delay for episode in incidents]
    found = np.array([episode.delay is not None for episode in incidents], bool)
    return Detections(sum(episode.false_stops for episode in episodes), np.array(delays, int), found)


def _ours(policy: Policy, held: Sequence[Trace]) -> Contender:
    model, tuned, threshold = policy.model, _replayed(held, policy), max(policy.thresholds or [1.0])
    levels = np.append(THRESHOLDS[threshold > THRESHOLDS], threshold)
    equal = _lowest(lambda level: _replayed(held, threshold_policy(model, [level])), levels, tuned.false_stops)
    return Contender(OURS, [f"belief ≥ {threshold:.6g}"], tuned, equal)


def _lowest(outcome: Callable[[float], Detections], levels: np.ndarray, false_stops: int) -> Detections:
    """The outcome at the lowest of the rising `levels` with at most so many false stops."""
    at = bisect.bisect(levels, 0, hi=len(levels) - 1, key=lambda level: outcome(level).false_stops <= false_stops)
    return outcome(levels[at])


def _rivals(model: Model) -> Iterator[tuple[str, list[_Rival]]]:
    """Each kind of rule, from the simplest, with the variants of it to tune."""
    scores, names = cusum_scores(model), model.channels

    def total(group: tuple[str, ...]) -> Callable[[Steps], np.ndarray]:
        return lambda steps: np.maximum(steps.counts[:, [names.index(name) for name in group]], 0).sum(axis=1) * 1.0

    def evidence(steps: Steps) -> np.ndarray:
        variant = np.minimum(steps.stops_taken, len(scores) - 1)
        columns = zip(model.observations.channels, model.observations.layout()[1], steps.counts.T, strict=False)
        return np.sum([scores[variant, first + each.bins(seen)] * (seen >= 0) for each, first, seen in columns], axis=0)

    groups = list(dict.fromkeys([names, *((name,) for name in names)]))
    yield "count-threshold", [_Rival(" + ".join(group), 1, total(group)) for group in groups]
    sums = [(group, window) for group in groups for window in WINDOWS]
    yield "moving-sum", [_Rival(f"{' + '.join(group)} over {window}", window, total(group)) for group, window in sums]
    yield "cusum", [_Rival("log-likelihood ratio", _CUSUM, evidence)]


def _rival(name: str, options: list[_Rival], model: Model, fitted: Steps, judged: Steps, false_stops: int) -> Contender:
    """The variant and level that would have earned most in training. Of equals, the first and the lowest."""
    regret, quiet = regrets(model)[:, :, 0], max(1, (fitted.intrusion == 0).sum())
    per_false_stop = regret[0, STOP] / model.intrusion_probability / quiet

    def cost(outcome: Detections) -> float:
        return outcome.false_stops * per_false_stop + (outcome.delay or 0) * regret[1, CONTINUE]

    def best_level(rival: _Rival) -> tuple[float, float]:
        outcome, levels = _runner(rival, fitted, 100)
        return min((cost(outcome(level)), level) for level in levels)

    (_, level), rival = min(((best_level(rival), rival) for rival in options), key=lambda pair: pair[0][0])
    outcome, levels = _runner(rival, judged, 5000)
    return Contender(name, [f"{rival.label} ≥ {level:.4g}"], outcome(level), _lowest(outcome, levels, false_stops))


def _runner(rival: _Rival, steps: Steps, rungs: int) -> tuple[Callable[[float], Detections], np.ndarray]:
    """The rule's outcome as a function of its level, and rising levels of which the last makes no false stop."""
    increments, begins = rival.increments(steps), np.diff(steps.episode, prepend=-1) != 0
    episode = begins.cumsum() - 1
    lengths = np.bincount(episode, steps.intrusion == 1).astype(int)
    delays = np.empty(len(lengths), np.int64)

    def scan(level: float) -> tuple[int, float]:
        delays[:] = -1
        return _scan(increments, steps.intrusion, episode, rival.window, float(level), delays)

    def outcome(level: float) -> Detections:
        false_stops, found = scan(level)[0], (delays >= 0)[lengths > 0]
        return Detections(false_stops, np.where(found, delays[lengths > 0], lengths[lengths > 0]), found)

    levels = np.geomspace(0.1, np.floor(scan(np.inf)[1]) + 1, rungs)
    return outcome, levels if rival.window == _CUSUM else np.unique(np.ceil(levels))


@kernel
def _scan(
    increments: np.ndarray, labels: np.ndarray, episode: np.ndarray, window: int, level: float, delays: np.ndarray
) -> tuple[int, float]:
    """`replay` for these rules, fast enough to try hundreds of levels. Returns the false stops and the quiet peak."""
    false_stops = fresh = age = 0
    total = peak = 0.0
    for row in range(len(increments)):
        if row and episode[row] != episode[row - 1]:
            total, fresh, age = 0.0, row, 0
        total = max(0.0, total + increments[row] - (increments[row - window] if 0 < window <= row - fresh else 0.0))
        if labels[row] == 0:
            peak = max(peak, total)
        if total >= level:
            false_stops += labels[row] == 0
            if labels[row] == 1 and delays[episode[row]] < 0:
                delays[episode[row]] = age
            total, fresh = 0.0, row + 1
        age += labels[row] == 1
    return false_stops, peak
