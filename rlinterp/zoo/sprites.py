"""Pictures of grid worlds."""

from typing import Any, Literal

import numpy as np

Colour = tuple[int, int, int]

WALL, FLOOR = (68, 74, 86), (247, 245, 240)
#: Okabe and Ito's colours.
BLUE, ORANGE, GREEN, RED = (0, 114, 178), (240, 190, 90), (70, 190, 150), (213, 94, 0)


class Canvas:
    """A board of walls and floor, on which shapes are painted. ``image`` is the RGB result."""

    def __init__(self, walls: Any, tile: int = 32) -> None:
        self._tile, (rows, columns) = tile, walls.shape
        self.image = np.full((rows * tile, columns * tile, 3), (226, 223, 214), np.uint8)
        self._squares = self.image.reshape(rows, tile, columns, tile, 3).swapaxes(1, 2)
        self.paint(walls == 0, "square", 0.48, FLOOR).paint(walls != 0, "square", 0.5, WALL)

    def paint(
        self,
        where: Any,
        shape: Literal["square", "frame", "disc"],
        size: float,
        colour: Colour,
        shift: tuple[float, float] = (0, 0),
    ) -> "Canvas":
        """On a (row, column), or where a mask is set. ``size`` and ``shift`` are in squares."""
        y, x = (
            (np.indices((self._tile,) * 2) + 0.5) / self._tile - 0.5 - np.reshape(shift, (2, 1, 1))
        )
        reach = np.hypot(x, y) if shape == "disc" else np.maximum(abs(x), abs(y))
        inside = (reach < size) & (reach > size - 0.1 if shape == "frame" else True)
        self._squares[where] = np.where(inside[..., None], colour, self._squares[where])
        return self
