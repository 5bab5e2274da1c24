"""From what a network outputs to the actions that an environment takes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.distributions import Distribution, Independent, TransformedDistribution

from rlinterp.hooks.noise import Keys, RowNoise, gumbel


@dataclass(frozen=True)
class Policy:
    """``values`` is (batch, n): logits, with illegal actions at -inf, or the likeliest action."""

    values: Tensor
    distribution: Distribution | None = None


class Head(ABC):
    """Reads policies for one action space."""

    width: int

    @abstractmethod
    def read(self, output: Any, rows: int, legal: Any = None) -> Policy: ...

    @abstractmethod
    def choose(self, policy: Policy, keys: Keys | None) -> NDArray[Any]:
        """Actions as the environment takes them: sampled with ``keys``, or else greedy."""

    @abstractmethod
    def as_input(self, actions: NDArray[Any] | None, rows: int) -> Tensor:
        """Actions as a network's ``previous_action``; zeros for None."""

    @abstractmethod
    def expected(self, values: Tensor) -> Tensor:
        """The mean action: probabilities for discrete actions."""

    @abstractmethod
    def encode(self, actions: NDArray[Any]) -> Tensor:
        """Actions in the form of `expected`."""

    @abstractmethod
    def loss(self, values: Tensor, target: Tensor) -> Tensor:
        """Per row, how far a policy is from a target in the form of `expected`."""

    @abstractmethod
    def preference(self, values: Tensor, taken: NDArray[Any], output: int | None) -> Tensor:
        """Per row, how much the policy favours one output, or the action taken."""

    def _rows(self, values: Any, rows: int) -> Tensor:
        if not isinstance(values, Tensor) or values.numel() != rows * self.width:
            found = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise ValueError(
                f"The step's first result must be a tensor of shape ({rows}, {self.width}), or a "
                f"torch Distribution, for a batch of {rows} in this action space. It is {found}."
            )
        return values.reshape(rows, self.width).float()


class _Choices(Head):
    def __init__(self, space: gym.spaces.Discrete[Any] | gym.spaces.MultiDiscrete) -> None:
        counts = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
        self.space: Any = space
        self.counts = np.ravel(counts).tolist()
        self.width = sum(self.counts)

    def read(self, output: Any, rows: int, legal: Any = None) -> Policy:
        def logits(part: Any) -> Any:
            return getattr(
                part.base_dist if isinstance(part, Independent) else part, "logits", part
            )

        if isinstance(output, list | tuple):
            output = torch.cat([logits(part).reshape(rows, -1) for part in output], 1)
        values = self._rows(logits(output), rows)
        if legal is not None:
            values = values.masked_fill(~torch.as_tensor(legal, device=values.device), -torch.inf)
        return Policy(values)

    def choose(self, policy: Policy, keys: Keys | None) -> NDArray[Any]:
        scores = policy.values.detach().cpu().numpy()
        if keys is not None:
            scores = scores + gumbel(keys, self.width)
        parts = np.split(scores, np.cumsum(self.counts[:-1], dtype=int), 1)
        index = np.stack([part.argmax(1) for part in parts], 1)
        actions: NDArray[Any] = index.reshape(len(index), *self.space.shape) + self.space.start
        return actions

    def as_input(self, actions: NDArray[Any] | None, rows: int) -> Tensor:
        if actions is None:
            return torch.zeros(rows, *self.space.shape, dtype=torch.int64)
        return torch.as_tensor(actions - self.space.start, dtype=torch.int64)

    def expected(self, values: Tensor) -> Tensor:
        return torch.cat([part.softmax(-1) for part in values.split(self.counts, -1)], -1)

    def encode(self, actions: NDArray[Any]) -> Tensor:
        columns = self.as_input(actions, len(actions)).reshape(len(actions), len(self.counts)).T
        return torch.cat([torch.eye(n)[c] for n, c in zip(self.counts, columns, strict=True)], 1)

    def loss(self, values: Tensor, target: Tensor) -> Tensor:
        logs = torch.cat([part.log_softmax(-1) for part in values.split(self.counts, -1)], -1)
        return -(target * logs.masked_fill(values.isneginf(), 0)).sum(-1)  # legal actions only

    def preference(self, values: Tensor, taken: NDArray[Any], output: int | None) -> Tensor:
        chosen = (
            self.encode(np.array([taken]))[0] if output is None else torch.eye(self.width)[output]
        )
        legal = values.isfinite()
        logits = values.masked_fill(~legal, 0)
        return (logits - logits.sum(1, keepdim=True) / legal.sum(1, keepdim=True)) @ chosen.to(
            values
        )


def _likeliest(distribution: Any) -> Tensor:
    if hasattr(type(distribution), "deterministic_sample"):  # TorchRL's
        return distribution.deterministic_sample
    if isinstance(distribution, Independent):
        return _likeliest(distribution.base_dist)
    if isinstance(distribution, TransformedDistribution):
        value = _likeliest(distribution.base_dist)
        for transform in distribution.transforms:
            value = transform(value)
        return value
    return distribution.mean


class _Continuous(Head):
    def __init__(self, space: gym.spaces.Box) -> None:
        self.space, self.width = space, int(np.prod(space.shape))

    def read(self, output: Any, rows: int, legal: Any = None) -> Policy:
        if isinstance(output, Distribution):
            return Policy(self._rows(_likeliest(output), rows), output)
        return Policy(self._rows(output, rows))

    def choose(self, policy: Policy, keys: Keys | None) -> NDArray[Any]:
        values = policy.values
        if keys is not None and policy.distribution is not None:
            with RowNoise(keys, values.device):
                values = policy.distribution.sample()
        actions = values.detach().float().cpu().numpy().reshape(-1, *self.space.shape)
        return actions.clip(self.space.low, self.space.high).astype(self.space.dtype)

    def as_input(self, actions: NDArray[Any] | None, rows: int) -> Tensor:
        return torch.zeros(rows, *self.space.shape) if actions is None else torch.tensor(actions)

    def expected(self, values: Tensor) -> Tensor:
        low, high = (values.new_tensor(x.ravel()) for x in (self.space.low, self.space.high))
        return values.clamp(low, high)

    def encode(self, actions: NDArray[Any]) -> Tensor:
        return torch.tensor(actions).reshape(len(actions), self.width).float()

    def loss(self, values: Tensor, target: Tensor) -> Tensor:
        return (values - target).square().sum(-1)

    def preference(self, values: Tensor, taken: NDArray[Any], output: int | None) -> Tensor:
        return values[:, output or 0]


def head_for(space: gym.Space[Any]) -> Head:
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        return _Choices(space)
    if isinstance(space, gym.spaces.Box):
        return _Continuous(space)
    raise ValueError(
        f"{type(space).__name__} actions are not supported: use Discrete, MultiDiscrete or Box, "
        "through a gymnasium.ActionWrapper if need be."
    )
