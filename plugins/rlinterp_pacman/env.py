"""Mini PacMan as a Gymnasium environment, and in its batched form."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.batches import ONLY, OneSlotEnv, check_actions
from rlinterp.envs.factory import Slots
from rlinterp.envs.squares import MOVE_NAMES
from rlinterp_pacman import rules

SHAPE = (rules.CHANNELS, rules.SIZE, rules.SIZE)


class PacManBatch:
    def __init__(self, size: int) -> None:
        self.games = np.zeros(size, rules.GAME)

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None:
        rules.reset(self.games, slots, seeds)

    def observe(self, slots: Slots) -> NDArray[np.uint8]:
        return rules.observe(self.games, slots)

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        rewards, died = rules.play(self.games, slots, check_actions(actions, 5, "PacMan"))
        return rewards, died, ~died & (self.games["steps"][slots] >= rules.LEVEL_STEPS)

    def info(self, slot: int) -> dict[str, Any]:
        return {"levels_cleared": int(self.games["level"][slot]) - 1}


class PacManEnv(OneSlotEnv):
    """A new 13x13 maze for each episode. Food gives 1, a pill 2, and an edible ghost 5.

    Actions are no-op, up, down, left and right. The episode ends in death, or after 500 steps on
    one level.
    """

    metadata = OneSlotEnv.metadata | {"actions": MOVE_NAMES}

    def __init__(self, render_mode: str | None = None) -> None:
        self.observation_space = gym.spaces.Box(0, 1, SHAPE, np.uint8)
        self.action_space = gym.spaces.Discrete(5)
        super().__init__(render_mode)

    def batched(self, size: int) -> PacManBatch:
        return PacManBatch(size)

    @property
    def game(self) -> Any:
        """The `rules.GAME` record."""
        return self.batch.games[0]

    def picture(self) -> NDArray[np.uint8]:
        from rlinterp_pacman.render import picture

        return picture(self.batch.observe(ONLY)[0])
