"""Choosing a model's kind and size by how well it predicts runs that it was not fitted to."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from stoplab.defender.identification.chain import SAMPLE, RegimeChain, log_likelihoods
from stoplab.defender.identification.kinds import KINDS, Design, are_scarce, fit_quiet, fit_rest
from stoplab.defender.identification.runs import Runs
from stoplab.defender.simulator.metrics import estimate

FOLDS = 3
LOADS = (1, 2, 3, 4, 6)
LEVELS = (1, 2, 4, 6)
SCRIPTS = (1, 4, 8)
NEGLIGIBLE = 0.002  # log-likelihood a step


@dataclass(frozen=True)
class Trial:
    """A design's log-likelihood on each held-out run."""

    design: Design
    quiet: np.ndarray
    intrusions: np.ndarray
    rows: int

    @property
    def score(self) -> float:
        """The log-likelihood a step."""
        return float(self.quiet.sum() + self.intrusions.sum()) / self.rows

    def margin(self, other: "Trial") -> float:
        """Half the width of the 95% interval of the difference between the two scores."""
        gaps = (self.quiet - other.quiet, self.intrusions - other.intrusions)
        return math.hypot(*(len(gap) * estimate(gap).margin for gap in gaps if len(gap) > 1)) / self.rows

    def beats(self, other: "Trial", margins: float) -> bool:
        return self.score - other.score > max(NEGLIGIBLE, margins * self.margin(other))


@dataclass(frozen=True)
class Choice:
    design: Design
    reason: str
    trials: tuple[Trial, ...] = ()  # the best of each kind tried


def choose(quiet: Runs, intrusions: Runs, kind: str = "auto") -> Choice:
    """The simplest design of that kind, or of any, which no other clearly beats."""
    scarce = are_scarce(quiet, intrusions)
    if kind != "auto":
        kinds, reason = [kind], "it was asked for"
    elif scarce:
        kinds, reason = ["phases"], "the intrusions are too few to stand for all, and it allows for others"
    elif min(len(quiet), len(intrusions)) < 2:
        return Choice(Design("plain"), "there is too little to hold out")
    else:
        kinds = [each for each in KINDS if each != "stops" or quiet.steps.variants > 1]
        reason = "no other kind clearly beats it on held-out episodes"
    if len(quiet) < 2:
        return Choice(Design(kinds[0]), reason)
    validation = _CrossValidation(quiet.thinned(SAMPLE), intrusions.thinned(SAMPLE // 2), scarce)
    trials = tuple(map(validation.best_of, kinds))
    return Choice(_simplest(trials, margins=1).design, reason, trials)


def _simplest(trials: Sequence[Trial], margins: float = 0.5) -> Trial:
    """The first trial that the best does not beat. Between sizes of one kind, about one standard error is enough."""
    best = max(trials, key=lambda trial: trial.score)
    return next(trial for trial in trials if not best.beats(trial, margins))


def _best_size(trials: Iterable[Trial]) -> Trial:
    """Try ever larger designs until two in a row have gained nothing."""
    tried: list[Trial] = []
    for trial in trials:
        tried.append(trial)
        if len(tried) > 2 and all(_simplest(tried) is not late for late in tried[-2:]):
            break
    return _simplest(tried)


class _CrossValidation:
    def __init__(self, quiet: Runs, intrusions: Runs, scarce: bool) -> None:
        folds = min(FOLDS, len(quiet), len(intrusions) if len(intrusions) > 1 else FOLDS)
        # With much data, one fold tells the designs apart.
        used = range(folds if quiet.rows + intrusions.rows < SAMPLE else 1)
        self._quiet = [quiet.split(fold, folds) for fold in used]
        self._intrusions = [intrusions.split(fold, folds) for fold in used] if len(intrusions) > 1 else []
        self._scarce = scarce
        self._chains = cache(lambda design: [fit_quiet(design, fitted) for fitted, _ in self._quiet])

    def best_of(self, kind: str) -> Trial:
        if kind not in ("joint", "phases", "regimes"):
            return self._trial(Design(kind))
        best = _best_size(self._quiet_trial(Design(kind, loads)) for loads in LOADS)
        if not self._intrusions or (self._scarce and kind == "phases"):
            # With few incidents, further phases would learn the harmless traffic that ran during them.
            return best if self._scarce else replace(best, design=replace(best.design, levels=2))
        best = _best_size(self._trial(replace(best.design, levels=levels)) for levels in LEVELS)
        if kind == "joint" or self._scarce:
            return best
        trials = [best, *(self._trial(replace(best.design, script=script)) for script in SCRIPTS)]
        return _simplest(trials)

    def _quiet_chains(self, design: Design) -> list[RegimeChain]:
        return self._chains(Design("regimes" if design.kind == "phases" else design.kind, design.loads))

    def _quiet_trial(self, design: Design) -> Trial:
        pairs = zip(self._quiet_chains(design), self._quiet, strict=True)
        scores = [log_likelihoods(chain, held) for chain, (_, held) in pairs]
        return Trial(design, np.concatenate(scores), np.zeros(0), sum(held.rows for _, held in self._quiet))

    def _trial(self, design: Design) -> Trial:
        if not self._intrusions:
            return self._quiet_trial(design)
        scores, rows = [], 0
        for chain, quiet, intrusions in zip(self._quiet_chains(design), self._quiet, self._intrusions, strict=True):
            scores.append(fit_rest(design, chain, quiet[0], intrusions[0]).log_likelihoods(quiet[1], intrusions[1]))
            rows += quiet[1].rows + intrusions[1].rows
        calm, active = zip(*scores, strict=True)
        return Trial(design, np.concatenate(calm), np.concatenate(active), rows)
