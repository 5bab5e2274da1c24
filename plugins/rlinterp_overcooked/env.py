"""Overcooked as a PettingZoo parallel environment, and in its batched form."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.batches import ONLY, check_actions
from rlinterp.envs.factory import Slots
from rlinterp.envs.parallel import OneSlotParallelEnv
from rlinterp_overcooked import render, rules
from rlinterp_overcooked.layouts import kitchen


class OvercookedBatch:
    players = ("player_0", "player_1")

    def __init__(self, layout: str, size: int) -> None:
        self.terrain, self._starts = kitchen(layout)
        self.games = np.zeros(size, rules.game_type(self.terrain.size))

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None:
        self.games[slots] = 0
        self.games["place"][slots] = self._starts

    def observe(self, slots: Slots, lossy: bool = True) -> NDArray[np.uint8]:
        return rules.observe(self.terrain, self.games, slots, lossy)

    def legal(self, slots: Slots) -> NDArray[np.bool_]:
        return rules.legal(self.terrain, self.games, slots)

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        team = rules.play(self.terrain, self.games, slots, check_actions(actions, 6, "Overcooked"))
        over = self.games["steps"][slots] >= rules.STEPS
        return np.stack([team, team], 1), np.zeros_like(over), over

    def info(self, slot: int) -> dict[str, Any]:
        return {"score": int(self.games["score"][slot])}


class OvercookedEnv(OneSlotParallelEnv):
    """Two cooks share 20 for each soup that they serve within 400 steps.

    Actions are north, south, east, west, stay and interact. The observation is (x, y, 20), without
    ZSC-Eval's factor of 255. ``info["action_mask"]`` holds the legal actions.
    """

    metadata = OneSlotParallelEnv.metadata | {
        "name": "overcooked",
        "actions": ("north", "south", "east", "west", "stay", "interact"),
        "board": {"transposed": True},
    }

    def __init__(self, layout: str = "random0", render_mode: str | None = None) -> None:
        self.layout, shape = layout, (*kitchen(layout).terrain.shape, rules.CHANNELS)
        super().__init__(gym.spaces.Box(0, rules.COOKING, shape, np.uint8), 6, render_mode)

    def batched(self, size: int) -> OvercookedBatch:
        return OvercookedBatch(self.layout, size)

    @property
    def game(self) -> Any:
        """The true state, as a record of `rules.game_type`."""
        return self.batch.games[0]

    def picture(self) -> NDArray[np.uint8]:
        return render.picture(self.batch.observe(ONLY, lossy=False)[0, 0])
