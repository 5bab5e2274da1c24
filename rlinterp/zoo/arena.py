"""Endless play for trainers, and the returns that they learn from."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Arena:
    """A batched environment whose finished episodes are replaced at once.

    Its seeds are from 2**31 up, which `rlinterp.collect` never plays unless it is told to.
    """

    def __init__(self, batch: Any, width: int, rng: np.random.Generator) -> None:
        self.batch, self.rng, self.slots = batch, rng, np.arange(width)
        #: The steps that each slot's episode has had.
        self.ages = np.zeros(width, np.int64)
        self._returns = np.zeros(width)
        self._finished: list[tuple[float, float]] = []
        self.restart(self.slots)

    def restart(self, slots: NDArray[np.int64]) -> None:
        self.batch.reset(slots, self.rng.integers(2**31, 2**62, len(slots)))
        self.ages[slots] = self._returns[slots] = 0

    def observe(self) -> Tensor:
        return torch.from_numpy(self.batch.observe(self.slots))

    def act(self, actions: Tensor, restart: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """Plays one action in each slot. Returns the rewards, terminated and truncated."""
        rewards, terminated, truncated = self.batch.step(self.slots, actions.numpy())
        self.ages += 1
        self._returns += rewards.reshape(len(rewards), -1).mean(1)
        if len(ended := np.flatnonzero(terminated | truncated)):
            for slot in ended.tolist():
                success = self.batch.info(slot).get("is_success", np.nan)
                self._finished.append((self._returns[slot], success))
            if restart:
                self.restart(ended)
        return torch.tensor(rewards).float(), torch.tensor(terminated), torch.tensor(truncated)

    def scores(self) -> dict[str, float]:
        """The mean return and success of the episodes that ended since the last call."""
        finished, self._finished = self._finished, []
        means = np.mean(finished, 0) if finished else [np.nan] * 2
        named = zip(("return", "success"), means, strict=True)
        return {name: float(mean) for name, mean in named if np.isfinite(mean)}


def lambda_returns(rewards: Tensor, discounts: Tensor, following: Tensor, mix: float) -> Tensor:
    """(steps, ...) targets. ``following[t]`` is the value of the state that step t leads to."""
    targets, target = [], following[-1]
    for t in reversed(range(len(rewards))):
        target = rewards[t] + discounts[t] * torch.lerp(following[t], target, mix)
        targets.append(target)
    return torch.stack(targets[::-1])
