"""``rlinterp.load("pacman-drc")``."""

from pathlib import Path

from rlinterp import Agent
from rlinterp.storage import PathLike
from rlinterp.zoo.actors import actor_agent
from rlinterp.zoo.drc_formats import load_drc
from rlinterp.zoo.weights import default_device
from rlinterp_pacman.env import SHAPE, PacManEnv

SHIPPED = Path(__file__).with_name("drc33.safetensors")


def load(
    checkpoint: PathLike | None = None, greedy: bool = True, device: str | None = None
) -> Agent:
    """The shipped agent, or a checkpoint of ours or of Bush et al.'s."""
    net = load_drc(checkpoint or SHIPPED, SHAPE[1:]).to(default_device(device))
    return actor_agent(net, PacManEnv, greedy=greedy)
