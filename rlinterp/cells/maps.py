"""Rate maps, and the scores that neuroscience gives them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rlinterp.concepts.labels import Labels

_HEADING_BINS = 24


@dataclass(frozen=True)
class Places:
    """Positions sorted into a grid of square bins. A map is indexed as the position is."""

    index: Tensor
    shape: tuple[int, int]
    #: (bins, 2)
    centres: NDArray[np.float64]

    @classmethod
    def of(cls, labels: Labels, name: str, bins: int) -> "Places":
        """``index`` has an entry for each labelled row. A few whole numbers get a bin each."""
        if labels.classes is not None or labels.values.shape[1:] != (2,):
            raise ValueError(f"A position is two numbers, and {name!r} is not.")
        points = labels.values[labels.known]
        if not len(points) or not (extent := np.ptp(points, axis=0).max()):
            raise ValueError(f"{name!r} never changes, so there is nothing to map.")
        whole = not (points % 1).any() and extent < bins
        size, low = (
            (1.0, points.min(0) - 0.5) if whole else (extent / bins * 1.000001, points.min(0))
        )
        cells = ((points - low) // size).astype(np.int64)
        rows, columns = cells.max(0) + 1
        centres = low + size * (np.indices((rows, columns)).reshape(2, -1).T + 0.5)
        return cls(torch.from_numpy(cells @ (columns, 1)), (int(rows), int(columns)), centres)


def binned(rates: Tensor, index: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The (units, bins) mean rates, zero where unvisited, and each bin's share of the time."""
    visits = index.bincount(minlength=count)
    sums = rates.new_zeros(count, rates.shape[1]).index_add_(0, index, rates)
    return (sums / visits.clamp(min=1)[:, None]).T, visits / len(index)


def information(maps: Tensor, time: Tensor) -> Tensor:
    """Skaggs et al.'s bits for each spike."""
    relative = maps / (maps @ time).clamp(min=1e-20)[:, None]
    return torch.xlogy(relative, relative) @ time / math.log(2)


def heading_strength(rates: Tensor, angles: Tensor) -> Tensor:
    """The length of the tuning curve's mean vector: 0 if it is flat, and 1 for a single heading."""
    index = (angles / math.tau * _HEADING_BINS).round().long() % _HEADING_BINS
    curves, _ = binned(rates, index, _HEADING_BINS)
    turn = torch.polar(torch.ones(()), torch.arange(_HEADING_BINS) * math.tau / _HEADING_BINS)
    return (curves.to(turn) @ turn).abs() / curves.sum(1).clamp(min=1e-20)


def _autocorrelation(maps: Tensor, visited: Tensor) -> Tensor:
    """At each shift, relative to the overlap. Zero shift is at the centre."""
    side = 2 * max(maps.shape[1:]) - 1

    def overlap(x: Tensor) -> Any:
        power = torch.fft.rfft2(x, (side, side)).abs().square()
        return torch.fft.fftshift(torch.fft.irfft2(power, (side, side)), (-2, -1))

    centred = (maps - maps.sum((1, 2), keepdim=True) / visited.sum()) * visited
    pairs = overlap(visited.float())
    return overlap(centred) / pairs.clamp(min=1) * (pairs > 0.1 * visited.sum())


def grid_scores(maps: Tensor, visited: Tensor) -> Tensor:
    """How much better a ring of the autocorrelogram matches itself turned by 60° and 120° than by
    30°, 90° and 150°: the worst of the former less the best of the latter, at the best of 4 rings.
    """
    auto, reach = _autocorrelation(maps, visited), max(maps.shape[1:]) - 1
    radii, angles = torch.linspace(0.1, 0.7, 25), torch.arange(36) * math.pi / 36
    grid = radii[:, None, None] * torch.stack([angles.cos(), angles.sin()], -1)
    polar = F.grid_sample(auto[None], grid[None], align_corners=True)[0]
    scores = []
    for outer in (10, 15, 20, 25):
        ring = polar[:, outer // 5 : outer]
        ring = F.normalize((ring - ring.mean((1, 2), keepdim=True)).flatten(1), eps=1e-20).view(
            ring.shape
        )
        turned = torch.stack([(ring * ring.roll(6 * k, 2)).sum((1, 2)) for k in (1, 2, 3)])
        scores.append(turned[1] - turned[[0, 2]].amax(0))  # 120° and 150° mirror 60° and 30°
    return torch.stack(scores).amax(0) * (1 if reach >= 7 else torch.nan)
