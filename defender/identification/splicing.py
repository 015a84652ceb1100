"""Episodes put together from recordings, on which a policy can be scored as if it had defended the lab.

A recording has a few dozen quiet steps before each intrusion, and the scenario a geometric number. So an episode takes
one recorded intrusion with the few steps before it, and ahead of those the next stretch of all the quiet steps. Once
the policy has stopped, rows come from the nearest recording with as many stops in force, as far into its intrusion.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from stoplab.common.errors import StoplabError
from stoplab.defender.identification.runs import Runs

FEWEST_QUIET = 20  # rows with some number of stops in force; with fewer, those with one stop less stand in
OWN_LEAD = 8  # quiet steps that stay with their intrusion, so that the load does not jump as it begins


class Splice(NamedTuple):
    """Where one episode's rows come from."""

    onset: int  # the recorded row in which its intrusion begins
    start: int  # that row's number in the episode
    quiet_end: int  # the place among all quiet rows at which its share of them ends


def stratified_starts(p: float, episodes: int, random: np.random.Generator) -> np.ndarray:
    """First rows of intrusions, one from each of as many equally likely parts of the geometric distribution."""
    shares = (random.permutation(episodes) + random.random(episodes)) / episodes
    return 1 + np.floor(np.log1p(-shares) / np.log1p(-p)).astype(np.int64)


class Splicer:
    """Finds the recorded row for each row of an episode."""

    def __init__(self, quiet: Runs, intrusions: Runs) -> None:
        if not quiet.rows or not intrusions.onsets:
            raise StoplabError("Episodes need both quiet steps and intrusions. Give traces that have both.")
        self.steps, taken = quiet.steps, quiet.steps.stops_taken
        onsets = intrusions.start[~intrusions.continued]
        self.onsets = onsets[taken[onsets] == taken[onsets].min()]
        self._quiet, self._intrusions = quiet.index, intrusions[~intrusions.continued]
        self._longest = int(self._intrusions.ages.max()) + 1
        self._quiet_rows, self._intrusion_rows = cache(self._find_quiet_rows), cache(self._find_intrusion_rows)

    def episodes(self, p: float, count: int, seed: int) -> list[Splice]:
        """The recorded intrusions take turns, and so do the quiet rows."""
        random = np.random.default_rng(seed)
        onsets, starts = np.resize(random.permutation(self.onsets), count), stratified_starts(p, count, random)
        used = np.maximum(starts - OWN_LEAD, 0).cumsum()
        return list(map(Splice, onsets.tolist(), starts.tolist(), used.tolist()))

    def lead_up(self, splice: Splice, steps: int | np.ndarray, stops_taken: int = 0) -> np.ndarray:
        """The recorded quiet rows for the moments `steps` before the intrusion."""
        rows = self._quiet_rows(stops_taken)
        end = np.where(steps <= OWN_LEAD, np.searchsorted(rows, splice.onset), splice.quiet_end + OWN_LEAD)
        return rows[(end - steps) % len(rows)]

    def follow_up(self, onset: int, age: int, stops_taken: int = 0) -> int:
        """The row `age` steps into the intrusion. Past the longest recording, the attacker starts over."""
        age %= self._longest
        rows = self._intrusion_rows(age, stops_taken)
        return int(rows[np.abs(rows - onset - age).argmin()])

    def _find_quiet_rows(self, stops_taken: int) -> np.ndarray:
        return self._with_stops(self._quiet, stops_taken, FEWEST_QUIET)

    def _find_intrusion_rows(self, age: int, stops_taken: int) -> np.ndarray:
        rows = self._intrusions.start + age
        return self._with_stops(rows[rows < self._intrusions.end], stops_taken, 1)

    def _with_stops(self, rows: np.ndarray, stops_taken: int, fewest: int) -> np.ndarray:
        options = (rows[self.steps.stops_taken[rows] == taken] for taken in range(stops_taken, -1, -1))
        return next((chosen for chosen in options if len(chosen) >= fewest), rows)
