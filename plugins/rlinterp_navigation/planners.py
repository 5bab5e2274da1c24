"""Three ways to use a map: a value-iteration network, tree search, and Dyna."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlinterp.hooks.noise import gumbel
from rlinterp_navigation.env import HERE, MAP, OLD_MAP
from rlinterp_navigation.mazes import BESIDE, DISCOUNT, ROOMS


def _backup(values: Tensor, seen: Tensor) -> Tensor:
    """(batch, rooms, 4) action values, from a map and the rooms' values. A shut door is 0."""
    doors, goal = seen.unflatten(1, (ROOMS, 5)).split([4, 1], 2)
    return doors * (1 - goal) * (goal[..., 0] + DISCOUNT * values)[:, BESIDE]


def _lookahead(seen: Tensor, depth: int) -> Tensor:
    values = seen.new_zeros(len(seen), ROOMS, 4)
    for _ in range(depth):
        values = _backup(values.amax(2), seen)
    return values


def _policy(values: Tensor, seen: Tensor) -> Tensor:
    """The best open door, or any if they are level. These planners never simulate."""
    doors = seen[:, MAP].unflatten(1, (ROOMS, 5))[..., :4]
    return F.pad((seen[:, HERE, None] * (1000 * values + 2000 * doors)).sum(1), (0, 1))


class ValueIteration(nn.Module):
    """Friedrich and Lengyel's network: a neuron for each room and action, excited by those of the
    room that it leads to and inhibited by the others of its own. A room's rates sum to its value.
    """

    def __init__(self, ticks: int = 200) -> None:
        super().__init__()
        self.ticks, self.rates = ticks, nn.ReLU()

    def initial_state(self, batch: int) -> Tensor:
        return torch.zeros(batch, ROOMS, 4)

    def forward(self, seen: Tensor, potential: Tensor) -> tuple[Tensor, Tensor]:
        for _ in range(self.ticks):
            total = (rates := potential.relu()).sum(2)
            potential = potential.lerp(
                _backup(total, seen[:, MAP]) + rates - total[..., None], 0.35
            )
        return _policy(self.rates(potential), seen), potential


class TreeSearch(nn.Module):
    """Tries all sequences of up to ``depth`` moves on each step, merging equal subtrees."""

    def __init__(self, depth: int = 8) -> None:
        super().__init__()
        self.depth = depth

    def initial_state(self, batch: int) -> tuple[()]:
        return ()

    def forward(self, seen: Tensor, state: tuple[()]) -> tuple[Tensor, tuple[()]]:
        return _policy(_lookahead(seen[:, MAP], self.depth), seen), state


class Dyna(nn.Module):
    """Acts on cached values, learned in the maze before its change. On each step it backs up the
    room that it is in, and ``replays`` others at random from the new map. With none, it is
    model-free.
    """

    def __init__(self, replays: int = 100) -> None:
        super().__init__()
        self.replays = replays

    def initial_state(self, batch: int) -> Tensor:
        return torch.zeros(batch, ROOMS, 4)

    def forward(
        self, seen: Tensor, values: Tensor, first: Tensor, noise_key: Tensor
    ) -> tuple[Tensor, Tensor]:
        values = torch.where(first[:, None, None], _lookahead(seen[:, OLD_MAP], ROOMS), values)
        drawn = (
            gumbel(noise_key.numpy(), self.replays * ROOMS)
            .reshape(len(seen), self.replays, ROOMS)
            .argmax(2)
        )
        for room in (*torch.eye(ROOMS)[drawn.T], seen[:, HERE]):
            values = values.lerp(_backup(values.amax(2), seen[:, MAP]), room[..., None])
        return _policy(values, seen), values
