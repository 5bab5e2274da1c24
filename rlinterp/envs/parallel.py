"""The PettingZoo face of a `BatchedParallelEnv`."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from rlinterp.envs.batches import ONLY


class OneSlotParallelEnv(ParallelEnv[str, Any, Any], ABC):
    """The parallel environment that is one slot of ``batched``. That slot is in ``batch``."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 6}  # noqa: RUF012

    def __init__(self, seen: gym.Space[Any], actions: int, render_mode: str | None = None) -> None:
        self.render_mode, self.batch = render_mode, self.batched(1)
        self.possible_agents, self.agents = list(self.batch.players), list[str]()
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = {name: gym.spaces.Discrete(actions) for name in self.possible_agents}
        self._seeds = np.random.default_rng()

    @abstractmethod
    def batched(self, size: int) -> Any: ...

    @abstractmethod
    def picture(self) -> NDArray[np.uint8]: ...

    def observation_space(self, agent: str) -> gym.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gym.Space[Any]:
        return self.action_spaces[agent]

    def _each(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _views(self) -> tuple[dict[str, Any], dict[str, Any]]:
        legal, info = self.batch.legal(ONLY), self.batch.info(0)
        infos = [
            dict(info) if legal is None else info | {"action_mask": legal[0, i].astype(np.int8)}
            for i in range(len(self.possible_agents))
        ]
        return self._each(self.batch.observe(ONLY)[0]), self._each(infos)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        if seed is None:
            seed = int(self._seeds.integers(2**31))
        else:
            self._seeds = np.random.default_rng(seed)
        self.batch.reset(ONLY, np.array([seed]))
        self.agents = list(self.possible_agents)
        return self._views()

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        joint = np.array([[actions[name] for name in self.possible_agents]])
        rewards, terminated, truncated = (part[0] for part in self.batch.step(ONLY, joint))
        if terminated or truncated:
            self.agents = []
        observations, infos = self._views()
        ends = [dict.fromkeys(self.possible_agents, bool(end)) for end in (terminated, truncated)]
        return observations, self._each(rewards.tolist()), ends[0], ends[1], infos

    def render(self) -> Any:
        return self.picture() if self.render_mode == "rgb_array" else None
