"""What the defender observes: counts on named channels, emitted by a hidden Markov chain of regimes.

The chain has quiet regimes and intrusion regimes, numbered in that order. Channels are independent given the regime,
and their distributions may change with the stops taken. The paper's model has one regime of each kind; more of them
give mixtures, dependence between channels and dependence over time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stoplab.common.errors import StoplabError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MISSING = -1  # the count of a channel whose sensor was down
MAX_CHANNELS = 64
MAX_REGIMES = 512
MAX_COUNT = 10**12
SUM_TOLERANCE = 1e-4  # room for probabilities that were rounded when written
STATES = ("no_intrusion", "intrusion")
UNLIKELIEST = 1e-60  # stands in for a likelihood ratio of zero, so that no count leaves the belief undefined


class InvalidModel(StoplabError):
    """A value that no model may have. `place` is its path in a model file."""

    def __init__(self, place: Sequence[str | int], problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, place))}: {problem}")
        self.place, self.problem = tuple(place), problem


def place_of(channel: str, stops_taken: int, state: str) -> tuple[str | int, ...]:
    """The path of a channel's probabilities in a model file."""
    variant = ("after_stops", stops_taken - 1) if stops_taken else ()
    return ("observations", channel, *variant, state)


def _frozen(values: ArrayLike, dtype: type = np.float64) -> NDArray:
    array: NDArray = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


def _check_distributions(rows: Floats, place: Sequence[str | int]) -> None:
    if not (rows >= 0).all():
        raise InvalidModel(place, f"{rows.min():g} is not a probability. Each must be a number from 0 to 1.")
    sums = np.ravel(rows.sum(axis=-1))
    worst = sums[np.abs(sums - 1).argmax()]
    if abs(worst - 1) > SUM_TOLERANCE:
        raise InvalidModel(place, f"the probabilities sum to {worst:.6g}. They must sum to 1.")


def normalized(rows: Floats) -> Floats:
    return rows / rows.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False, init=False)
