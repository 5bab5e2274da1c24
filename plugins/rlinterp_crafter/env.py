"""The ``crafter`` package behind Gymnasium, with the symbols that are true of each moment."""

from typing import Any

import crafter
import gymnasium as gym
import numpy as np

from rlinterp.envs.batches import check_actions

_REACH = np.array([4, 3])


class _Repeatable(crafter.Env):
    def _balance_chunk(self, chunk: Any, objs: Any) -> None:
        """Crafter draws from a set of creatures, whose order depends on memory addresses."""
        super()._balance_chunk(chunk, sorted(objs, key=lambda creature: tuple(creature.pos)))


class CrafterEnv(gym.Env[Any, Any]):
    """The observation is a ``pixels`` square image: 9x7 tiles above the inventory.

    ``in_view`` and ``remembered`` are sets of materials. The latter have been seen in this episode,
    and none of them is in view now.
    """

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": 6,
        "actions": crafter.constants.actions,
    }

    def __init__(
        self, pixels: int = 27, length: int = 1000, render_mode: str | None = None
    ) -> None:
        self.game, self.render_mode = _Repeatable(size=pixels, length=length, seed=0), render_mode
        self.observation_space = gym.spaces.Box(0, 255, (pixels, pixels, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(len(crafter.constants.actions))

    @property
    def inventory(self) -> dict[str, int]:
        return self.game._player.inventory

    def _look(self) -> None:
        world, place = self.game._world, np.array(self.game._player.pos)
        near = world._mat_map[*map(slice, (place - _REACH).clip(0), place + _REACH + 1)]
        self.in_view = {world._mat_names[code] for code in set(near.ravel().tolist())}
        self.remembered = (self._seen | self.in_view) - self.in_view
        self._seen |= self.in_view

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.game._seed, self.game._episode = int(self.np_random.integers(2**31 - 1)), 0
        image = self.game.reset()
        self._seen: set[str] = set()
        self._look()
        return image, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        check_actions(np.array(action), len(crafter.constants.actions), "Crafter")
        image, reward, over, info = self.game.step(action)
        self._look()
        died, unlocked = info["discount"] == 0, sum(map(bool, info["achievements"].values()))
        return image, float(reward), died, bool(over) and not died, {"achievements": unlocked}

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return None
        chance = self.game._world.random.get_state()  # night is drawn with the game's own generator
        image = self.game.render((144, 144))
        self.game._world.random.set_state(chance)
        return image
