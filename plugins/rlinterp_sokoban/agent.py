"""``rlinterp.load("sokoban-drc")``."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from rlinterp import Agent, wrap
from rlinterp.storage import PathLike
from rlinterp.zoo.drc_formats import load_drc
from rlinterp.zoo.weights import default_device
from rlinterp_sokoban.env import SokobanEnv
from rlinterp_sokoban.levels import Levels, LevelSource
from rlinterp_sokoban.rules import SIZE, STEP_LIMIT

SHIPPED = Path(__file__).with_name("drc33.safetensors")

#: FAR AI's colour for each square code.
_COLOURS = torch.tensor(
    [
        (0, 0, 0),
        (243, 248, 238),
        (142, 121, 56),
        (254, 95, 56),
        (160, 212, 56),
        (219, 212, 56),
        (254, 126, 125),
    ]
)


def far_pixels(observation: Tensor) -> Tensor:
    """Our observations as FAR AI's: (batch, 3, 10, 10), outer wall included, from 0 to 1."""
    inside = torch.einsum(
        "bkhw,kc->bchw", observation.float(), _COLOURS.to(observation.device) / 255
    )
    return F.pad(inside, (1, 1, 1, 1))


def _step(net: Any, observation: Tensor, state: Any) -> tuple[Tensor, Any]:
    if getattr(net.config, "variant", None) == "far":
        logits, _, state = net(far_pixels(observation), state)
        return F.pad(logits, (1, 0), value=-torch.inf), state  # these agents never choose the no-op
    logits, _, state = net(observation, state)
    return logits, state


def load(
    checkpoint: PathLike | None = None,
    levels: LevelSource = None,
    ticks: int | None = None,
    step_limit: int = STEP_LIMIT,
    greedy: bool = True,
    device: str | None = None,
) -> Agent:
    """The shipped agent, or a checkpoint of ours, of Bush et al.'s or of FAR AI's.

    ``ticks`` overrides the number of ticks a step. The device is CUDA where there is one.
    """
    net = load_drc(checkpoint or SHIPPED, (SIZE, SIZE), ticks).to(default_device(device))
    env = partial(SokobanEnv, Levels(levels), step_limit)
    return wrap(net, env, step=_step, initial_state=type(net).initial_state, greedy=greedy)
