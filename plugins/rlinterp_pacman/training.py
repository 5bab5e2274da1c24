"""``rlinterp train pacman-drc``: the look-ahead search as a teacher."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from rlinterp.zoo import training
from rlinterp.zoo.drc_training import BoardGame, DRCSettings, DRCTrainer, Student
from rlinterp_pacman.env import SHAPE, PacManBatch
from rlinterp_pacman.teacher import look_ahead


def _lesson(student: Student) -> dict[str, Tensor]:
    """Towards the teacher's best actions, and away from others by how much they lose."""
    values = torch.from_numpy(look_ahead(student.arena.batch.games, student.arena.slots)).float()
    best = values.amax(1, keepdim=True)
    log_probs, value = student.think()
    wanted = ((values - best) / (0.05 * best.abs() + 0.005)).softmax(1)
    own = log_probs.detach().exp() * (values > best - 3) + 1e-9 * wanted  # no suicide
    chosen = torch.where(torch.rand(len(best), 1) < 0.5, own, wanted).multinomial(1)
    student.act(chosen[:, 0])
    return {
        "choice": F.kl_div(log_probs, wanted, reduction="batchmean"),
        "regret": 0.3 * (log_probs.exp() * (best - values)).sum(1).mean(),
        "value": 0.5 * F.huber_loss(value, best[:, 0] / 5),
    }


def train(folder: Path, checkpoint: Path | None = None, **options: Any) -> Path:
    """``options`` are the fields of `rlinterp.zoo.drc_training.DRCSettings`."""
    settings = DRCSettings.of(options, steps=400_000, width=24, unroll=6, snapshot_every=100_000)
    game = BoardGame("PacMan", SHAPE, 5, PacManBatch, _lesson, critic=lambda v: 14 + 5 * v)
    return training.train(folder, settings, partial(DRCTrainer, game, settings), checkpoint)
