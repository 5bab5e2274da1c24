"""Sokoban as a Gymnasium environment, and in the batched form that it is a single slot of."""

import zlib
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.factory import Slots
from rlinterp_sokoban import rules
from rlinterp_sokoban.levels import Levels, LevelSource
from rlinterp_sokoban.rules import SIZE, STEP_LIMIT, Boards


class SokobanBatch:
    """Implements `rlinterp.envs.factory.BatchedEnv`."""

    def __init__(self, levels: Levels, size: int, step_limit: int) -> None:
        self._levels, self._step_limit = levels, step_limit
        self.boards, self._starts = np.zeros((2, size, SIZE, SIZE), np.uint8)
        self._steps = np.zeros(size, np.int64)

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None:
        self.boards[slots] = [self._levels.get(seed) for seed in seeds.tolist()]
        self._steps[slots], self._starts[slots] = 0, self.boards[slots]

    def observe(self, slots: Slots) -> Boards:
        return rules.one_hot(self.boards[slots])

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        if actions.min() < rules.NOOP or actions.max() > rules.RIGHT:
            raise ValueError(f"Sokoban's actions are 0 to 4, not {actions}.")
        boards = self.boards[slots]
        changes, solved = rules.play(boards, actions.astype(np.int64, copy=False))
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


_ONLY = np.zeros(1, np.int64)


class SokobanEnv(gym.Env[Boards, Any]):
    """Bush et al.'s rules. The observation is the (7, 8, 8) one-hot interior of the board.

    Actions are no-op, up, down, left and right. A step costs 0.01, a box gives +1 on reaching a
    target and -1 on leaving one, and solving the level gives 10.
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 6}  # noqa: RUF012

    def __init__(
        self,
        levels: LevelSource | Levels = None,
        step_limit: int = STEP_LIMIT,
        render_mode: str | None = None,
    ) -> None:
        self.levels = levels if isinstance(levels, Levels) else Levels(levels)
        self.step_limit, self.render_mode = step_limit, render_mode
        self.observation_space = gym.spaces.Box(0, 1, (7, SIZE, SIZE), np.uint8)
        self.action_space = gym.spaces.Discrete(5)
        self._batch = self.batched(1)

    def batched(self, size: int) -> SokobanBatch:
        return SokobanBatch(self.levels, size, self.step_limit)

    @property
    def board(self) -> Boards:
        """The (8, 8) square codes of `rlinterp_sokoban.rules`."""
        return self._batch.boards[0]

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Boards, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.reset(
            _ONLY, np.array([self.np_random.integers(2**31) if seed is None else seed])
        )
        return rules.one_hot(self.board), {}

    def step(self, action: int) -> tuple[Boards, float, bool, bool, dict[str, Any]]:
        reward, solved, late = self._batch.step(_ONLY, np.array([action]))
        return (
            rules.one_hot(self.board),
            float(reward[0]),
            bool(solved[0]),
            bool(late[0]),
            self._batch.info(0),
        )

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            from rlinterp_sokoban.render import picture

            return picture(self.board)
        return rules.format_board(self.board) if self.render_mode == "ansi" else None
