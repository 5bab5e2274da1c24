"""Pictures of boards, with a concept's labels drawn on them as arrows or dots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.zoo import sprites
from rlinterp_sokoban.rules import IS_AGENT, IS_BOX, IS_TARGET, WALL, Boards


def picture(board: Boards, partner: int | None = None) -> NDArray[np.uint8]:
    """An RGB image of the board with its outer wall, and with a second player on its square."""
    codes = np.pad(board, 1)
    canvas = sprites.Canvas(codes == WALL).paint(IS_TARGET[codes], "frame", 0.46, sprites.RED)
    canvas.paint(IS_BOX[codes], "square", 0.33, sprites.ORANGE)
    if partner is not None:
        canvas.paint(tuple(np.add(divmod(partner, len(board)), 1)), "disc", 0.3, sprites.BLUE)
    return canvas.paint(IS_AGENT[codes], "disc", 0.3, sprites.GREEN).image


def draw(axes: Any, observation: Boards, labels: NDArray[Any], concept: str = "direction") -> None:
    """Draws a (7, 8, 8) observation on matplotlib axes, with (8, 8) labels: 0 is left blank."""
    from rlinterp.report.figures import draw_moves

    draw_moves(axes, picture(observation.argmax(0)), labels, concept, border=1)
