"""Traces cut into runs: stretches of steps that are all quiet, or all of one intrusion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stoplab.common.errors import StoplabError, choices
from stoplab.defender.identification.bins import Bins
from stoplab.defender.problem.observations import MAX_CHANNELS
from stoplab.defender.problem.replayer import is_gap
from stoplab.traces.trace import MISSING, Trace

LONGEST = 3000  # steps; a longer run is cut, so that part of it can be held out
LEAD = 32  # quiet steps before an intrusion that tell which regime it began in
MAX_VARIANTS = 8


@dataclass(frozen=True, eq=False)
class Steps:
    """The rows of several traces, end to end, without those in which nothing was observed."""

    channels: tuple[str, ...]
    counts: np.ndarray  # [row, channel]
    intrusion: np.ndarray
    stops_taken: np.ndarray
    actions: np.ndarray  # a number for each of the attacker's actions
    episode: np.ndarray  # numbered through all the traces
    trace: np.ndarray

    @cached_property
    def bins(self) -> Bins:
        return Bins.covering(int(self.counts.max()))

    @cached_property
    def symbols(self) -> np.ndarray:
        return self.bins.index(self.counts).astype(np.int16)

    @cached_property
    def variants(self) -> int:
        """How many different numbers of stops in force get tables of their own."""
        return min(int(self.stops_taken.max()) + 1, MAX_VARIANTS)


@dataclass(frozen=True, eq=False)
class Runs:
    steps: Steps
    start: np.ndarray
    end: np.ndarray
    lead: np.ndarray  # where the quiet steps before an intrusion begin
    continued: np.ndarray  # whether it is a later piece of a run that was cut

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Runs":
        return Runs(self.steps, self.start[chosen], self.end[chosen], self.lead[chosen], self.continued[chosen])

    @property
    def rows(self) -> int:
        return int((self.end - self.start).sum())

    @property
    def onsets(self) -> int:
        return int((~self.continued).sum())

    @cached_property
    def ages(self) -> np.ndarray:
        """For each row of each run, how many came before it in the run."""
        lengths = self.end - self.start
        return np.arange(self.rows) - np.repeat(lengths.cumsum() - lengths, lengths)

    @cached_property
    def index(self) -> np.ndarray:
        return np.repeat(self.start, self.end - self.start) + self.ages

    @property
    def leads(self) -> "Runs":
        return replace(self, start=self.lead, end=self.start)

    def in_pieces(self, longest: int = LONGEST) -> "Runs":
        """These runs, with each that is longer than `longest` cut into equal pieces."""
        lengths = self.end - self.start
        pieces = -(-lengths // longest)
        run = np.repeat(np.arange(len(self)), pieces)
        nth = np.arange(len(run)) - np.repeat(pieces.cumsum() - pieces, pieces)
        start, end = (self.start[run] + lengths[run] * edge // pieces[run] for edge in (nth, nth + 1))
        return Runs(self.steps, start, end, np.where(nth > 0, start, self.lead[run]), nth > 0)

    def in_stretches(self, longest: int) -> "Runs":
        """As `in_pieces`, for quiet runs: nothing is special about their first step, so each piece is a run."""
        pieces = self.in_pieces(longest)
        return replace(pieces, continued=np.zeros(len(pieces), bool))

    def thinned(self, rows: int) -> "Runs":
        """Runs from all over, with about `rows` rows at most."""
        if self.rows <= rows:
            return self
        # At random, not every n-th: attackers may take turns.
        chosen = np.random.default_rng(0).permutation(len(self))[: max(4, len(self) * rows // self.rows)]
        return self[np.sort(chosen)]

    def split(self, fold: int, folds: int) -> tuple["Runs", "Runs"]:
        """The runs to fit, and those held out. Each `folds` runs in a row are dealt out among the folds."""
        order = np.random.default_rng(0).permuted(np.tile(np.arange(folds), (len(self) // folds + 1, 1)), axis=1)
        held = order.ravel()[: len(self)] == fold
        return self[~held], self[held]

    def histograms(self, labels: np.ndarray | int = 0, size: int = 1) -> np.ndarray:
        """[channel, label, bin], for `labels` of the rows `index` that are below `size`."""
        width = len(self.steps.bins) + 1
        cells = self.steps.symbols[self.index].T.astype(int) + 1 + labels * width
        tallies = [np.bincount(channel, minlength=size * width) for channel in cells]
        return np.reshape(tallies, (-1, size, width))[..., 1:].astype(float)


def observed_channels(trace: Trace) -> list[str]:
    return [name for name, column in zip(trace.channels, trace.counts.T, strict=True) if (column != MISSING).any()]


def counts_of(trace: Trace, channels: Sequence[str]) -> np.ndarray:
    """The trace's counts of these channels, in this order."""
    for name in channels:
        if name not in trace.channels:
            raise StoplabError(f"A trace lacks the channel '{name}', which is needed. {choices(name, trace.channels)}")
    return np.ascontiguousarray(trace.counts[:, [trace.channels.index(name) for name in channels]])


def gather(traces: Sequence[Trace], channels: Sequence[str] | None = None) -> Steps:
    """Without `channels`, every channel that some trace observed."""
    if not channels:
        channels = [name for trace in traces for name in observed_channels(trace)]
    channels = tuple(dict.fromkeys(channels))
    if len(channels) > MAX_CHANNELS:
        raise StoplabError(f"{len(channels)} channels are over the limit of {MAX_CHANNELS}. Choose with --channel.")
    parts, episodes = [], 0
    for number, trace in enumerate(traces):
        lengths, none = np.diff(trace.bounds()), np.zeros(len(trace), int)
        actions = none.astype(object) if trace.attacker_action is None else trace.attacker_action
        episode = np.repeat(np.arange(len(lengths)) + episodes, lengths)
        parts.append((counts_of(trace, channels), trace.labels, trace.stops_in_force, actions, episode, none + number))
        episodes += len(lengths)
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    if not columns or not (observed := ~is_gap(columns[0])).any():
        raise StoplabError("There are no counts to work on. Give a trace with at least one observed step.")
    numbers: dict[object, int] = {}
    columns[3] = np.array([numbers.setdefault(action, len(numbers)) for action in columns[3].tolist()])
    return Steps(channels, *(column[observed] for column in columns))


def cut(steps: Steps, longest: int | None = None) -> tuple[Runs, Runs]:
    """The quiet runs, of `longest` steps at most, and the intrusions. Rows without a label belong to neither."""
    changes = np.flatnonzero((np.diff(steps.episode) != 0) | (np.diff(steps.intrusion) != 0)) + 1
    start, end = np.r_[0, changes], np.r_[changes, len(steps.episode)]
    label = steps.intrusion[start]
    led = np.r_[False, (label[:-1] == 0) & (np.diff(steps.episode[start]) == 0)]
    lead = np.where(led, np.maximum(np.roll(start, 1), start - LEAD), start)
    whole = Runs(steps, start, end, lead, np.zeros(len(start), bool))
    quiet = whole[label == 0]
    return quiet.in_stretches(longest or min(LONGEST, max(100, quiet.rows // 16))), whole[label == 1].in_pieces()
