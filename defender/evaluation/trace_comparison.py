"""Our policy beside simple rules on recorded traces, each tuned on some episodes and judged on the others.

Rules that make different numbers of false stops cannot be ranked by delay. So each rule, ours too, is also moved to its
lowest level that makes no more false stops on the held-out episodes than ours did, and the delays there are compared.
"""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.evaluation.baselines import TUNED
from stoplab.defender.evaluation.replay import replay
from stoplab.defender.identification.fitting import identification
from stoplab.defender.identification.runs import counts_of, gather
from stoplab.defender.learner.tuning import CountRule, best_rule
from stoplab.defender.problem.fit import check_fit
from stoplab.defender.problem.model import CONTINUE, STOP, Model, regrets
from stoplab.defender.problem.policy import Policy, threshold_policy
from stoplab.defender.problem.replayer import THRESHOLDS, count_stops, intrusion_ages, is_gap
from stoplab.defender.problem.rules import MovingSum
from stoplab.defender.simulator.metrics import estimate
from stoplab.defender.solver.dynamic_programming import solve
from stoplab.traces.trace import Trace

OURS = "stoplab"
FOLDS = 4
ONE_FOLD_FROM = 200_000  # rows
ENOUGH_INCIDENTS = 8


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
            asides = [
                f" On these, a simple rule is {how} ours: {names}."
                for sign, how in ((-1, "quicker than"), (0, "as good as"))
                if (names := ", ".join(name for name, lead in leads.items() if np.sign(lead.mean) == sign))
            ]
            return f"Too few incidents to tell: {self.incidents}, of {ENOUGH_INCIDENTS} needed.{''.join(asides)}"
        name = min(leads, key=lambda name: leads[name].mean + leads[name].margin)
        if (lead := leads[name]).mean < -lead.margin:
            return f"Ours is slower: at equal false stops, {name} is quicker by {lead._replace(mean=-lead.mean)} steps."
        if name := next((name for name, lead in leads.items() if lead.mean <= lead.margin), ""):
            return f"A simple rule is as good at equal false stops: {name}'s delay minus ours is {leads[name]} steps."
        name = min(leads, key=lambda name: leads[name].mean)
        return f"Ours is quicker than each simple rule at equal false stops. {name} is {leads[name]} steps behind."


def compare_on_traces(
    traces: Trace | Sequence[Trace],
    extra: Callable[[Model], Sequence[Policy]] = lambda _: (),
    *,
    kind: str = "auto",
    channels: Sequence[str] | None = None,
    seed: int = 0,
    force: bool = False,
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
        policies = extra(model)
        for policy, trace in product(policies, training):
            check_fit(policy.model, trace.conditions, force)
        given = [Contender(policy.name, [], _replayed(held, policy, seed), None) for policy in policies]
        results.append(contest(solve(model, seed=seed).policy, training, held) + given)
    return TraceComparison(tuple(map(_pooled, zip(*results, strict=True))), quiet_steps)


def contest(policy: Policy, training: Sequence[Trace], held: Sequence[Trace]) -> list[Contender]:
    """A policy with one threshold, and the simple rules tuned on `training`, on the `held` traces."""
    model, ours = policy.model, _ours(policy, held)
    fitted, judged = _Recorded(training, model), _Recorded(held, model)
    return [ours, *(_rival(name, model, fitted, judged, ours.tuned.false_stops) for name in TUNED)]


def _pooled(folds: Sequence[Contender]) -> Contender:
    equal = [each.equal for each in folds if each.equal]
    settings = [setting for each in folds for setting in each.settings]
    tuned = Detections.pooled([each.tuned for each in folds])
    return Contender(folds[0].name, settings, tuned, Detections.pooled(equal) if equal else None)


def _folds(traces: Sequence[Trace]) -> Iterator[tuple[list[Trace], list[Trace]]]:
    """The training and the held-out traces. The end of an intrusion ends an episode, and a lone episode is halved."""
    numbered, episodes = [], 0
    for trace in traces:
        labels, begins = trace.labels, np.zeros(len(trace), int)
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
    episodes = [episode for trace in traces for episode in replay(trace, policy, seed, force=True)]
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


class _Recorded:
    """Traces laid out for `count_stops`."""

    def __init__(self, traces: Sequence[Trace], model: Model) -> None:
        self._model, self.steps = model, gather(traces, model.channels)
        ages, lengths = map(np.concatenate, zip(*map(intrusion_ages, traces), strict=True))
        self._ages = ages[~np.concatenate([is_gap(counts_of(trace, model.channels)) for trace in traces])]
        self._lengths, self._first_stops = lengths, np.empty_like(lengths)

    def trial(self, rule: CountRule, rungs: int) -> tuple[Callable[[float], Detections], np.ndarray]:
        """The rule's results as a function of its level, and rising levels of which the last makes no false stop."""
        steps, window, incidents = self.steps, getattr(rule, "window", 0), self._lengths > 0
        increments = rule.increments(self._model, steps.counts, steps.stops_taken)

        def scan(level: float) -> tuple[int, float]:
            return count_stops(increments, steps.intrusion, steps.episode, window, float(level), self._first_stops)

        def outcome(level: float) -> Detections:
            false_stops, rows = scan(level)[0], self._first_stops[incidents]
            return Detections(false_stops, np.where(rows >= 0, self._ages[rows], self._lengths[incidents]), rows >= 0)

        levels = np.geomspace(0.1, np.floor(scan(np.inf)[1]) + 1, rungs)
        return outcome, np.unique(np.ceil(levels)) if window else levels


def _rival(name: str, model: Model, fitted: _Recorded, judged: _Recorded, false_stops: int) -> Contender:
    """The variant and level that would have earned most in training."""
    regret, quiet = regrets(model)[:, :, 0], max(1, (fitted.steps.intrusion == 0).sum())
    per_false_stop = regret[0, STOP] / model.intrusion_probability / quiet

    def cost(outcome: Detections) -> float:
        return outcome.false_stops * per_false_stop + (outcome.delay or 0) * regret[1, CONTINUE]

    def screen(rule: CountRule) -> tuple[float, float]:
        outcome, levels = fitted.trial(rule, 100)
        return min((cost(outcome(level)), level) for level in levels)

    rule, level = best_rule(name, model, screen)
    label = "log-likelihood ratio"
    if isinstance(rule, MovingSum):
        label = " + ".join(rule.channels) + f" over {rule.window}" * (rule.window > 1)
    outcome, levels = judged.trial(rule, 5000)
    return Contender(name, [f"{label} ≥ {level:.4g}"], outcome(level), _lowest(outcome, levels, false_stops))
