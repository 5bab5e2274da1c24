"""Makes solvable levels like Boxoban's: a room carved by a random walk, then reverse play."""

import numpy as np

from rlinterp_sokoban.rules import FLOOR, OFFSETS, SIZE, TARGET, WALL, Boards
from rlinterp_sokoban.solver import Solver

_BRUSHES = (
    ((0, -1), (0, 0), (0, 1)),
    ((-1, 0), (0, 0), (1, 0)),
    ((0, -1), (0, 0), (1, 0)),
    ((0, -1), (0, 0), (1, -1), (1, 0)),
    ((0, 0), (0, 1), (1, 0)),
)


def carve_room(rng: np.random.Generator, strokes: int) -> Boards:
    """A connected room of walls and floor."""
    room = np.full((SIZE + 2, SIZE + 2), WALL, np.uint8)
    row, column = rng.integers(1, SIZE + 1, 2).tolist()
    heading = int(rng.integers(1, 5))
    for turn, new_heading, brush in rng.random((strokes, 3)).tolist():
        if turn < 0.35:
            heading = 1 + int(4 * new_heading)
        row = min(max(row + OFFSETS[heading][0], 1), SIZE)
        column = min(max(column + OFFSETS[heading][1], 1), SIZE)
        for dr, dc in _BRUSHES[int(brush * len(_BRUSHES))]:
            room[row + dr, column + dc] = FLOOR
    return room[1:-1, 1:-1].copy()


def generate_level(rng: np.random.Generator, boxes: int = 4, hard: bool = False) -> Boards:
    """A level drawn from all the starts that pulling the boxes off their targets can reach.

    A ``hard`` one is the start that lies farthest from the goal.
    """
    while True:
        room = carve_room(rng, 8 * boxes - 2)
        floor = np.flatnonzero(room == FLOOR)
        if len(floor) < 6 * boxes:
            continue
        room.flat[rng.choice(floor, boxes, replace=False)] = TARGET
        if (start := Solver(room).random_start(rng, hard)) is not None:
            return start
