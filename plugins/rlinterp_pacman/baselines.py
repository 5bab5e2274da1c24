"""Hand-written players as agents. Their observation is the game's whole record, as bytes."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlinterp import Agent, wrap
from rlinterp.envs.factory import Slots
from rlinterp_pacman import rules, teacher
from rlinterp_pacman.env import PacManBatch, PacManEnv

#: Each gives the (slots, 5) values of the actions.
PLAYERS: dict[str, Callable[..., NDArray[Any]]] = {
    "random": lambda _, slots: np.zeros((len(slots), 5)),
    "nearest_food": teacher.nearest_food,
    "teacher": teacher.look_ahead,
}


class _OpenBatch(PacManBatch):
    def observe(self, slots: Slots) -> NDArray[np.uint8]:
        return self.games[slots, None].view(np.uint8)


class _OpenEnv(PacManEnv):
    def __init__(self) -> None:
        super().__init__()
        self.observation_space = gym.spaces.Box(0, 255, (rules.GAME.itemsize,), np.uint8)

    def batched(self, size: int) -> PacManBatch:
        return _OpenBatch(size)


def baseline(name: str) -> Agent:
    """The player who takes the action of highest value, breaking ties at random."""

    def step(net: nn.Module, records: Tensor, state: Any) -> tuple[Tensor, Any]:
        games = records.byte().contiguous().numpy().view(rules.GAME)[:, 0]
        values = torch.from_numpy(PLAYERS[name](games, np.arange(len(games))))
        return net(-1e4 * (values < values.amax(1, keepdim=True))), state

    return wrap(
        nn.Identity(), _OpenEnv, step=step, initial_state=lambda *_: (), greedy=False, name=name
    )
