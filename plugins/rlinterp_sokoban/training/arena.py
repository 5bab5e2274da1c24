"""The boards that a network trains on, side by side, with its memory of each."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp.zoo.drc import DRC, LayerState
from rlinterp_sokoban.rules import STEP_LIMIT, Boards, one_hot, play, rewards


class Arena:
    """A finished board is replaced at once, and the network's memory of it is cleared."""

    def __init__(self, net: DRC, draw: Callable[[], Boards], width: int) -> None:
        self.net, self._draw = net, draw
        self.boards = np.stack([draw() for _ in range(width)])
        self.ages = np.zeros(width, np.int64)
        self.state = net.initial_state(width)

    def cut_gradients(self) -> None:
        # The state always requires gradients, so that one compiled cell serves every step.
        self.state = tuple(
            LayerState(*(x.detach().requires_grad_() for x in layer)) for layer in self.state
        )

    def think(self, *, remember: bool = True) -> tuple[Tensor, Tensor]:
        """Log-probabilities and values for the current boards."""
        observation = torch.from_numpy(one_hot(self.boards))
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        state = tuple(LayerState(*(x.to(dtype=dtype) for x in layer)) for layer in self.state)
        logits, value, state = self.net(observation, state)
        if remember:
            self.state = state
        return logits.float().log_softmax(1), value.float()

    def act(self, actions: Tensor) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Plays one action on each board. Returns the rewards, and which episodes ended."""
        changes, solved = play(self.boards, actions.numpy())
        self.ages += 1
        ended = solved | (self.ages >= STEP_LIMIT)
        if ended.any():
            for i in np.flatnonzero(ended):
                self.boards[i], self.ages[i] = self._draw(), 0
            kept = torch.from_numpy(~ended).view(-1, 1, 1, 1)
            self.state = tuple(LayerState(*(x * kept for x in layer)) for layer in self.state)
        return rewards(changes, solved), ended
