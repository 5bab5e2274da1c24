"""Mazes of 5x5 rooms: random ones, and those of the detour, shortcut and revaluation tests."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.squares import MOVES

SIZE, ROOMS, DISCOUNT = 5, 25, 0.9
#: (rooms, 4): the room above, below, left and right, or the same one at the edge.
BESIDE = np.ravel_multi_index(
    np.indices((SIZE, SIZE)).reshape(2, -1, 1) + np.array(MOVES[1:]).T[:, None],
    (SIZE, SIZE),
    "clip",
)

# Rooms are at even places, and S is the start. For the test, a door marked x shuts, one marked o
# opens, and the goal G moves to g. The detours are Tolman and Honzik's two blocks.
_DETOUR = """
    ####G....
    ####.###.
    ####.###.
    ####{}###.
    ##...###.
    ##.#.###.
    ##.#.###.
    ##.#{}###.
    ##..S....
"""
_SHORTCUT = """
    .......##
    .#####.##
    .###G..##
    .###o####
    .###.####
    .###.####
    .....####
    ####.####
    ####S####
"""
_REVALUATION = """
    #########
    #########
    ..G###g..
    .#######.
    .#######.
    .#######.
    .........
    ####.####
    ####S####
"""
TESTS = {
    "detour": (_DETOUR.format(".", "x"), _DETOUR.format("x", ".")),
    "shortcut": (_SHORTCUT,),
    "revaluation": (_REVALUATION,),
}


class Maze(NamedTuple):
    #: (rooms, 4): which doors are open.
    doors: NDArray[np.bool_]
    start: int
    goal: int

    def distances(self) -> NDArray[Any]:
        """The steps from each room to the goal; infinite where there is no way."""
        steps = np.where(np.arange(ROOMS) == self.goal, 0, np.inf)
        while ((nearer := np.where(self.doors, steps[BESIDE] + 1, np.inf).min(1)) < steps).any():
            steps = np.minimum(steps, nearer)
        return steps

    def values(self) -> NDArray[np.float64]:
        """Exact value iteration, with a reward of 1 for stepping onto the goal, which ends it."""
        values, goal = np.zeros(ROOMS), np.arange(ROOMS) == self.goal
        for _ in range(ROOMS):
            values = (self.doors * (goal + DISCOUNT * values)[BESIDE]).max(1) * ~goal
        return values


def _doors(passable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """From a 9x9 picture of rooms and the gaps between them."""
    padded = np.pad(passable, 1)
    return np.stack([padded[1 + r :: 2, 1 + c :: 2][:SIZE, :SIZE].ravel() for r, c in MOVES[1:]], 1)


def random_maze(rng: np.random.Generator) -> Maze:
    while True:
        maze = Maze(_doors(rng.random((9, 9)) < 0.6), *rng.integers(ROOMS, size=2).tolist())
        if 3 <= maze.distances()[maze.start] < np.inf:
            return maze


def changed_maze(task: str, seed: int) -> tuple[Maze, Maze]:
    """A test's maze before and after its change, in one of its eight rotations and reflections."""
    text = TESTS[task][seed // 8 % len(TESTS[task])]
    letters = np.rot90([[*row] for row in text.split()], seed % 4)[:, :: 1 - seed % 8 // 4 * 2]
    start, goal, moved = (int((letters[::2, ::2] == letter).argmax()) for letter in "SGg")
    before, after = (_doors(~np.isin(letters, ["#", shut])) for shut in "ox")
    return Maze(before, start, goal), Maze(after, start, moved if "g" in text else goal)
