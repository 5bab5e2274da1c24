"""``rlinterp train minigrid-dreamerv3`` and ``minigrid-lstm``."""

from functools import partial
from pathlib import Path
from typing import Any

from rlinterp.envs.batches import EachEnv
from rlinterp.zoo import training
from rlinterp.zoo.actors import ActorConfig
from rlinterp.zoo.dreamer import DreamerConfig
from rlinterp.zoo.dreamer_training import DreamerSettings, DreamerTrainer
from rlinterp.zoo.ppo import PPOSettings, PPOTask, PPOTrainer
from rlinterp_minigrid.env import task_named

_IMAGE = (12, 12, 3)


def _batched(task: str, size: int) -> EachEnv:
    return EachEnv([task_named(task)() for _ in range(size)])


def train_dreamer(folder: Path, task: str = "memory", **options: Any) -> Path:
    """``options`` are the fields of `rlinterp.zoo.dreamer_training.DreamerSettings`."""
    # With Adam alone, as in DreamerV3, Switching stays at chance for at least twice as long.
    recipe = {"steps": 120_000, "muon": False} if task == "memory" else {"steps": 100_000}
    settings = DreamerSettings.of(options, snapshot_every=10_000, **recipe)
    config, batched = DreamerConfig(_IMAGE, 3), partial(_batched, task)
    trainer = partial(DreamerTrainer, f"{task} Dreamer", config, batched, settings)
    return training.train(folder, settings, trainer)


def train_lstm(folder: Path, task: str = "memory", **options: Any) -> Path:
    """``options`` are the fields of `rlinterp.zoo.ppo.PPOSettings`."""
    steps = 400_000 if task == "memory" else 600_000
    settings = PPOSettings.of(
        options, steps=steps, width=64, unroll=24, value=10.0, entropy=0.1, discount=0.99
    )
    actor = ActorConfig(_IMAGE, 3, "lstm", 256, scale=1 / 32, centre=88.0)
    trainer = partial(
        PPOTrainer, PPOTask(f"{task} LSTM", partial(_batched, task), [actor]), settings
    )
    return training.train(folder, settings, trainer)
