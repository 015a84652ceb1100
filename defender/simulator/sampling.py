"""Exact sampling of a model's episodes.

Each random number is a hash (SplitMix64) of the seed, the episode, the row and the channel. So an episode is the same
in any process or thread, and whatever the policy does: policies meet common random numbers. Distributions are drawn
by Walker's alias method, with probabilities exact to 2^-64.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stoplab.defender.problem.compiled import inlined, kernel, variant
from stoplab.defender.problem.model import Model
from stoplab.defender.problem.observations import Floats, Integers, Observations, normalized

Words = NDArray[np.uint64]
Lane = tuple[np.uint64, np.uint64, np.uint64]  # a channel's first slot, the mask of its slots, and its first bin

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class World(NamedTuple):
    """An observation model laid out for sampling."""

    transitions: Words  # alias tables of the next regime: from each regime, at the onset from each, and the opening one
    tables: Words  # [stops taken, regime, slot of any channel]
    slots: Integers  # where each channel's alias table begins, and the last one ends
    edges: Integers
    offsets: Integers


@inlined
def mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def random_word(key: np.uint64, index: int) -> np.uint64:
    """The number at `index` in the stream that `key` names."""
    return mix(np.uint64(key) + np.uint64(index) * _GOLDEN)


@inlined
def uniform(word: np.uint64) -> float:
    """A number strictly between 0 and 1."""
    return (np.int64(word >> np.uint64(12)) + 0.5) * 2.0**-52


@inlined
def episode_key(seed: int, episode: int) -> np.uint64:
    return random_word(random_word(np.uint64(seed), 1), episode)


@inlined
def draw_start(key: np.uint64, intrusion_probability: float) -> int:
    """The first row of the intrusion: geometric, from 1."""
    return 1 + int(math.log(uniform(random_word(key, -1))) / math.log1p(-intrusion_probability))


@inlined
def _pick(entry: np.uint64, word: np.uint64, mask: np.uint64) -> np.uint64:
    """An entry holds its slot's share in the high bits and its alias in the low ones."""
    return (word if word | mask < entry else entry) & mask


@inlined
def draw_regime(world: World, key: np.uint64, row: int, start: int, regime: int) -> int:
    """The regime of a row, from that of the row before."""
    regimes = world.tables.shape[1]
    origin = 2 * regimes if row == 0 else regimes + regime if row == start else regime
    word, mask = random_word(key, row * len(world.slots)), np.uint64(world.transitions.shape[1] - 1)
    return np.int64(_pick(world.transitions[np.uint64(origin), word & mask], word, mask)).item()


@inlined
def channel_word(world: World, key: np.uint64, row: int, channel: int) -> np.uint64:
    return random_word(key, row * len(world.slots) + channel + 1)


@inlined
def lane_of(world: World, channel: int) -> Lane:
    first, end = world.slots[channel], world.slots[channel + 1]
    return np.uint64(first), np.uint64(end - first - 1), np.uint64(world.offsets[channel])


@inlined
def draw_bin(world: World, word: np.uint64, table: int, regime: int, lane: Lane) -> np.uint64:
    """The place of the drawn bin among all channels' bins. Unsigned indices spare the check for negative ones."""
    first, mask, offset = lane
    return offset + _pick(world.tables[np.uint64(table), np.uint64(regime), first + (word & mask)], word, mask)


@inlined
def draw_count(world: World, word: np.uint64, channel: int, place: np.uint64) -> int:
    """A count in the bin that `word` drew."""
    first, last = world.offsets[channel], world.offsets[channel + 1] - 1
    count = world.edges[place]
    if world.edges[last] > last - first and np.int64(place) < last:
        count += int(uniform(mix(word)) * (world.edges[np.int64(place) + 1] - count))
    return count


