"""An open field, in which an animal senses only its own motion."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.batches import OneSlotEnv, check_actions
from rlinterp.envs.factory import Slots
from rlinterp.hooks.noise import mix
from rlinterp.zoo import sprites

SIDE, STEPS, _TURN = 20.0, 150, 0.3


class FieldBatch:
    def __init__(self, size: int) -> None:
        self.positions, self._velocities = np.zeros((2, size, 2))
        self.headings, self._steps = np.zeros((2, size))

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None:
        self.positions[slots], self._velocities[slots], self._steps[slots] = SIDE / 2, 0, 0
        self.headings[slots] = mix(seeds, 0) / 2.0**64 * 2 * np.pi

    def observe(self, slots: Slots) -> NDArray[np.float32]:
        return self._velocities[slots].astype(np.float32)

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        angles = self.headings[slots] + _TURN * (check_actions(actions, 3, "The field") - 1)
        velocities = np.stack([np.cos(angles), np.sin(angles)], 1)
        velocities[abs(self.positions[slots] + velocities - SIDE / 2) > SIDE / 2] *= -1
        self.positions[slots] += velocities
        self._velocities[slots], self.headings[slots] = velocities, np.arctan2(*velocities.T[::-1])
        self._steps[slots] += 1
        return np.zeros(len(slots)), np.zeros(len(slots), bool), self._steps[slots] >= STEPS

    def info(self, slot: int) -> dict[str, Any]:
        return {}


class OpenField(OneSlotEnv):
    """The animal starts at the centre, moves 1 a step, and bounces off the walls, unrewarded.

    Actions turn it left, not at all, or right. The observation is its last move.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.action_space = gym.spaces.Discrete(3)
        super().__init__(render_mode)

    def batched(self, size: int) -> FieldBatch:
        return FieldBatch(size)

    def picture(self) -> NDArray[np.uint8]:
        canvas = sprites.Canvas(np.zeros((1, 1)), tile=200)
        return canvas.paint(
            (0, 0), "disc", 0.03, sprites.GREEN, self.batch.positions[0] / SIDE - 0.5
        ).image
