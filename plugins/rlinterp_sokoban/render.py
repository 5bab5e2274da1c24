"""Pictures of boards, with a concept's labels drawn on them as arrows or dots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp_sokoban.rules import IS_AGENT, IS_BOX, IS_TARGET, OFFSETS, WALL, Boards

_TILE = 32


def _tile(code: int) -> NDArray[np.uint8]:
    y, x = (np.indices((_TILE, _TILE)) + 0.5) / _TILE - 0.5
    square, circle = np.maximum(abs(x), abs(y)), np.hypot(x, y)
    tile = np.empty((_TILE, _TILE, 3), np.uint8)
    tile[:] = (68, 74, 86) if code == WALL else (226, 223, 214)
    if code != WALL:
        tile[square < 0.48] = (247, 245, 240)
    if IS_TARGET[code]:
        tile[(square > 0.36) & (square < 0.46)] = (213, 94, 0)
    if IS_BOX[code]:
        tile[square < 0.33] = (240, 190, 90)
    if IS_AGENT[code]:
        tile[circle < 0.3] = (70, 190, 150)
    return tile


_TILES = np.stack([_tile(code) for code in range(7)])


def picture(board: Boards) -> NDArray[np.uint8]:
    """An RGB image of the board with its outer wall."""
    return np.block([[[tile] for tile in row] for row in _TILES[np.pad(board, 1)]])


def draw(axes: Any, observation: Boards, labels: NDArray[Any], concept: str = "direction") -> None:
    """Draws a (7, 8, 8) observation on matplotlib axes, with (8, 8) labels: 0 is left blank."""
    axes.imshow(picture(observation.argmax(0)), extent=(-1.5, 8.5, 8.5, -1.5))
    rows, columns = np.nonzero(labels)
    if not concept.endswith("direction"):
        axes.plot(columns, rows, "o", color="#0B3C8C", markersize=4)
    elif len(rows):
        down, right = 0.7 * np.array(OFFSETS)[labels[rows, columns]].T
        style = {"width": 0.011, "headwidth": 3.5, "headlength": 3.2, "headaxislength": 3}
        in_squares = {"angles": "xy", "scale_units": "xy", "scale": 1, "pivot": "middle"}
        axes.quiver(columns, rows, right, down, color="#0B3C8C", **in_squares, **style)
    axes.set_axis_off()
