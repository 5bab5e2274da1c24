"""A replay buffer of whole episodes, laid end to end."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class Steps(NamedTuple):
    """An image, with the action and reward that led to it. An episode's last image has a row."""

    images: Any
    actions: Any
    rewards: Any
    first: Any
    terminal: Any


class Replay:
    """Once it is full, new episodes overwrite the oldest."""

    def __init__(self, capacity: int, image: tuple[int, ...]) -> None:
        kinds = (np.int64, np.float32, bool, bool)
        columns = (np.zeros(capacity, kind) for kind in kinds)
        self._rows = Steps(np.zeros((capacity, *image), np.uint8), *columns)
        self._capacity, self.written = capacity, 0

    @property
    def held(self) -> int:
        return min(self.written, self._capacity)

    def add(self, episode: list[Steps]) -> None:
        places = (self.written + np.arange(len(episode))) % self._capacity
        for column, values in zip(self._rows, zip(*episode, strict=True), strict=True):
            column[places] = values
        self.written += len(episode)

    def sample(self, length: int, count: int, rng: np.random.Generator) -> Steps:
        """(length, count) tensors. Half begin at an episode's start, where memories are made."""
        possible = np.arange(self.written - self.held, self.written - length + 1)
        openings = possible[self._rows.first[possible % self._capacity]]
        starts = [rng.choice(openings, count // 2), rng.choice(possible, count - count // 2)]
        rows = (np.concatenate(starts) + np.arange(length)[:, None]) % self._capacity
        sampled: list[Tensor] = [torch.from_numpy(column[rows]) for column in self._rows]
        sampled[3][0] = True  # a sequence knows nothing of what came before it
        return Steps(*sampled)
