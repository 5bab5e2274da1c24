"""``rlinterp.load("overcooked-gru")``."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rlinterp import Agent, wrap
from rlinterp.storage import PathLike
from rlinterp.zoo.actors import actor_agent, load_actors
from rlinterp.zoo.weights import default_device, shipped
from rlinterp_overcooked.env import OvercookedEnv
from rlinterp_overcooked.layouts import kitchen
from rlinterp_overcooked.zsc import load_zsc

WEIGHTS = Path(__file__).with_name("weights")
_PARTNERS = {"unseen": "kitchen-1", "training": "kitchen-0"}


def _one_of(
    actors: Any, observation: Tensor, state: Tensor, episode_seed: Tensor
) -> tuple[Tensor, Tensor]:
    """Episode n is played by supplier n, modulo their number."""
    logits, _, states = map(torch.stack, zip(*(a(observation, state) for a in actors), strict=True))
    chosen = episode_seed % len(actors), torch.arange(len(state))
    return logits[chosen], states[chosen]


def _seat(source: PathLike, layout: str, player: int, greedy: bool, device: str) -> Agent:
    env, path = partial(OvercookedEnv, layout), Path(source).expanduser()
    options: dict[str, Any] = {"greedy": greedy, "player": f"player_{player}"}
    if not path.is_dir() and path.suffix.lower() != ".safetensors":
        return actor_agent(
            load_zsc(source, layout, kitchen(layout).terrain.shape).to(device), env, **options
        )
    if layout != "random0":
        raise ValueError(
            f"Our agents play random0. For {layout}, pass a ZSC-Eval actor as checkpoint."
        )
    cook, *suppliers = load_actors(path).to(device)
    if player == 0:
        return actor_agent(cook, env, **options)
    start = suppliers[0].initial_state
    return wrap(
        nn.ModuleList(suppliers), env, step=_one_of, initial_state=lambda _, n: start(n), **options
    )


def load(
    checkpoint: PathLike | None = None,
    partner: PathLike | None = None,
    layout: str = "random0",
    greedy: bool = False,
    device: str | None = None,
) -> Agent:
    """The cook, as player 0. Both players sample their actions, as in ZSC-Eval.

    Args:
        checkpoint: A file or training folder of ours, a ZSC-Eval actor, or ``"hub:PATH"``.
        partner: Likewise; or our suppliers, "unseen" by the cook or from its "training". By
            default "unseen" for the shipped cook, and otherwise the checkpoint itself.
    """
    partner = partner or checkpoint or "unseen"
    if partner in _PARTNERS:
        partner = shipped(WEIGHTS, _PARTNERS[str(partner)])
    sources = checkpoint or shipped(WEIGHTS, "kitchen-0"), partner
    seats = [
        _seat(source, layout, i, greedy, default_device(device)) for i, source in enumerate(sources)
    ]
    return wrap({seat.world.player: seat for seat in seats})