class Regimes:
    """How the hidden regime moves. Each row of a matrix is the distribution of the next regime."""

    initial: Floats  # [quiet]
    quiet: Floats  # [quiet, quiet], while no intrusion starts
    onset: Floats  # [quiet, intrusion], in the step in which one starts
    intrusion: Floats  # [intrusion, intrusion]

    def __init__(
        self,
        initial: ArrayLike = (1,),
        quiet: ArrayLike = ((1,),),
        onset: ArrayLike = ((1,),),
        intrusion: ArrayLike = ((1,),),
    ) -> None:
        given = {"initial": initial, "quiet": quiet, "onset": onset, "intrusion": intrusion}
        arrays = {name: _frozen(values) for name, values in given.items()}
        calm, active = len(arrays["initial"]), len(arrays["intrusion"])
        if not (calm and active and calm + active <= MAX_REGIMES):
            raise InvalidModel(["regimes"], f"give one or more of each kind, and at most {MAX_REGIMES} in all.")
        shapes = [(calm,), (calm, calm), (calm, active), (active, active)]
        for (name, array), shape in zip(arrays.items(), shapes, strict=True):
            if array.shape != shape:
                problem = f"has shape {array.shape}, but {calm} quiet and {active} intrusion regimes need {shape}."
                raise InvalidModel(["regimes", name], problem)
            _check_distributions(array, ["regimes", name])
            object.__setattr__(self, name, array)

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of quiet regimes and of intrusion regimes."""
        return len(self.quiet), len(self.intrusion)

    def transition(self, intrusion_probability: float) -> Floats:
        """The matrix of one step over all regimes."""
        quiet, onset, intrusion = map(normalized, (self.quiet, self.onset, self.intrusion))
        p = intrusion_probability
        return np.block([[(1 - p) * quiet, p * onset], [np.zeros_like(onset.T), intrusion]])

    def shares(self, steps: int = 100) -> tuple[Floats, Floats]:
        """The share of each regime in the first `steps` steps of a quiet spell, and of an intrusion."""

        def visits(now: Floats, matrix: Floats) -> Floats:
            total = np.zeros_like(now)
            for _ in range(steps):
                total += now
                now = now @ matrix
            return normalized(total)

        quiet = visits(self.initial, self.quiet)
        return quiet, visits(quiet @ self.onset, self.intrusion)


@dataclass(frozen=True, eq=False, init=False)
class Channel:
    """The distribution of one count.

    Bin `i` holds the counts from `edges[i]` up to the next edge, evenly. The last bin also takes every larger count,
    and is sampled as its edge. Without `edges`, each count from 0 up has its own bin.
    """

    name: str
    table: Floats  # [stops taken, regime, bin]; more stops than the table has take its last entry
    edges: Integers

    def __init__(self, name: str, table: ArrayLike, edges: ArrayLike | None = None) -> None:
        table = _frozen(table)
        if table.ndim != 3 or not table.size:
            raise InvalidModel(["observations", name], "needs probabilities by stops taken, regime and count.")
        edges = _frozen(np.arange(table.shape[2]) if edges is None else edges, np.int64)
        if edges.shape != table.shape[2:] or edges[0] != 0 or (np.diff(edges) <= 0).any() or edges[-1] > MAX_COUNT:
            problem = f"give {table.shape[2]} rising counts, one for each probability, from 0 to at most {MAX_COUNT:,}."
            raise InvalidModel(["observations", name, "edges"], problem)
        for key, value in (("name", name), ("table", table), ("edges", edges)):
            object.__setattr__(self, key, value)

    def after(self, stops_taken: int) -> Floats:
        """The probabilities [regime, bin] once so many stops are in force."""
        return normalized(self.table[min(stops_taken, len(self.table) - 1)])

    def bins(self, counts: ArrayLike) -> Integers:
        """The bin of each count, and -1 for a missing one."""
        return np.searchsorted(self.edges, counts, side="right") - 1


@dataclass(frozen=True, eq=False)
class Observations:
    channels: tuple[Channel, ...]
    regimes: Regimes = field(default_factory=Regimes)

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", tuple(self.channels))
        if not 1 <= len(set(self.names)) == len(self.channels) <= MAX_CHANNELS:
            raise InvalidModel(["observations"], f"give 1 to {MAX_CHANNELS} channels, each with its own name.")
        quiet, active = self.regimes.sizes
        for channel in self.channels:
            place = ["observations", channel.name]
            if channel.table.shape[1] != quiet + active:
                raise InvalidModel(place, f"needs a distribution for each of the {quiet + active} regimes.")
            for taken, table in enumerate(channel.table):
                for state, rows in zip(STATES, np.split(table, [quiet]), strict=True):
                    _check_distributions(rows, place_of(channel.name, taken, state))

    @classmethod
    def plain(cls, channels: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> "Observations":
        """The paper's model, from each channel's probabilities without and with an intrusion."""
        for name, (quiet, intrusion) in channels.items():
            if np.shape(quiet) != np.shape(intrusion):
                raise InvalidModel(["observations", name], "its two lists of probabilities differ in length.")
        return cls(tuple(Channel(name, np.array([pair])) for name, pair in channels.items()))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(channel.name for channel in self.channels)

    @property
    def variants(self) -> int:
        """How many different numbers of stops taken the tables tell apart."""
        return max(len(channel.table) for channel in self.channels)

    @property
    def memoryless(self) -> bool:
        """Whether the state is the only thing hidden, so that the belief in it is a sufficient statistic."""
        return self.regimes.sizes == (1, 1)

    def marginal(self) -> "Observations":
        """The memoryless model with the same long-run distribution on each channel."""
        if self.memoryless:
            return self
        quiet, intrusion = self.regimes.shares()
        mix = np.block([[quiet, np.zeros_like(intrusion)], [np.zeros_like(quiet), intrusion]])
        return Observations(tuple(Channel(each.name, mix @ each.table, each.edges) for each in self.channels))

    def likelihoods(self) -> Floats:
        """Each bin's likelihood relative to its likeliest regime, as [stops taken, bin of any channel, regime].

        A bin that no regime can produce is no evidence for any of them.
        """
        tables = np.array([np.hstack([each.after(taken) for each in self.channels]) for taken in range(self.variants)])
        best = tables.max(axis=1, keepdims=True)
        relative = np.divide(tables, best, out=np.ones_like(tables), where=best > 0)
        return np.ascontiguousarray(np.maximum(relative, UNLIKELIEST).swapaxes(1, 2))

    def layout(self) -> tuple[Integers, Integers]:
        """All channels' edges in one row, and where each channel's begin and the last one's end."""
        edges = [channel.edges for channel in self.channels]
        return np.concatenate(edges), np.cumsum([0, *map(len, edges)])
