"""Pictures of grid worlds, and of per-square labels on them."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int]

WALL, FLOOR, INK = (68, 74, 86), (247, 245, 240), "#0B3C8C"
#: Okabe and Ito's colours.
BLUE, ORANGE, GREEN, RED = (0, 114, 178), (240, 190, 90), (70, 190, 150), (213, 94, 0)
#: (row, column) offsets of no move, up, down, left and right.
MOVES = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))


class Canvas:
    """A board of walls and floor, on which shapes are painted. ``image`` is the RGB result."""

    def __init__(self, walls: NDArray[Any], tile: int = 32) -> None:
        self._tile, rows, columns = tile, *walls.shape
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


def draw_moves(
    axes: Any, picture: NDArray[np.uint8], labels: NDArray[Any], concept: str, border: int = 0
) -> None:
    """Draws labels on matplotlib axes: as arrows if the concept is a direction, else as dots.

    Zero is left blank. ``border`` is the number of squares that the picture has round the labels.
    """
    bottom, right = (side + border - 0.5 for side in labels.shape)
    axes.imshow(picture, extent=(-border - 0.5, right, bottom, -border - 0.5))
    rows, columns = np.nonzero(labels)
    if "direction" not in concept:
        axes.plot(columns, rows, "o", color=INK, markersize=4)
    elif len(rows):
        down, across = 0.7 * np.array(MOVES)[labels[rows, columns]].T
        style = {"width": 0.011, "headwidth": 3.5, "headlength": 3.2, "headaxislength": 3}
        in_squares = {"angles": "xy", "scale_units": "xy", "scale": 1, "pivot": "middle"}
        axes.quiver(columns, rows, across, down, color=INK, **in_squares, **style)
    axes.set_axis_off()
