"""The two training losses. Each plays one unroll, and sees actions and values only: no concept."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rlinterp_sokoban.rules import format_board
from rlinterp_sokoban.solver import UNSOLVABLE, Solver
from rlinterp_sokoban.training.arena import Arena


def _only(log_probs: Tensor, allowed: Tensor) -> Tensor:
    return log_probs.masked_fill(~allowed, -torch.inf)


class Imitation:
    """Raises the total probability of the optimal actions, and of those that avoid deadlock.

    The student mostly plays its own choice, with deadlocks barred, so it learns to recover from
    its own detours. Any optimal action satisfies the loss, which leaves it free to keep a plan.
    """

    OWN_CHOICE = 0.7

    def __init__(self, arena: Arena, safety: float) -> None:
        self.arena, self._safety = arena, safety
        self._solvers: dict[int, Solver] = {}

    def _look_ahead(self) -> Tensor:
        boards = self.arena.boards
        for i in np.flatnonzero(self.arena.ages == 0).tolist():
            self._solvers[i] = Solver(boards[i])
        ahead = np.stack([self._solvers[i].look_ahead(board) for i, board in enumerate(boards)])
        for board in boards[ahead[:, 0] == UNSOLVABLE]:
            raise ValueError(f"This training level has no solution:\n{format_board(board)}")
        return torch.from_numpy(ahead)

    def __call__(self, unroll: int) -> dict[str, Tensor]:
        terms = []
        for _ in range(unroll):
            ahead = self._look_ahead()
            optimal, safe = ahead == ahead[:, :1] - 1, ahead != UNSOLVABLE
            log_probs, value = self.arena.think()
            terms.append(
                torch.stack(
                    [
                        -_only(log_probs, optimal).logsumexp(1).mean(),
                        -self._safety * _only(log_probs, safe).logsumexp(1).mean(),
                        0.25 * F.huber_loss(value, ahead[:, 0] / 10),
                    ]
                )
            )
            allowed = torch.where(torch.rand(len(ahead), 1) < self.OWN_CHOICE, safe, optimal)
            self.arena.act(_only(log_probs.detach(), allowed).softmax(1).multinomial(1)[:, 0])
        return dict(zip(("optimal", "safe", "distance"), torch.stack(terms).mean(0), strict=True))


class ActorCritic:
    """On-policy actor-critic on the game's own reward, with Bush et al.'s IMPALA settings.

    The acting pass is the training pass, so V-trace reduces to lambda-returns.
    """

    DISCOUNT = LAMBDA = 0.97
    ENTROPY = 0.01

    def __init__(self, arena: Arena) -> None:
        self.arena = arena

    def _think(self, remember: bool = True) -> tuple[Tensor, Tensor]:
        """Imitation leaves the value head at a tenth of the distance to the goal. The discounted
        return is roughly this line in it, so RL starts from a critic that is about right.
        """
        log_probs, distance = self.arena.think(remember=remember)
        return log_probs, 10.5 - 1.4 * distance

    def __call__(self, unroll: int) -> dict[str, Tensor]:
        steps = []
        for _ in range(unroll):
            log_probs, value = self._think()
            actions = log_probs.detach().exp().multinomial(1)
            reward, ended = self.arena.act(actions[:, 0])
            steps.append((log_probs, actions, value, torch.tensor(reward).float(), ended))
        target = following = self._think(remember=False)[1].detach()
        terms = []
        for log_probs, actions, value, gain, ended in reversed(steps):
            future = self.LAMBDA * target + (1 - self.LAMBDA) * following
            target = gain + self.DISCOUNT * torch.from_numpy(~ended) * future
            following = value.detach()
            terms.append(
                torch.stack(
                    [
                        -(log_probs.gather(1, actions)[:, 0] * (target - following)).mean(),
                        0.25 * F.mse_loss(value, target),
                        self.ENTROPY * (log_probs.exp() * log_probs).sum(1).mean(),
                    ]
                )
            )
        return dict(zip(("policy", "value", "entropy"), torch.stack(terms).mean(0), strict=True))
