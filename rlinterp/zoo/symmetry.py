"""Weight tying that makes a network treat every square, rotation and reflection of a board alike.

The network keeps its ordinary, untied form. Its weights and gradients are projected onto the
tied ones, so every board teaches what its eight images would.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlinterp.zoo.drc import DRC
from rlinterp.zoo.resnet import ResNet

Permutation = NDArray[np.int64]

_SYMMETRIES = [(turns, mirror) for mirror in (False, True) for turns in range(4)]
_UP_DOWN_LEFT_RIGHT = [1, 7, 3, 5]  # as taps of a 3x3 kernel


def _concatenate(parts: Sequence[Permutation]) -> Permutation:
    starts = np.cumsum([0, *map(len, parts)])
    return np.concatenate([part + start for part, start in zip(parts, starts, strict=False)])


def _product(outer: Permutation, inner: Permutation) -> Permutation:
    return (outer[:, None] * len(inner) + inner).ravel()


def _permutations(
    net: DRC | ResNet, turns: int, mirror: bool
) -> dict[str, tuple[Permutation, ...]]:
    """How one symmetry permutes each axis of each parameter, by the end of its name."""
    config, fixed = net.config, np.arange
    grid = np.rot90(np.arange(9).reshape(3, 3), turns)
    kernel = (grid[:, ::-1] if mirror else grid).ravel()
    compass = np.array([_UP_DOWN_LEFT_RIGHT.index(kernel[tap]) for tap in _UP_DOWN_LEFT_RIGHT])
    # Three quarters of the channels come in fours that turn with the board; the rest do not.
    fours = 3 * config.channels // 16
    channels = _concatenate([*[compass] * fours, fixed(config.channels - 4 * fours)])
    pair, gates = _concatenate([channels] * 2), _concatenate([channels] * 4)
    hidden = _concatenate([channels] * (config.hidden // config.channels))
    actions = _concatenate([fixed(config.actions - 4), compass])
    return {
        "encoder.weight": (channels, fixed(config.observation[0]), kernel),
        "encoder.bias": (channels,),
        "drive.weight": (gates, channels, kernel),
        "drive.bias": (gates,),
        "recurrent.weight": (gates, pair, kernel),
        "pool.mix": (fixed(3), channels),
        "taps.weight": (kernel, gates, channels),
        **dict.fromkeys(("conv1.weight", "conv2.weight"), (channels, channels, kernel)),
        **dict.fromkeys(("conv1.bias", "bn1.weight", "bn1.bias"), (channels,)),
        **dict.fromkeys(("conv2.bias", "bn2.weight", "bn2.bias"), (channels,)),
        "linear.weight": (hidden, pair if isinstance(net, DRC) else channels),
        "linear.bias": (hidden,),
        "policy.weight": (actions, hidden),
        "policy.bias": (actions,),
        "value.weight": (hidden,),
        "value.bias": (fixed(1),),
    }


class PooledLinear(nn.Module):
    """The dense layer with the same weights on every square."""

    scale: Tensor

    def __init__(self, net: DRC | ResNet) -> None:
        super().__init__()
        channels, (_, rows, columns) = net.config.channels, net.config.observation
        self.squares = rows * columns
        # The encoding is averaged. h is nearly summed, so that one square can decide the action.
        parts = [1 / self.squares, 0.25] if isinstance(net, DRC) else [4 / self.squares]
        scale = torch.tensor(parts).repeat_interleave(channels)
        self.linear = nn.Linear(len(scale), net.config.hidden)
        self.register_buffer("scale", scale, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        hidden: Tensor = self.linear(features.unflatten(1, (-1, self.squares)).sum(2) * self.scale)
        return hidden

    def dense_weight(self) -> Tensor:
        """The weight of the `nn.Linear` that computes the same."""
        return (self.linear.weight * self.scale).repeat_interleave(self.squares, 1)


class TiedWeights:
    """For a network whose last four actions are up, down, left, right. Replaces its dense layer."""

    def __init__(self, net: DRC | ResNet) -> None:
        self.net = net
        self.head = net.hidden = PooledLinear(net)
        images = [_permutations(net, *symmetry) for symmetry in _SYMMETRIES]
        self._orbits: list[tuple[Tensor, Tensor, Tensor]] = []
        for name, weight in net.named_parameters():
            key = ".".join(name.split(".")[-2:])
            orbit = torch.tensor(np.min([reduce(_product, image[key]) for image in images], 0))
            self._orbits.append((weight, orbit, orbit.bincount()[orbit]))
            weight.data.copy_(weight.data.flatten()[orbit].view(weight.shape))

    @torch.no_grad()
    def project(self, *, gradients: bool) -> None:
        """Averages each set of tied weights, or their gradients, in place."""
        for weight, orbit, size in self._orbits:
            tensor = weight.grad if gradients else weight
            assert tensor is not None
            total = tensor.new_zeros(len(orbit)).index_add_(0, orbit, tensor.flatten())
            tensor.copy_((total[orbit] / size).view(tensor.shape))

    @torch.no_grad()
    def load_state_dict(self, weights: dict[str, Tensor]) -> None:
        """Undoes `state_dict`. Weights that were never tied are refused: tying would ruin them."""
        pooled = weights["hidden.weight"].unflatten(1, (-1, self.head.squares)).mean(2)
        own = {k: v for k, v in weights.items() if not k.startswith("hidden.")}
        own["hidden.linear.weight"] = pooled / self.head.scale
        self.net.load_state_dict(own | {"hidden.linear.bias": weights["hidden.bias"]})
        self.project(gradients=False)
        for name, tied in self.state_dict().items():
            slack = 0.01 * float(tied.float().std(correction=0))
            if not torch.allclose(tied, weights[name], 0.01, slack):
                raise ValueError(f"Only our own checkpoints can be trained on: {name} is not tied.")

    def state_dict(self) -> dict[str, Tensor]:
        """The weights of an ordinary network that computes the same."""
        weights = {k: v for k, v in self.net.state_dict().items() if not k.startswith("hidden.")}
        bias = self.head.linear.bias
        return weights | {"hidden.weight": self.head.dense_weight(), "hidden.bias": bias}
