"""``rlinterp.load("minigrid-dreamerv3")`` and ``"minigrid-lstm"``."""

from functools import partial
from pathlib import Path

from rlinterp import Agent
from rlinterp.storage import PathLike
from rlinterp.zoo.actors import actor_agent, load_actors
from rlinterp.zoo.dreamer_agent import dreamer_agent
from rlinterp.zoo.dreamer_formats import load_dreamer
from rlinterp.zoo.weights import default_device, shipped
from rlinterp_minigrid.env import task_named

WEIGHTS = Path(__file__).with_name("weights")


def dreamer(
    task: str = "memory",
    run: int = 0,
    checkpoint: PathLike | None = None,
    classes: int = 32,
    greedy: bool = True,
    device: str | None = None,
) -> Agent:
    """``task`` is "memory" or "switching". ``run`` is the training seed: 0, 1 or 2.

    ``checkpoint`` may be ours, dreamerv3-torch's or sheeprl's; ``classes`` is for the latter two.
    """
    env = task_named(task)
    net = load_dreamer(checkpoint or shipped(WEIGHTS, f"dreamer-{task}-{run}"), classes)
    net.to(default_device(device))
    return dreamer_agent(net, partial(env, net.config.observation[0]), greedy)


def lstm(
    task: str = "memory",
    run: int = 0,
    checkpoint: PathLike | None = None,
    greedy: bool = True,
    device: str | None = None,
) -> Agent:
    """The model-free baseline. The options are as for `dreamer`."""
    env = task_named(task)
    (net,) = load_actors(checkpoint or shipped(WEIGHTS, f"lstm-{task}-{run}"))
    return actor_agent(net.to(default_device(device)), env, greedy=greedy)
