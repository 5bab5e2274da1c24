"""Pictures of mazes, with a concept's labels drawn on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.zoo import sprites
from rlinterp_pacman.rules import AGENT_CHANNEL, FOOD_CHANNEL, PILL_CHANNEL, ghosts_seen


def picture(observation: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Hunting ghosts are red, and edible ones blue."""
    canvas = sprites.Canvas(observation[0], tile=24)
    canvas.paint(observation[FOOD_CHANNEL] > 0, "disc", 0.12, sprites.ORANGE)
    canvas.paint(observation[PILL_CHANNEL] > 0, "disc", 0.28, sprites.ORANGE)
    canvas.paint(ghosts_seen(observation, (1,)), "square", 0.34, sprites.RED)
    canvas.paint(ghosts_seen(observation, (2, 3)), "frame", 0.36, sprites.BLUE)
    return canvas.paint(observation[AGENT_CHANNEL] > 0, "disc", 0.38, sprites.GREEN).image


def draw(axes: Any, observation: NDArray[np.uint8], labels: NDArray[Any], concept: str) -> None:
    from rlinterp.report.figures import draw_moves

    draw_moves(axes, picture(observation), labels, concept)
