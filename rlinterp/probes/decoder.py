"""A fitted probe together with how it reads its arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.probes.base import Probe
from rlinterp.probes.features import Grid, Layout

Arrays = Sequence[NDArray[Any]]
Samples = NDArray[np.int64]

#: A probe trains on at most this many numbers (512 MiB); beyond, on a random share of its samples.
MAX_TRAINING_VALUES = 2**27


@dataclass(frozen=True, eq=False)
class Decoder:
    """One probe shared by all squares, or, where the arrays have no grid, one for each square."""

    layouts: list[Layout]
    grid: Grid | None
    size: int = 1
    probes: dict[int, Probe] = field(default_factory=dict)

    @classmethod
    def for_arrays(cls, arrays: Arrays, grid: Grid | None, size: int = 1) -> "Decoder":
        return cls([Layout.of(array.shape[1:], grid) for array in arrays], grid, size)

    @property
    def is_local(self) -> bool:
        return any(layout.border is not None for layout in self.layouts)

    def width(self, arrays: Arrays) -> int:
        return sum(
            layout.width(a, self.size) for layout, a in zip(self.layouts, arrays, strict=True)
        )

    def features(self, arrays: Arrays, samples: Samples) -> NDArray[Any]:
        pairs = zip(self.layouts, arrays, strict=True)
        parts = [layout.read(array, samples, self.grid, self.size) for layout, array in pairs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1, dtype=np.float32)

    def by_probe(self, samples: Samples) -> dict[int, NDArray[np.int64]]:
        if self.grid is None or self.is_local:
            return {0: np.arange(len(samples))}
        squares = samples % math.prod(self.grid)
        return {square: np.flatnonzero(squares == square) for square in np.unique(squares).tolist()}

    def fitted(
        self, arrays: Arrays, samples: Samples, targets: NDArray[Any], like: Probe
    ) -> "Decoder":
        probes, limit = {}, max(MAX_TRAINING_VALUES // self.width(arrays), 1000)
        for key, own in self.by_probe(samples).items():
            if len(own) > limit:
                own = np.sort(np.random.default_rng(0).choice(own, limit, replace=False))
            probes[key] = replace(like).fit(self.features(arrays, samples[own]), targets[own])
        return replace(self, probes=probes)

    def predict(self, arrays: Arrays, samples: Samples) -> NDArray[Any]:
        """Class indices or numbers. A square that had no training labels gets zero."""
        example = next(iter(self.probes.values()))
        dtype = np.float64 if example.classes_ is None else np.int16
        predictions = np.zeros((len(samples), *example.output_shape_), dtype)
        block = max(2**22 // self.width(arrays), 1)
        for key, own in self.by_probe(samples).items():
            for start in range(0, len(own) if key in self.probes else 0, block):
                part = own[start : start + block]
                predictions[part] = self.probes[key].predict(self.features(arrays, samples[part]))
        return predictions

    def __call__(self, activations: NDArray[Any]) -> NDArray[Any]:
        """Decodes (rows, ...) activations of the site: a label for each row, or each square."""
        count = len(activations) * math.prod(self.grid or ())
        labels = self.predict([np.asarray(activations)], np.arange(count))
        return labels if self.grid is None else labels.reshape(-1, *self.grid)
