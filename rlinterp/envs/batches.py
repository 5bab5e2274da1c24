"""Environments that play many episodes in one object, and their ordinary one-episode faces."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp.envs.factory import BatchedEnv, Slots

ONLY = np.zeros(1, np.int64)


class BatchedParallelEnv(BatchedEnv, Protocol):
    """A `BatchedEnv` in which every player moves on every step, and all end together.

    Observations, actions and rewards are (slots, players, ...).
    """

    players: Sequence[str]

    def legal(self, slots: Slots) -> NDArray[np.bool_] | None:
        """The (slots, players, actions) action masks, if the game has any."""


def check_actions(actions: NDArray[Any], count: int, game: str) -> NDArray[np.int64]:
    """Compiled rules check no bounds, so actions are checked before they get there."""
    if actions.min() < 0 or actions.max() >= count:
        raise ValueError(f"{game}'s actions are 0 to {count - 1}, not {actions}.")
    return actions.astype(np.int64, copy=False)


class OneSlotEnv(gym.Env[Any, Any], ABC):
    """The Gymnasium environment that is one slot of ``batched``. That slot is in ``batch``."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 6}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode, self.batch = render_mode, self.batched(1)

    @abstractmethod
    def batched(self, size: int) -> Any: ...

    @abstractmethod
    def picture(self) -> NDArray[np.uint8]: ...

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.batch.reset(ONLY, np.array([self.np_random.integers(2**31) if seed is None else seed]))
        return self.batch.observe(ONLY)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, terminated, truncated = self.batch.step(ONLY, np.array([action]))
        ends = bool(terminated[0]), bool(truncated[0])
        return self.batch.observe(ONLY)[0], float(reward[0]), *ends, self.batch.info(0)

    def render(self) -> Any:
        return self.picture() if self.render_mode == "rgb_array" else None


class EachEnv:
    """Plain Gymnasium environments behind the `BatchedEnv` interface."""

    def __init__(self, envs: Sequence[gym.Env[Any, Any]]) -> None:
        self.envs = envs
        self._seen: dict[int, Any] = {}
        self._infos: dict[int, Mapping[str, Any]] = {}

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None:
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self._seen[slot], self._infos[slot] = self.envs[slot].reset(seed=seed)

    def observe(self, slots: Slots) -> Any:
        return np.stack([self._seen[slot] for slot in slots.tolist()])

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        outcomes = []
        for slot, action in zip(slots.tolist(), actions.tolist(), strict=True):
            self._seen[slot], *outcome, self._infos[slot] = self.envs[slot].step(action)
            outcomes.append(outcome)
        return tuple(map(np.array, zip(*outcomes, strict=True)))

    def info(self, slot: int) -> dict[str, Any]:
        return dict(self._infos[slot])
