"""Bins of counts, and arithmetic on distributions over them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, softmax

from stoplab.defender.problem.observations import normalized

LARGEST = 10**7  # larger counts share the last bin


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin `i` holds the counts from `edges[i]` up to the next edge. The last one has no end."""

    edges: np.ndarray

    @classmethod
    def covering(cls, largest: int) -> "Bins":
        """Bins with room above `largest`: one for each count up to 16, then each an eighth of its count wide."""
        edges = [0]
        while edges[-1] < min(2 * largest + 8, LARGEST):
            edges.append(edges[-1] + max(1, edges[-1] // 8))
        return cls(np.array(edges))

    def __len__(self) -> int:
        return len(self.edges)

    def index(self, counts: ArrayLike) -> np.ndarray:
        """The bin of each count, and -1 for a missing one."""
        return np.searchsorted(self.edges, counts, side="right") - 1

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.edges, append=2 * self.edges[-1] - self.edges[-2])

    @cached_property
    def centres(self) -> np.ndarray:
        return self.edges + (self.widths - 1) / 2

    @property
    def zero(self) -> np.ndarray:
        """The distribution of a count that is always 0."""
        return np.eye(len(self))[0]

    def negative_binomial(self, means: ArrayLike, shape: float) -> np.ndarray:
        """A distribution for each mean, with variance `mean + mean² / shape`."""
        # scipy.stats.nbinom is slow to import, and gives 0 at the centres that are not whole numbers.
        mean, count = np.asarray(means, float)[..., None], self.centres
        log = gammaln(count + shape) - gammaln(count + 1) + count * np.log(mean / (mean + shape))
        return softmax(log + np.log(self.widths), axis=-1)

    def power_law(self, exponent: float) -> np.ndarray:
        return normalized(self.widths / (self.centres + 1) ** exponent)

    @cached_property
    def kernels(self) -> np.ndarray:
        """[kernel, from, to]: a count left where it is, spread to its neighbours, and spread widely."""
        spread = [self.negative_binomial(np.maximum(self.centres, 0.2), shape) for shape in (100, 3)]
        return np.stack([np.eye(len(self)), *spread])

    @cached_property
    def sums(self) -> np.ndarray:
        """[a, b, c]: the probability that a count from bin a plus one from bin b falls in bin c."""
        points = self.edges[:, None] + np.floor(self.widths[:, None] * np.linspace(0.125, 0.875, 4))
        landing = self.index(points[:, None, :, None] + points[None, :, None, :])
        size = len(self)
        cells = np.arange(size * size).reshape(size, size, 1, 1) * size + landing
        return np.bincount(cells.ravel(), minlength=size**3).reshape(size, size, size) / 16

    def adding(self, tables: np.ndarray) -> np.ndarray:
        """[..., from, to]: where a count ends up once a count drawn from `tables` is added to it."""
        return np.tensordot(tables, self.sums, axes=1)

    def scaled(self, tables: np.ndarray, factor: float) -> np.ndarray:
        """The counts of `factor` times as many independent clients: whole copies added, and the rest thinned."""
        whole, share = divmod(factor, 1)
        result = tables @ self._thinning(share)
        for _ in range(int(whole)):
            result = np.einsum("...a,...ab->...b", result, self.adding(tables))
        return result

    def _thinning(self, share: float) -> np.ndarray:
        """[from, to]: where a count ends up if each of its events is kept with probability `share`."""
        if share == 0:
            return np.tile(self.zero, (len(self), 1))
        kept, lost = self.centres, self.centres[:, None] - self.centres
        log = kept * math.log(share) + lost * math.log1p(-share) - gammaln(kept + 1) - gammaln(abs(lost) + 1)
        log[lost < 0] = -np.inf
        return softmax(log + np.log(self.widths), axis=-1)
