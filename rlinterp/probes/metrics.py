"""Macro F1 and R², from sums per block of episodes, so that resampling them costs nothing."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.intervals import Estimate, Resampler


@dataclass(frozen=True)
class Score:
    """``chance`` is what the same predictions would score if they were unrelated to the truth."""

    overall: Estimate
    chance: Estimate
    #: F1 per class, or R² per output. Undefined for a class that is neither true nor predicted.
    parts: Estimate
    counts: NDArray[np.int64]


def _sums(
    truth: NDArray[Any], guess: NDArray[Any], classes: int | None, cells: NDArray[Any], count: int
) -> NDArray[Any]:
    """(cells, parts, statistics)."""
    if classes is not None:
        true, guessed = cells * classes + truth, cells * classes + guess
        tallies = [
            np.bincount(at, minlength=count * classes)
            for at in (true, guessed, true[truth == guess])
        ]
        return np.stack(tallies, -1).reshape(count, classes, 3)
    truth, guess = truth.reshape(len(truth), -1), guess.reshape(len(truth), -1)
    centred = truth - truth.mean(0)
    terms = np.stack([np.ones_like(truth), centred, centred**2, (truth - guess) ** 2], -1)
    columns = [np.bincount(cells, column, count) for column in terms.reshape(len(truth), -1).T]
    return np.stack(columns, -1).reshape(count, -1, 4)


def score(
    truth: NDArray[Any],
    guess: NDArray[Any],
    classes: int | None,
    resampler: Resampler,
    among: NDArray[Any] | slice = slice(None),
) -> Score:
    """Scores the resampler's items, or those ``among`` them. ``classes`` is None for numbers."""
    sums = _sums(truth[among], guess[among], classes, resampler.block[among], resampler.blocks)
    totals = np.moveaxis(resampler.totals(sums), -1, 0)
    with warnings.catch_warnings(action="ignore"):  # 0 / 0 is undefined, and stays so
        if classes is not None:
            true, guessed, hits = totals
            parts = 2 * hits / (true + guessed)
            # A draw that happens to hold one class says nothing about telling classes apart.
            parts[1:][(true[1:] > 0).sum(1) < min((true[0] > 0).sum(), 2)] = np.nan
            chance = 2 * true * guessed / true.sum(-1, keepdims=True) / (true + guessed)
        else:
            n, first, second, error = totals
            spread = second - first**2 / n
            parts = np.where(spread > 1e-12 * second, 1 - error / spread, np.nan)
            chance = np.zeros_like(parts)
        overall, chance = np.nanmean(parts, -1), np.nanmean(chance, -1)
    groups = int((sums[..., 0].sum(1) > 0).sum())
    counts = totals[0, 0].astype(np.int64)
    return Score(
        Estimate(overall, groups), Estimate(chance, groups), Estimate(parts, groups), counts
    )
