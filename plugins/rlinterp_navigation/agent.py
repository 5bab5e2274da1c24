"""``rlinterp.load("navigation", model=..., task=...)``, and the navigator's trainer."""

from functools import partial
from pathlib import Path
from typing import Any

from rlinterp import Agent, wrap
from rlinterp.errors import UnknownNameError
from rlinterp.storage import PathLike
from rlinterp.zoo import training
from rlinterp.zoo.actors import ActorConfig, actor_agent, load_actors
from rlinterp.zoo.ppo import PPOSettings, PPOTask, PPOTrainer
from rlinterp_navigation import planners
from rlinterp_navigation.attractor import Attractor
from rlinterp_navigation.env import HERE, OLD_MAP, MazeBatch, MazeEnv
from rlinterp_navigation.field import OpenField

SHIPPED = Path(__file__).with_name("navigator.safetensors")
_PLANNERS: dict[str, Any] = {
    "value-iteration": planners.ValueIteration,
    "tree-search": planners.TreeSearch,
    "dyna": planners.Dyna,
    "model-free": partial(planners.Dyna, replays=0),
}
MODELS = ("navigator", "attractor", *_PLANNERS)


def load(
    model: str = "navigator", task: str = "random", checkpoint: PathLike | None = None
) -> Agent:
    """One of `MODELS`, sampling its actions. ``task`` is a maze's, or "field" for the attractor."""
    if model not in MODELS:
        raise UnknownNameError("model", model, MODELS)
    env = partial(MazeEnv, task)
    if model == "navigator":
        return actor_agent(load_actors(checkpoint or SHIPPED)[0], env, greedy=False)
    if checkpoint is not None:
        raise ValueError(f"The {model} model is built by hand, and takes no checkpoint.")
    if model != "attractor":
        return wrap(_PLANNERS[model](), env, greedy=False)
    if task == "field":
        return wrap(Attractor(), OpenField, greedy=False)
    return wrap(
        Attractor(), env, step=Attractor.home, initial_state=Attractor.initial_homing, greedy=False
    )


def train(folder: Path, **options: Any) -> Path:
    """PPO on random mazes. The navigator is not shown the map: only rollouts tell it the way."""
    settings = PPOSettings.of(
        options, steps=1_500_000, width=256, discount=0.99, rate=4e-3, value=5.0
    )
    scale = (*[1.0] * HERE.stop, *[0.0] * (OLD_MAP.stop - HERE.stop))
    task = PPOTask(
        "navigator", partial(MazeBatch, "random"), [ActorConfig((OLD_MAP.stop,), 5, scale=scale)]
    )
    return training.train(folder, settings, partial(PPOTrainer, task, settings))
