"""Pictures of kitchens. The player who observes is green, and its partner blue."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.zoo import sprites
from rlinterp_overcooked.rules import COOKING, DISH, HEADINGS, ITEM_CHANNEL, ONION, SOUP

_WHITE, _DARK = (255, 255, 255), (25, 25, 30)


def picture(observation: NDArray[np.uint8]) -> NDArray[np.uint8]:
    planes = observation.T
    pots, _, onions, dishes, hatches = planes[10:15] > 0
    canvas = sprites.Canvas(planes[10:15].any(0), tile=48).paint(pots, "disc", 0.42, _DARK)
    canvas.paint(planes[16] > 0, "disc", 0.36, (130, 60, 20))
    canvas.paint(planes[16] == COOKING, "disc", 0.36, sprites.RED)
    canvas.paint(hatches, "frame", 0.36, sprites.GREEN)
    for count, shift in enumerate(((-0.14, 0), (0.1, -0.14), (0.1, 0.14))):
        canvas.paint(onions | (planes[15] > count), "disc", 0.12, sprites.ORANGE, shift)
        canvas.paint(dishes, "disc", 0.13, _WHITE, shift)
    for who, colour in enumerate((sprites.GREEN, sprites.BLUE)):
        canvas.paint(planes[who] > 0, "disc", 0.34, colour)
        for facing, (x, y) in zip(planes[2 + 4 * who :], HEADINGS, strict=False):
            canvas.paint(facing > 0, "disc", 0.12, colour, (0.36 * y, 0.36 * x))
    canvas.paint(planes[[ITEM_CHANNEL + DISH, ITEM_CHANNEL + SOUP]].any(0), "disc", 0.22, _WHITE)
    canvas.paint(planes[ITEM_CHANNEL + SOUP] > 0, "disc", 0.14, sprites.RED)
    return canvas.paint(planes[ITEM_CHANNEL + ONION] > 0, "disc", 0.17, sprites.ORANGE).image


def draw(axes: Any, observation: NDArray[np.uint8], labels: NDArray[Any], concept: str) -> None:
    """Labels are indexed [x, y], as the observation is."""
    from rlinterp.report.figures import draw_moves

    draw_moves(axes, picture(observation), labels.T, concept)
