"""Sokoban as a Gymnasium environment, and in the batched form that it is a single slot of."""

import zlib
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.batches import OneSlotEnv, check_actions
from rlinterp.envs.factory import Slots
from rlinterp.envs.squares import MOVE_NAMES
from rlinterp_sokoban import render, rules
from rlinterp_sokoban.levels import Levels, LevelSource
from rlinterp_sokoban.rules import SIZE, STEP_LIMIT, Boards


class SokobanBatch:
    """Implements `rlinterp.envs.factory.BatchedEnv`."""

    def __init__(self, levels: Any, size: int, step_limit: int = STEP_LIMIT) -> None:
        self._levels, self._step_limit = levels, step_limit
        self.boards, self._starts = np.zeros((2, size, SIZE, SIZE), np.uint8)
        self._steps = np.zeros(size, np.int64)

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None:
        self.boards[slots] = [self._levels.get(seed) for seed in seeds.tolist()]
        self._steps[slots], self._starts[slots] = 0, self.boards[slots]

    def observe(self, slots: Slots) -> Boards:
        return rules.one_hot(self.boards.take(slots, 0))

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        boards = self.boards.take(slots, 0)
        changes, solved = rules.play(boards, check_actions(actions, 5, "Sokoban"))
        self.boards[slots] = boards
        self._steps[slots] += 1
        return (
            rules.rewards(changes, solved),
            solved,
            ~solved & (self._steps[slots] >= self._step_limit),
        )

    def info(self, slot: int) -> dict[str, Any]:
        solved = not (self.boards[slot] == rules.BOX).any()
        return {"is_success": solved, "level_id": zlib.crc32(self._starts[slot].tobytes())}


class SokobanEnv(OneSlotEnv):
    """Bush et al.'s rules. The observation is the (7, 8, 8) one-hot interior of the board.

    Actions are no-op, up, down, left and right. A step costs 0.01, a box gives +1 on reaching a
    target and -1 on leaving one, and solving the level gives 10.
    """

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array", "ansi"],
        "render_fps": 6,
        "board": {"border": 1},
        "actions": MOVE_NAMES,
    }

    def __init__(
        self,
        levels: LevelSource | Levels = None,
        step_limit: int = STEP_LIMIT,
        render_mode: str | None = None,
    ) -> None:
        self.levels = levels if isinstance(levels, Levels) else Levels(levels)
        self.step_limit = step_limit
        self.observation_space = gym.spaces.Box(0, 1, (7, SIZE, SIZE), np.uint8)
        self.action_space = gym.spaces.Discrete(5)
        super().__init__(render_mode)

    def batched(self, size: int) -> SokobanBatch:
        return SokobanBatch(self.levels, size, self.step_limit)

    @property
    def board(self) -> Boards:
        """The (8, 8) square codes of `rlinterp_sokoban.rules`."""
        return self.batch.boards[0]

    def picture(self) -> Boards:
        return render.picture(self.board)

    def render(self) -> Any:
        return rules.format_board(self.board) if self.render_mode == "ansi" else super().render()
