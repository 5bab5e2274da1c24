"""The three-corridor world as a PettingZoo parallel environment, and in its batched form."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.batches import check_actions
from rlinterp.envs.factory import Slots
from rlinterp.envs.parallel import OneSlotParallelEnv
from rlinterp.envs.squares import MOVE_NAMES, MOVES
from rlinterp.errors import UnknownNameError
from rlinterp.hooks.noise import mix
from rlinterp.zoo import sprites

SHAPE, STEPS = (6, 7, 9), 24
GOALS, COLUMNS = ("left", "centre", "right"), np.array([1, 4, 7])
#: Rows, from the top: the bays, the gallery, two of corridors, and two of hall.
BAY, GALLERY, ENTRANCE, HALL = 0, 1, 3, 4
VARIANTS = ("pays", "post")
_OPENS = 4


class CorridorsBatch:
    players = ("a", "b")

    def __init__(self, variant: str, size: int) -> None:
        if variant not in VARIANTS:
            raise UnknownNameError("variant", variant, VARIANTS)
        self.pays, self.walls = variant == "pays", np.ones(SHAPE[1:], bool)
        self.walls[:HALL, COLUMNS] = self.walls[HALL:-1, 1:-1] = False
        self.walls[GALLERY, 1:-1] &= not self.pays
        self.rows, self.columns, self.goals = np.zeros((3, size, 2), np.int64)
        self.steps = np.zeros(size, np.int64)

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None:
        draws = (mix(seeds[:, None], np.arange(4)) % np.uint64(30)).astype(np.int64)
        first = draws[:, 2] % 6
        row, column = np.divmod(np.stack([first, (first + 1 + draws[:, 3] % 5) % 6], 1), 3)
        self.rows[slots], self.columns[slots] = HALL + row, 3 + column
        self.goals[slots], self.steps[slots] = draws[:, :2] % 3, 0

    def observe(self, slots: Slots, hide: bool = True) -> NDArray[np.uint8]:
        """Planes: walls, self, partner, and one for each own goal."""
        seen = np.zeros((len(slots), 2, *SHAPE), np.uint8)
        rows, columns, (slot, player) = (
            self.rows[slots],
            self.columns[slots],
            np.indices(seen.shape[:2]),
        )
        seen[:, :, 0], seen[slot, player, 1, rows, columns] = self.walls, 1
        visible = (rows >= HALL).all(1, keepdims=True) | (not (self.pays and hide))
        seen[slot, 1 - player, 2, rows, columns] = visible
        seen[slot, player, 3 + self.goals[slots]] = 1
        return seen

    def legal(self, slots: Slots) -> None:
        return None

    def _wanted(self, slots: Any) -> NDArray[np.int64]:
        return COLUMNS[self.goals[slots][..., ::-1] if self.pays else self.goals[slots]]

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        rows, columns, wanted = self.rows[slots], self.columns[slots], self._wanted(slots)
        down, right = np.moveaxis(np.array(MOVES)[check_actions(actions, 5, "Corridors")], 2, 0)
        shut = (rows + down < HALL) & (self.steps[slots, None] < _OPENS)
        barred = self.pays & (shut | (rows < HALL) & (down > 0))
        free = (rows > BAY) & ~barred & ~self.walls[rows + down, columns + right]
        row, column = rows + down * free, columns + right * free
        rewards = -0.01 * (rows > BAY)
        if self.pays:
            rewards += (rows == HALL) & (row == ENTRANCE) & (column == COLUMNS[self.goals[slots]])
            rewards += 0.1 * (rows == GALLERY) * (abs(columns - wanted) - abs(column - wanted))
            rewards -= (rows > BAY) & (row == BAY) & (column != wanted)
        else:
            same = (row[:, :1] == row[:, 1:]) & (column[:, :1] == column[:, 1:])
            crash = same & (row > BAY) & (row < HALL)
            row, column = np.where(crash, rows, row), np.where(crash, columns, column)
            rewards -= 0.1 * crash
        rewards += (rows > BAY) & (row == BAY) & (column == wanted)
        self.rows[slots], self.columns[slots] = row, column
        self.steps[slots] += 1
        done = (row == BAY).all(1)
        return rewards, done, ~done & (self.steps[slots] >= STEPS)

    def info(self, slot: int) -> dict[str, Any]:
        there, columns = self.rows[slot] == BAY, self.columns[slot]
        bays = np.where(there, columns // 3, -1).tolist()
        won = bool((there & (columns == self._wanted(slot))).all())
        return {"is_success": won, "bay_a": bays[0], "bay_b": bays[1]}


class CorridorsEnv(OneSlotParallelEnv):
    """Each player is told one of three corridors in private.

    "post": each gets 1 at the end of its own corridor, sees the other throughout, and loses 0.1 by
    meeting it in a corridor. Knowing the other's goal is worth almost nothing.

    "pays": each gets 1 for entering its own corridor, which is one-way and opens after 4 steps, and
    1 for then crossing the gallery to the bay of its partner's goal, with 0.1 for each column
    towards it. Another bay costs 1. They see each other only while both are in the hall.

    Actions are stay, up, down, left and right. A step costs 0.01, and an episode has at most 24.
    """

    metadata = OneSlotParallelEnv.metadata | {"name": "corridors", "actions": MOVE_NAMES}

    def __init__(self, variant: str = "pays", render_mode: str | None = None) -> None:
        self.variant = variant
        super().__init__(gym.spaces.Box(0, 1, SHAPE, np.uint8), 5, render_mode)

    def batched(self, size: int) -> CorridorsBatch:
        return CorridorsBatch(self.variant, size)

    def picture(self) -> NDArray[np.uint8]:
        """Each player's goal is framed in its colour, at the corridor's entrance."""
        batch, canvas = self.batch, sprites.Canvas(self.batch.walls)
        for i, colour in enumerate((sprites.GREEN, sprites.BLUE)):
            canvas.paint((ENTRANCE, COLUMNS[batch.goals[0, i]]), "frame", 0.48 - 0.1 * i, colour)
            canvas.paint((batch.rows[0, i], batch.columns[0, i]), "disc", 0.3 - 0.06 * i, colour)
        return canvas.image
