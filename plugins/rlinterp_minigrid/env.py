"""Memory and Switching-Memory, as Sobotka et al. describe them. Positions are (x, y)."""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from minigrid.core.world_object import Ball, Floor, Key
from minigrid.envs import MemoryEnv
from numpy.typing import NDArray

from rlinterp.envs.batches import check_actions
from rlinterp.errors import UnknownNameError

SHAPES, COLOURS, RULES = ("key", "ball"), ("green", "yellow"), ("shape", "colour")
CUE, TILE, CHOICES = (1, 3), (5, 4), ((7, 2), (7, 6))


@cache
def _views(kind: str, pixels: int) -> dict[Any, tuple[NDArray[np.uint8], frozenset[Any]]]:
    """Rendering is most of MiniGrid's cost, and these tasks have only a few thousand views."""
    return {}


class Memory(MemoryEnv):
    """A green key or ball is in view at the start. Going to its match at the end of the corridor
    pays 1 - 0.9 * steps / 150. Going to the other object ends the episode with nothing.

    The observation is the 3x3 view as a ``pixels`` square RGB image. Actions are left, right and
    forward. The last ``info["outcome"]`` is the shape that the agent went to.
    """

    metadata = MemoryEnv.metadata | {"actions": ("left", "right", "forward")}

    def __init__(self, pixels: int = 12, **options: Any) -> None:
        super().__init__(size=9, max_steps=150, agent_view_size=3, **options)
        self.pixels = pixels
        self.observation_space = gym.spaces.Box(0, 255, (pixels, pixels, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(3)

    def _deal(self) -> None:
        self.shape, self.colour, self.rule = self._rand_elem(SHAPES), "green", "shape"
        self._choices = [(shape, "green") for shape in sorted(SHAPES, key=self.shape.__ne__)]

    def _gen_grid(self, width: int, height: int) -> None:
        super()._gen_grid(width, height)
        self._deal()
        #: 0 if the right choice is at the top.
        self.side = self._rand_int(0, 2)
        self.agent_pos, places = (1, 4), CHOICES[:: 1 - 2 * self.side]
        things = [(self.shape, self.colour), *self._choices]
        for place, (shape, colour) in zip((CUE, *places), things, strict=True):
            self.grid.set(*place, (Key if shape == "key" else Ball)(colour))
        self.success_pos, self.failure_pos = ((x, (y + 4) // 2) for x, y in places)
        #: The places of interest that have been in view, and those that are now.
        self.seen, self.visible = frozenset[Any](), frozenset[Any]()

    def _view(self) -> tuple[NDArray[np.uint8], frozenset[Any]]:
        image = self.get_pov_render(-(-self.pixels // 3))
        if len(image) != self.pixels:
            planes = torch.tensor(image).movedim(2, 0).float()
            resized = torch.nn.functional.adaptive_avg_pool2d(planes, self.pixels)
            image = resized.movedim(0, 2).round().byte().numpy()
        mask = self.gen_obs_grid()[1]
        spots = {p: self.relative_coords(*p) for p in (CUE, TILE, *CHOICES) if p != self.agent_pos}
        return image, frozenset(p for p, at in spots.items() if at is not None and mask[at])

    def gen_obs(self) -> Any:
        self.agent_pos = (int(self.agent_pos[0]), int(self.agent_pos[1]))
        key = self.shape, self.colour, self.rule, self.side, self.agent_pos, self.agent_dir
        if key not in (views := _views(type(self).__qualname__, self.pixels)):
            views[key] = self._view()
        image, self.visible = views[key]
        self.seen |= self.visible
        return image.copy()

    def _outcome(self, right: bool) -> str:
        return self._choices[not right][0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        check_actions(np.array(action), 3, "Memory")
        image, reward, terminated, truncated, _ = super().step(action)
        won = self.agent_pos == self.success_pos
        info = {"is_success": won, "outcome": self._outcome(won) if terminated else "nothing"}
        return image, float(reward), terminated, truncated and not terminated, info


class SwitchingMemory(Memory):
    """The cue is also green or yellow. One choice has its shape, and the other its colour.

    A floor tile in the corridor says which to match: purple for shape, blue for colour. The last
    ``info["outcome"]`` is "shape" or "colour": what the agent did match.
    """

    def _deal(self) -> None:
        self.shape, self.colour, self.rule = map(self._rand_elem, (SHAPES, COLOURS, RULES))
        by_shape = self.shape, COLOURS[self.colour == COLOURS[0]]
        by_colour = SHAPES[self.shape == SHAPES[0]], self.colour
        self._choices = [by_shape, by_colour][:: 1 if self.rule == "shape" else -1]
        self.grid.set(*TILE, Floor("purple" if self.rule == "shape" else "blue"))

    def _outcome(self, right: bool) -> str:
        return RULES[(self.rule == "shape") != right]


TASKS = {"memory": Memory, "switching": SwitchingMemory}


def task_named(name: str) -> type[Memory]:
    if name not in TASKS:
        raise UnknownNameError("task", name, TASKS)
    return TASKS[name]
