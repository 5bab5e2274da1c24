"""How an array of activations lines up with labels, and the features that a probe reads from it.

A *sample* is one label: a row's index, or ``row * squares + square`` for a per-square concept.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.rollout.disk import DiskArray

Grid = tuple[int, int]


@dataclass(frozen=True)
class Layout:
    """``border`` is None where the array is read whole: it is flat, or the concept is global.

    Otherwise square (r, c) is the block of ``cell`` entries that starts at border + (r, c) * cell.
    """

    channels_last: bool = False
    border: Grid | None = None
    cell: Grid = (1, 1)

    @classmethod
    def of(cls, shape: tuple[int, ...], grid: Grid | None) -> "Layout":
        """Prefers a grid of the labels' own size, then a multiple, then one with an even border."""
        if grid is None or len(shape) not in (2, 3):
            return cls()
        options = [(False, shape[-2:]), (True, shape[:2])][: len(shape) - 1]
        for last, (rows, columns) in options:
            if (rows, columns) == grid:
                return cls(last, (0, 0))
        for last, (rows, columns) in options:
            scale = rows // grid[0]
            if (rows, columns) == (scale * grid[0], scale * grid[1]):
                return cls(last, (0, 0), (scale, scale))
        for last, (rows, columns) in options:
            if rows - grid[0] == columns - grid[1] in (2, 4):
                return cls(last, ((rows - grid[0]) // 2,) * 2)
        return cls()

    def board(self, array: NDArray[Any]) -> NDArray[Any]:
        """(rows, height, width, channels)."""
        if array.ndim == 3:
            return array[..., None]
        return array if self.channels_last else array.transpose(0, 2, 3, 1)

    def width(self, array: NDArray[Any], size: int) -> int:
        if self.border is None:
            return math.prod(array.shape[1:])
        return int(self.board(array[:0]).shape[-1]) * math.prod(self.cell) * size**2

    def read(
        self, array: NDArray[Any], samples: NDArray[np.int64], grid: Grid | None, size: int = 1
    ) -> NDArray[Any]:
        """(samples, features). A ``size`` by ``size`` window is zero beyond the board."""
        rows, square = np.divmod(samples, squares := math.prod(grid or ()))
        if isinstance(array, DiskArray):
            return array.gather(
                rows, lambda part, at, own: self.read(part, at * squares + square[own], grid, size)
            )
        if self.border is None or grid is None:
            return array[rows].reshape(len(rows), math.prod(array.shape[1:]))
        board, (high, wide), reach = self.board(array), self.cell, size // 2
        top, left = np.divmod(square, grid[1])
        top, left = self.border[0] + (top - reach) * high, self.border[1] + (left - reach) * wide
        if size * high * wide == 1:
            if board.flags.c_contiguous:
                flat = (rows * board.shape[1] + top) * board.shape[2] + left
                return board.reshape(-1, board.shape[3]).take(flat, 0)
            return board[rows, top, left]
        window = np.zeros((len(rows), size * high, size * wide, board.shape[-1]), board.dtype)
        for i, j in np.ndindex(window.shape[1:3]):
            r, c = top + i, left + j
            on = np.flatnonzero((r >= 0) & (r < board.shape[1]) & (c >= 0) & (c < board.shape[2]))
            window[on, i, j] = board[rows[on], r[on], c[on]]
        return window.reshape(len(rows), math.prod(window.shape[1:]))
