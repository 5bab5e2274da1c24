"""The mazes as a Gymnasium environment, in which a step may be spent on a simulated rollout."""

import random
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.batches import OneSlotEnv, check_actions
from rlinterp.envs.factory import Slots
from rlinterp.envs.squares import MOVE_NAMES, MOVES
from rlinterp.errors import UnknownNameError
from rlinterp.zoo import sprites
from rlinterp_navigation.mazes import BESIDE, ROOMS, SIZE, TESTS, Maze, changed_maze, random_maze

SIMULATE, STEPS, _DEPTH = 4, 60, 16
#: Parts of the observation. A map is (rooms, 5): the four doors, and whether the goal is there.
NEARBY, ROLLOUT, HERE = slice(0, 6), slice(6, 15), slice(15, 40)
MAP, OLD_MAP = slice(40, 165), slice(165, 290)
_PLACES = np.indices((SIZE, SIZE)).reshape(2, -1).T


def _map(maze: Maze) -> NDArray[Any]:
    return np.column_stack([maze.doors, np.arange(ROOMS) == maze.goal]).ravel()


class MazeBatch:
    def __init__(self, task: str, size: int) -> None:
        if task not in ("random", *TESTS):
            raise UnknownNameError("task", task, ("random", *TESTS))
        self._task, self._seen = task, np.zeros((size, OLD_MAP.stop), np.float32)
        self.rooms, self._moves, self._steps = np.zeros((3, size), np.int64)
        self.mazes: dict[int, Maze] = {}
        self._chance: dict[int, random.Random] = {}

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None:
        self._moves[slots] = self._steps[slots] = self._seen[slots] = 0
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            fresh = self._task == "random"
            old, maze = (
                [random_maze(np.random.default_rng(seed))] * 2
                if fresh
                else changed_maze(self._task, seed)
            )
            self.mazes[slot], self.rooms[slot], self._chance[slot] = (
                maze,
                maze.start,
                random.Random(seed),
            )
            self._seen[slot, MAP], self._seen[slot, OLD_MAP] = _map(maze), _map(old)

    def _maps(self, slots: Slots) -> NDArray[np.float32]:
        return self._seen[slots, MAP].reshape(-1, ROOMS, 5)

    def observe(self, slots: Slots) -> NDArray[np.float32]:
        seen, maps, rooms = self._seen[slots], self._maps(slots), self.rooms[slots]
        offset = (_PLACES[maps[..., 4].argmax(1)] - _PLACES[rooms]) / (SIZE - 1)
        seen[:, NEARBY] = np.hstack([maps[np.arange(len(slots)), rooms, :4], offset])
        seen[:, HERE] = np.eye(ROOMS)[rooms]
        return seen

    def _simulate(self, slot: int) -> None:
        """A random walk that never revisits a room. It shows its first move, and how it ended."""
        maze, path, moves = self.mazes[slot], [self.rooms[slot]], list[int]()
        while path[-1] != maze.goal and len(moves) < _DEPTH:
            if not (
                ways := [
                    a
                    for a in range(4)
                    if maze.doors[path[-1], a] and BESIDE[path[-1], a] not in path
                ]
            ):
                break
            moves.append(self._chance[slot].choice(ways))
            path.append(BESIDE[path[-1], moves[-1]])
        shown = self._seen[slot, ROLLOUT]
        shown[moves[0] + 4 * (path[-1] != maze.goal)], shown[8] = 1, len(moves) / _DEPTH

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        moving, rows = check_actions(actions, 5, "The maze") != SIMULATE, np.arange(len(slots))
        maps, rooms = self._maps(slots), self.rooms[slots]
        passes = moving & (maps[rows, rooms, actions] > 0)
        self.rooms[slots], self._seen[slots, ROLLOUT] = (
            np.where(passes, BESIDE[rooms, actions % 4], rooms),
            0,
        )
        for slot in slots[~moving].tolist():
            self._simulate(slot)
        self._moves[slots] += moving
        self._steps[slots] += 1
        there = maps[rows, self.rooms[slots], 4] > 0
        return there - np.where(moving, 0.04, 0.004), there, ~there & (self._steps[slots] >= STEPS)

    def info(self, slot: int) -> dict[str, Any]:
        maze = self.mazes[slot]
        there = bool(self.rooms[slot] == maze.goal)
        return {
            "is_success": there,
            "shortest": there and self._moves[slot] == maze.distances()[maze.start],
        }


class MazeEnv(OneSlotEnv):
    """Actions are up, down, left, right and simulate. The goal gives 1, a move costs 0.04, and a
    simulation a tenth of that. ``task`` is "random", "detour", "shortcut" or "revaluation".

    The observation has the doors and the goal's offset here, the last rollout, the room, the map,
    and the map as it was before the test's change.
    """

    metadata = OneSlotEnv.metadata | {"actions": (*MOVE_NAMES[1:], "simulate")}

    def __init__(self, task: str = "random", render_mode: str | None = None) -> None:
        self.task, self.action_space = task, gym.spaces.Discrete(5)
        self.observation_space = gym.spaces.Box(-1, 1, (OLD_MAP.stop,), np.float32)
        super().__init__(render_mode)

    def batched(self, size: int) -> MazeBatch:
        return MazeBatch(self.task, size)

    def picture(self) -> NDArray[np.uint8]:
        maze, walls, centres = (
            self.batch.mazes[0],
            np.ones((2 * SIZE + 1,) * 2, bool),
            2 * _PLACES + 1,
        )
        walls[*centres[maze.doors.any(1)].T] = False
        walls[*(centres[:, None] + MOVES[1:])[maze.doors].T] = False
        canvas = sprites.Canvas(walls, tile=20).paint(
            tuple(centres[maze.goal]), "frame", 0.46, sprites.RED
        )
        return canvas.paint(tuple(centres[self.batch.rooms[0]]), "disc", 0.36, sprites.GREEN).image
