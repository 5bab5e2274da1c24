"""``rlinterp train overcooked-gru``: one cook, with suppliers that have different habits."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp.zoo import training
from rlinterp.zoo.actors import ActorConfig
from rlinterp.zoo.ppo import PPOSettings, PPOTask, PPOTrainer
from rlinterp_overcooked.env import OvercookedBatch

#: The counter between the two halves of random0 on which each supplier likes to put things.
HABITS = ("top", "middle", "bottom", "any")
_FAVOURITES = torch.tensor([11, 12, 13, -1])
_SCALE = (*[1.0] * 15, 1 / 3, 1 / 20, 1.0, 1.0, 1.0)


def _truth(batch: OvercookedBatch) -> NDArray[Any]:
    seen = batch.observe(np.arange(len(batch.games)), lossy=False) * np.array(_SCALE, np.float32)
    return seen.reshape(len(seen), 2, -1)


def _reward(batch: OvercookedBatch, team: Tensor, cast: Tensor, progress: float) -> Tensor:
    """Shaping is shared, and fades out. A supplier alone pays for using another counter."""
    shaped = torch.from_numpy(batch.games["shaped"].sum(1, keepdims=True))
    rewards = team + min(4 * (1 - progress), 1) * shaped
    put, favourite = torch.from_numpy(batch.games["put"][:, 1].copy()), _FAVOURITES[cast[:, 1] - 1]
    rewards[:, 1] -= min(max(30 * (progress - 0.3), 0), 4) * (
        (put >= 0) & (favourite >= 0) & (put != favourite)
    )
    return rewards / 10


def train(folder: Path, **options: Any) -> Path:
    """``options`` are the fields of `rlinterp.zoo.ppo.PPOSettings`."""
    settings = PPOSettings.of(
        options, steps=3_000_000, width=256, discount=0.99, rate=5e-3, entropy=0.06
    )
    actors = [ActorConfig((5, 5, 20), 6, scale=_SCALE)] * (1 + len(HABITS))
    casts = [(0, 1 + habit) for habit in range(len(HABITS))]
    task = PPOTask(
        "Overcooked", partial(OvercookedBatch, "random0"), actors, casts, _truth, _reward
    )
    return training.train(folder, settings, partial(PPOTrainer, task, settings))
