"""``rlinterp train sokoban-drc``: the exact solver as a teacher."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rlinterp.zoo import training
from rlinterp.zoo.drc_training import BoardGame, DRCSettings, DRCTrainer, Student
from rlinterp_sokoban.env import SokobanBatch
from rlinterp_sokoban.levels import Levels, LevelSource
from rlinterp_sokoban.rules import SIZE, Boards, format_board
from rlinterp_sokoban.solver import UNSOLVABLE, Solver


@dataclass(frozen=True)
class Settings(DRCSettings):
    """Also the fields of `rlinterp.zoo.drc_training.DRCSettings`."""

    steps: int = 5_600_000
    #: The weight of the imitation loss on actions that lead to deadlock.
    safety: float = 4.0


class _Mixture:
    def __init__(self, sources: Sequence[LevelSource]) -> None:
        self._sources = [Levels(source) for source in sources]

    def get(self, seed: int) -> Boards:
        rest, source = divmod(seed, len(self._sources))
        return self._sources[source].get(rest)


def _only(log_probs: Tensor, allowed: Tensor) -> Tensor:
    return log_probs.masked_fill(~allowed, -torch.inf)


class Imitation:
    """Raises the total probability of the optimal actions, and of those that avoid deadlock.

    The student mostly plays its own choice, with deadlocks barred, so it learns to recover from
    its own detours. Any optimal action satisfies the loss, which leaves it free to keep a plan.
    """

    OWN_CHOICE = 0.7

    def __init__(self, safety: float) -> None:
        self._safety = safety
        self._solvers: dict[int, Solver] = {}

    def _look_ahead(self, boards: Boards, ages: Any) -> Tensor:
        for i in np.flatnonzero(ages == 0).tolist():
            self._solvers[i] = Solver(boards[i])
        ahead = np.stack([self._solvers[i].look_ahead(board) for i, board in enumerate(boards)])
        for board in boards[ahead[:, 0] == UNSOLVABLE]:
            raise ValueError(f"This training level has no solution:\n{format_board(board)}")
        return torch.from_numpy(ahead)

    def __call__(self, student: Student) -> dict[str, Tensor]:
        ahead = self._look_ahead(student.arena.batch.boards, student.arena.ages)
        optimal, safe = ahead == ahead[:, :1] - 1, ahead != UNSOLVABLE
        log_probs, value = student.think()
        allowed = torch.where(torch.rand(len(ahead), 1) < self.OWN_CHOICE, safe, optimal)
        student.act(_only(log_probs.detach(), allowed).softmax(1).multinomial(1)[:, 0])
        return {
            "optimal": -_only(log_probs, optimal).logsumexp(1).mean(),
            "safe": -self._safety * _only(log_probs, safe).logsumexp(1).mean(),
            "distance": 0.25 * F.huber_loss(value, ahead[:, 0] / 10),
        }


def train(
    folder: Path, levels: Sequence[LevelSource] = (), checkpoint: Path | None = None, **options: Any
) -> Path:
    """Each source in ``levels`` gives an equal share of the episodes; with none, levels are
    generated. ``options`` are the fields of `Settings`.
    """
    settings = Settings.of(options)
    game = BoardGame(
        "Sokoban",
        (7, SIZE, SIZE),
        5,
        batched=partial(SokobanBatch, _Mixture(levels or [None])),
        lesson=Imitation(settings.safety),
        critic=lambda tenth_of_distance: 10.5 - 1.4 * tenth_of_distance,
    )
    return training.train(folder, settings, partial(DRCTrainer, game, settings), checkpoint)
