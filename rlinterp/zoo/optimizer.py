"""Muon with Adam as one optimiser, and any optimisers' state as named tensors."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

Optimizers = Mapping[str, torch.optim.Optimizer]


def _matrix(tensor: Tensor) -> Tensor:
    """A weight as (outputs, inputs). A view, as long as convolutions are channels-last."""
    return (tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor).flatten(1)


class MuonAdam:
    """Muon on a network's large matrices and Adam on the rest.

    Both share one learning rate: Muon's steps are scaled to the size of Adam's.
    """

    def __init__(self, net: nn.Module, use_muon: Callable[[str], bool], decay: float) -> None:
        self._net, named = net, dict(net.named_parameters())
        self._views = {p: _matrix(p.detach()) for name, p in named.items() if use_muon(name)}
        assert all(p.data_ptr() == view.data_ptr() for p, view in self._views.items())
        rest = [p for name, p in named.items() if not use_muon(name)]
        adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0.0, fused=True)
        self.parts: dict[str, torch.optim.Optimizer] = {"adam": adam}
        if views := [*self._views.values()]:
            self.parts["muon"] = torch.optim.Muon(
                views, weight_decay=decay, adjust_lr_fn="match_rms_adamw"
            )

    def step(self, rate: float) -> None:
        for weight, view in self._views.items():
            view.grad = None if weight.grad is None else _matrix(weight.grad)
        for part in self.parts.values():
            part.param_groups[0]["lr"] = rate
            part.step()

    def descend(self, loss: Tensor, rate: float, clip: float) -> None:
        """A whole update, with the gradient's norm clipped."""
        self._net.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._net.parameters(), clip, foreach=True)
        self.step(rate)


def optimizer_tensors(optimizers: Optimizers) -> dict[str, Tensor]:
    return {
        f"{name}/{index}/{key}": value
        for name, part in optimizers.items()
        for index, state in part.state_dict()["state"].items()
        for key, value in state.items()
    }


def restore_optimizers(optimizers: Optimizers, tensors: Mapping[str, Tensor]) -> None:
    """Takes their own entries from ``tensors`` and ignores the others."""
    for name, part in optimizers.items():
        weights = part.param_groups[0]["params"]
        for path, value in tensors.items():
            if path.startswith(f"{name}/"):
                _, index, key = path.split("/")
                weight = weights[int(index)]
                # Fused Adam walks raw memory, so its moments need the weight's own layout.
                like = weight if value.ndim else value
                part.state[weight][key] = torch.empty_like(like).copy_(value)
