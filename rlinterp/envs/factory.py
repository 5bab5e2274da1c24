"""Turns what users call an environment into a function that makes a fresh one."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

EnvFactory = Callable[[], Any]
Slots = NDArray[np.int64]


class BatchedEnv(Protocol):
    """Many copies of an environment in one object, which ``env.batched(size)`` returns.

    Each slot must play exactly as the single environment does from the same seed.
    """

    def reset(self, slots: Slots, seeds: NDArray[np.int64]) -> None: ...

    def observe(self, slots: Slots) -> Any:
        """The observations of these slots, batch first, in new arrays."""

    def step(self, slots: Slots, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """Returns rewards, terminated and truncated. Never resets a slot."""

    def info(self, slot: int) -> dict[str, Any]: ...


def env_factory(env: Any) -> EnvFactory:
    if isinstance(env, str):
        return partial(gym.make, env)
    if isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        return env.env_fns[0]
    if isinstance(env, gym.vector.VectorEnv):
        raise ValueError(
            f"{type(env).__name__} resets itself and hides its sub-environments. "
            "Pass an id, or a function that makes one plain environment."
        )
    if isinstance(env, type) or not hasattr(env, "step"):
        if not callable(env):
            raise TypeError(f"env must be an id, an environment or a function, not {env!r}.")
        return env
    return partial(copy.deepcopy, env)


def native_batch(env: Any, size: int) -> BatchedEnv | None:
    """The environment's own batched form, unless a wrapper stands between it and the agent."""
    while isinstance(env, gym.wrappers.OrderEnforcing | gym.wrappers.PassiveEnvChecker):
        env = env.env
    # A subclass that changes the rules inherits `batched`, which would play the old ones.
    return env.batched(size) if "batched" in vars(type(env)) else None
