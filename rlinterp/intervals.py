"""Intervals that resample whole episodes, since the steps of one are not independent."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, stdtrit

#: Smaller differences do not count, however sure they are.
MARGIN = 0.03
DRAWS = 1000
#: More groups than this are pooled into as many blocks, which resample alike and keep it quick.
MAX_BLOCKS = 1000


@dataclass(frozen=True)
class Estimate:
    """A value and its bootstrap draws. Those from one `Resampler` subtract draw by draw."""

    #: The value first, then the draws, along axis 0.
    draws: NDArray[np.float64]
    groups: int

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.draws - other.draws, self.groups)

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self.draws[:, index], self.groups)

    @property
    def value(self) -> float:
        return float(self.draws[0])

    def _bounds(self, miss: float) -> tuple[float, float]:
        """Percentiles, widened as Student's t is where there are few groups."""
        free = max(self.groups - 1, 1)
        tail = float(ndtr(math.sqrt((free + 1) / free) * stdtrit(free, miss)))
        with warnings.catch_warnings(action="ignore"):  # undefined stays undefined
            low, high = np.nanquantile(self.draws[1:], [tail, 1 - tail])
        return min(float(low), self.value), max(float(high), self.value)

    @property
    def interval(self) -> tuple[float, float]:
        """Two-sided, at 95%."""
        return self._bounds(0.025)

    def clearly_above(self, other: "Estimate") -> bool:
        """The paired difference exceeds `MARGIN`, and is positive in a one-sided test at 5%."""
        difference = self - other
        return difference.value > MARGIN and difference._bounds(0.05)[0] > 0

    def columns(self, name: str = "score", prefix: str = "") -> dict[str, float]:
        low, high = self.interval
        return {name: self.value, f"{prefix}low": low, f"{prefix}high": high}


class Resampler:
    """Resamples the groups of some items; ``groups`` has a number for each item.

    Each draw takes ``share`` times as many groups as there are, which divides variances by it.
    """

    def __init__(self, groups: ArrayLike, seed: int = 0, share: float = 1.0) -> None:
        self.block = np.unique(groups, return_inverse=True)[1] % MAX_BLOCKS
        self.blocks = int(self.block.max()) + 1
        size, even = math.ceil(share * self.blocks), [1 / self.blocks] * self.blocks
        draws = np.random.default_rng(seed).multinomial(size, even, DRAWS)
        self._weights = np.vstack([np.ones(self.blocks), draws])

    def totals(self, per_block: NDArray[Any]) -> NDArray[np.float64]:
        """(blocks, ...) sums as (1 + draws, ...) totals."""
        return np.tensordot(self._weights, per_block, 1)

    def ratio(self, above: ArrayLike, below: ArrayLike) -> Estimate:
        """The sum of one value per item over the sum of another; zero where both are."""
        top, bottom = (
            self.totals(np.bincount(self.block, np.asarray(x, float))) for x in (above, below)
        )
        return Estimate(
            np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0), self.blocks
        )

    def mean(self, values: ArrayLike) -> Estimate:
        return self.ratio(values, np.ones(len(self.block)))
