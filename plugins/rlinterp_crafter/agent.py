"""``rlinterp.load("crafter-dreamerv3")``, and its trainer."""

from functools import partial
from pathlib import Path
from typing import Any

from rlinterp import Agent
from rlinterp.envs.batches import EachEnv
from rlinterp.errors import UnknownNameError
from rlinterp.storage import PathLike
from rlinterp.zoo import training
from rlinterp.zoo.dreamer import DreamerConfig
from rlinterp.zoo.dreamer_agent import dreamer_agent
from rlinterp.zoo.dreamer_formats import load_dreamer
from rlinterp.zoo.dreamer_training import DreamerSettings, DreamerTrainer
from rlinterp.zoo.weights import default_device, shipped
from rlinterp_crafter.env import CrafterEnv

WEIGHTS = Path(__file__).with_name("weights")
CODES = ("none", "sparse", "information", "dynamics")


def load(
    code: str = "sparse",
    checkpoint: PathLike | None = None,
    classes: int = 32,
    greedy: bool = False,
    device: str | None = None,
) -> Agent:
    """``code`` is one of `CODES`. ``checkpoint`` may be ours, dreamerv3-torch's or sheeprl's."""
    net = load_dreamer(checkpoint or shipped(WEIGHTS, code), classes).to(default_device(device))
    return dreamer_agent(net, partial(CrafterEnv, net.config.observation[0]), greedy)


def train(folder: Path, code: Any = "sparse", **options: Any) -> Path:
    """``options`` are the fields of `rlinterp.zoo.dreamer_training.DreamerSettings`."""
    if code not in CODES:
        raise UnknownNameError("code", code, CODES)
    recipe = {"width": 24, "batch": 16, "prefill": 4800, "entropy": 0.005, "reconstruction": 0.25}
    settings = DreamerSettings.of(options, steps=60_000, actor_rate=1e-3, discount=0.95, **recipe)
    config = DreamerConfig((27, 27, 3), 17, deterministic=128, groups=12, code=code)

    def batched(size: int) -> EachEnv:
        return EachEnv([CrafterEnv() for _ in range(size)])

    trainer = partial(DreamerTrainer, f"Crafter {code} code", config, batched, settings)
    return training.train(folder, settings, trainer)
