"""Two-player Sokoban as a PettingZoo parallel environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.batches import check_actions
from rlinterp.envs.factory import Slots
from rlinterp.envs.parallel import OneSlotParallelEnv
from rlinterp_sokoban import render, rules
from rlinterp_sokoban.duo.levels import Level, generate
from rlinterp_sokoban.rules import BOX, SIZE, SQUARES, STEP_LIMIT


class DuoBatch:
    players = ("player_0", "player_1")

    def __init__(self, size: int, boxes: int) -> None:
        self.levels: dict[int, Level] = {}
        self._boxes, self._steps = boxes, np.zeros(size, np.int64)

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None:
        self._steps[slots] = 0
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self.levels[slot] = generate(np.random.default_rng(seed), self._boxes)

    def observe(self, slots: Slots) -> NDArray[np.uint8]:
        levels = [self.levels[slot] for slot in slots.tolist()]
        own = rules.one_hot(np.array([[level.alone(0), level.alone(1)] for level in levels]))
        other = np.eye(SQUARES, dtype=np.uint8)[np.array([level.players[::-1] for level in levels])]
        return np.concatenate([own, other.reshape(-1, 2, 1, SIZE, SIZE)], 2)

    def legal(self, slots: Slots) -> None:
        return None

    def _loose(self, slots: Slots) -> NDArray[np.int64]:
        return np.array([(self.levels[slot].board == BOX).sum() for slot in slots.tolist()])

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        before, joint = self._loose(slots), check_actions(actions, 5, "Sokoban").tolist()
        for slot, (first, second) in zip(slots.tolist(), joint, strict=True):
            self.levels[slot] = self.levels[slot].moved(0, first).moved(1, second)
        self._steps[slots] += 1
        solved = (after := self._loose(slots)) == 0
        rewards = np.stack([rules.rewards(before - after, solved)] * 2, 1)
        return rewards, solved, ~solved & (self._steps[slots] >= STEP_LIMIT)

    def info(self, slot: int) -> dict[str, Any]:
        return {"is_success": not (self.levels[slot].board == BOX).any()}


class DuoSokobanEnv(OneSlotParallelEnv):
    """Sokoban's actions and rewards, shared by two players. Player 0 moves first within a step.

    Each sees the usual seven planes with itself as the agent, and an eighth for the other.
    """

    def __init__(self, boxes: int = 2, render_mode: str | None = None) -> None:
        self.boxes = boxes
        super().__init__(gym.spaces.Box(0, 1, (8, SIZE, SIZE), np.uint8), 5, render_mode)

    def batched(self, size: int) -> DuoBatch:
        return DuoBatch(size, self.boxes)

    @property
    def level(self) -> Level:
        return self.batch.levels[0]

    def picture(self) -> NDArray[np.uint8]:
        return render.picture(self.level.alone(0), self.level.players[1])
