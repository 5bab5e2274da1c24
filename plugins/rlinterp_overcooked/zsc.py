"""ZSC-Eval's actor, under its own parameter names, from a file or from its hub."""

import math
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from rlinterp.foreign import load_checkpoint
from rlinterp.storage import PathLike
from rlinterp.zoo.weights import Weights, assemble, locate

HUB = "Leoxxxxh/ZSC-Eval-policy_pool"
_HIDDEN = 64


class ZSCActor(nn.Module):
    """Gives (logits, None, state). A feed-forward actor has an empty state."""

    def __init__(self, board: tuple[int, ...], recurrent: bool) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in ((20, 32), (32, 64), (64, 32)):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU()]
        layers.append(nn.Flatten())
        for inputs in (32 * math.prod(board), _HIDDEN, _HIDDEN):
            layers += [nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.LayerNorm(_HIDDEN)]
        self.base = nn.ModuleDict({"cnn": nn.Sequential(*layers)})
        memory = {"rnn": nn.GRU(_HIDDEN, _HIDDEN), "norm": nn.LayerNorm(_HIDDEN)}
        self.rnn = nn.ModuleDict(memory if recurrent else {})
        self.act: Any = nn.ModuleDict(
            {"action_out": nn.ModuleDict({"linear": nn.Linear(_HIDDEN, 6)})}
        )

    def initial_state(self, batch: int) -> Any:
        return self.act.action_out.linear.weight.new_zeros(1, batch, _HIDDEN) if self.rnn else ()

    def forward(self, observation: Tensor, state: Any) -> tuple[Tensor, None, Any]:
        x = self.base["cnn"](observation.movedim(-1, 1).float())
        if self.rnn:
            x, state = self.rnn["rnn"](x[None], state)
            x = self.rnn["norm"](x[0])
        return self.act.action_out.linear(x), None, state


def load_zsc(checkpoint: PathLike, layout: str, board: tuple[int, ...]) -> ZSCActor:
    """A file, or ``"hub:PATH"`` within the layout's folder of ZSC-Eval's policy pool."""
    if isinstance(checkpoint, str | Path) and str(checkpoint).startswith("hub:"):
        from huggingface_hub import hf_hub_download

        checkpoint = hf_hub_download(HUB, f"{layout}/{str(checkpoint).removeprefix('hub:')}")
    path = locate(checkpoint)

    def read() -> tuple[Any, Weights]:
        if not isinstance(weights := load_checkpoint(path), dict):
            raise ValueError(f"{path} is not the state dictionary of a ZSC-Eval actor.")
        return partial(ZSCActor, board, "rnn.norm.weight" in weights), weights

    return assemble(path, read)