@inlined
def draw_row(world: World, key: np.uint64, row: int, regime: int, stops_taken: int, counts: Integers) -> None:
    table = variant(world.tables, stops_taken)
    for channel in range(len(counts)):
        word = channel_word(world, key, row, channel)
        place = draw_bin(world, word, table, regime, lane_of(world, channel))
        counts[channel] = draw_count(world, word, channel, place)


@kernel
def _pair_slots(shares: Floats, aliases: Integers) -> None:
    """Top up each slot whose share is below 1 from one whose share is above. `shares` averages 1 in each row."""
    size = shares.shape[1]
    for row in range(len(shares)):
        donor = 0
        for slot in range(size):
            needy = slot
            while shares[row, needy] < 1 and aliases[row, needy] == needy:
                while donor < size and shares[row, donor] < 1:
                    donor += 1
                if donor == size:
                    break
                aliases[row, needy] = donor
                shares[row, donor] -= 1 - shares[row, needy]
                needy = donor


def _alias_tables(probabilities: Floats) -> Words:
    """The alias table of each distribution along the last axis, padded to a power of two."""
    rows = normalized(probabilities.reshape(-1, probabilities.shape[-1]))
    size = 1 << (rows.shape[1] - 1).bit_length()
    shares = np.zeros((len(rows), size))
    shares[:, : rows.shape[1]] = rows * size
    aliases = np.tile(np.arange(size), (len(rows), 1))
    _pair_slots(shares, aliases)
    high = (np.clip(shares, 0, 1 - 2.0**-53) * 2.0**64).astype(np.uint64) & ~np.uint64(size - 1)
    return (high | aliases.astype(np.uint64)).reshape(*probabilities.shape[:-1], size)


@lru_cache(maxsize=128)
def world_of(observations: Observations) -> World:
    regimes = observations.regimes
    opening = np.concatenate([regimes.initial, np.zeros(regimes.sizes[1])])
    transitions = _alias_tables(np.vstack([regimes.transition(0), regimes.transition(1), opening]))
    variants = range(observations.variants)
    tables = [_alias_tables(np.array([each.after(taken) for taken in variants])) for each in observations.channels]
    slots = np.cumsum([0, *(table.shape[2] for table in tables)])
    return World(transitions, np.concatenate(tables, axis=2), slots, *observations.layout())


@kernel
def _episode_start(seed: int, episode: int, intrusion_probability: float) -> int:
    return draw_start(episode_key(seed, episode), intrusion_probability)


@kernel
def _draw_rows(
    world: World, seed: int, episode: int, start: int, first: int, taken: int, regimes: Integers, counts: Integers
) -> None:
    key = episode_key(seed, episode)
    for index in range(len(counts)):
        regimes[index + 1] = draw_regime(world, key, first + index, start, regimes[index])
        draw_row(world, key, first + index, regimes[index + 1], taken, counts[index])


class Sampler:
    """The rows of one episode: the same that the simulator plays for this seed and episode number."""

    def __init__(self, model: Model, seed: int = 0, episode: int = 0, start: int | None = None) -> None:
        self._world, self._seed, self._episode = world_of(model.observations), seed, episode
        self.start: int = _episode_start(seed, episode, model.intrusion_probability) if start is None else int(start)
        self.row = 0  # the next one to draw
        self._regimes = np.zeros(1, np.int64)  # of the row before the last draw, and of each row in it

    def draw(self, rows: int, stops_taken: int = 0) -> Integers:
        """The counts [row, channel] of the next rows."""
        counts = np.empty((rows, len(self._world.slots) - 1), np.int64)
        self._regimes = np.full(rows + 1, self._regimes[-1])
        _draw_rows(self._world, self._seed, self._episode, self.start, self.row, stops_taken, self._regimes, counts)
        self.row += rows
        return counts

    def put_back(self, rows: int) -> None:
        """Undraw the end of the last draw, to draw it again with other stops in force."""
        self._regimes = self._regimes[: len(self._regimes) - rows]
        self.row -= rows
