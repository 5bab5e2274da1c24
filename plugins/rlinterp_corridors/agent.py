"""``rlinterp.load("corridors")``, and its trainer."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp import Agent, wrap
from rlinterp.errors import UnknownNameError
from rlinterp.storage import PathLike
from rlinterp.zoo import training
from rlinterp.zoo.actors import ActorConfig, actor_agent, load_actors
from rlinterp.zoo.drc import DRCConfig
from rlinterp.zoo.ppo import PPOSettings, PPOTask, PPOTrainer
from rlinterp.zoo.weights import default_device, shipped
from rlinterp_corridors.env import SHAPE, CorridorsBatch, CorridorsEnv

WEIGHTS = Path(__file__).with_name("weights")
NETWORKS: dict[str, ActorConfig | DRCConfig] = {
    "gru": ActorConfig(SHAPE, 5),
    "drc": DRCConfig(SHAPE, 5, layers=1, ticks=2, channels=16, hidden=64),
}


def name_of(variant: str, network: str, shared: bool) -> str:
    return f"{variant}-{network}-{'shared' if shared else 'separate'}"


def load(
    variant: str = "pays",
    network: str = "gru",
    shared: bool = False,
    checkpoint: PathLike | None = None,
    greedy: bool = True,
    device: str | None = None,
) -> Agent:
    """Player "a". ``variant`` is "pays" or "post"; ``network`` is "gru" or "drc"."""
    actors = load_actors(checkpoint or shipped(WEIGHTS, name_of(variant, network, shared)))
    env = partial(CorridorsEnv, variant)
    seats = {
        player: actor_agent(actor.to(default_device(device)), env, greedy=greedy, player=player)
        for player, actor in zip(CorridorsBatch.players, actors, strict=False)
    }
    return wrap(seats) if len(seats) > 1 else seats["a"]


def _truth(batch: CorridorsBatch) -> NDArray[Any]:
    own = np.concatenate([np.eye(9)[x] for x in (batch.rows, batch.columns, batch.goals)], 2)
    return np.concatenate([own, own[:, ::-1]], 2)


def train(
    folder: Path, variant: str = "pays", network: str = "gru", shared: bool = False, **options: Any
) -> Path:
    """PPO with a critic of the true state. ``options`` are the fields of `PPOSettings`."""
    if network not in NETWORKS:
        raise UnknownNameError("network", network, NETWORKS)
    steps = 60_000 if (variant, network) == ("post", "drc") else 400_000
    settings = PPOSettings.of(options, steps=steps, width=64, rate=4e-3, entropy=0.15, discount=0.8)
    actors, cast = [NETWORKS[network]] * (2 - shared), (0, 1 - shared)
    name, batched = (
        f"corridors {name_of(variant, network, shared)}",
        partial(CorridorsBatch, variant),
    )
    task = PPOTask(name, batched, actors, [cast], _truth)
    return training.train(folder, settings, partial(PPOTrainer, task, settings))
