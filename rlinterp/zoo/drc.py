"""The Deep Repeated ConvLSTM of Guez et al. (2019): D layers, ticked N times a step.

The published networks convolve ``[encoding, layer below, h, pooled h]`` in one go on every
tick. Here that sum is split by input, so the encoding is convolved once a step and the pooled
vector never. The result is the same, at well under half the arithmetic.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True)
class DRCConfig:
    """The shape of a DRC. ``variant`` picks the details of Bush et al. or of FAR AI."""

    observation: tuple[int, int, int]
    actions: int
    layers: int = 3
    ticks: int = 3
    channels: int = 32
    hidden: int = 256
    variant: Literal["bush", "far"] = "bush"


class LayerState(NamedTuple):
    """One layer's memory, each (batch, channels, rows, columns)."""

    h: Tensor
    c: Tensor


def _padded(x: Tensor, rows: int) -> Tensor:
    """torch has other kernels for a few left-over rows, and they round differently. The recurrence
    amplifies that until an episode would depend on its batch, so batches are filled to a multiple.
    """
    return torch.cat([x, x[[0] * (-len(x) % rows)]]) if len(x) % rows else x


class _Conv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(_padded(input, 2) if len(input) == 1 else input)[: len(input)]


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(_padded(input, 4))[: len(input)]


class PoolAndInject(nn.Module):
    """Pools h over the board, and gives what a zero-padded 3x3 convolution makes of the result."""

    inside: Tensor

    def __init__(self, channels: int, rows: int, columns: int) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.empty(3, channels))  # rows: mean, max, bias
        self.taps = _Linear(channels, 9 * 4 * channels, bias=False)
        self.board = (rows, columns)
        # (squares, 9): which taps of the kernel fall on the board.
        inside = F.unfold(torch.ones(1, 1, rows, columns), 3, padding=1)[0].T.contiguous()
        self.register_buffer("inside", inside, persistent=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.mix, -0.3, 0.3)

    def forward(self, h: Tensor) -> Tensor:
        pooled = self.mix[0] * h.mean((2, 3)) + self.mix[1] * h.amax((2, 3)) + self.mix[2]
        taps = self.taps(pooled).unflatten(1, (9, -1))
        spread = torch.bmm(self.inside.expand(h.shape[0], -1, -1), taps)
        return spread.unflatten(1, self.board).permute(0, 3, 1, 2)


class ConvLSTMCell(nn.Module):
    """One layer. Gates, ``c`` and ``h`` are child modules, so each is a site on every tick."""

    def __init__(self, config: DRCConfig) -> None:
        super().__init__()
        channels, (_, rows, columns) = config.channels, config.observation
        self.drive = _Conv(channels, 4 * channels, 3, padding=1)
        self.recurrent = _Conv(2 * channels, 4 * channels, 3, padding=1, bias=False)
        self.pool = PoolAndInject(channels, rows, columns)
        self.input = nn.Sigmoid()
        self.forget = nn.Sigmoid()
        self.output = nn.Tanh() if config.variant == "far" else nn.Sigmoid()
        self.candidate = nn.Tanh()
        self.c = nn.Identity()
        self.h = nn.Identity()

    def forward(self, drive: Tensor, below: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        z = self.recurrent(torch.cat([below, h], 1)) + drive
        z += self.pool(h)
        i, f, o, g = z.chunk(4, 1)
        c = self.c(self.forget(f) * c + self.input(i) * self.candidate(g))
        return self.h(self.output(o) * torch.tanh(c)), c


class Fence(nn.Module):
    """FAR AI's marker of the board's edge: a learned constant added to each layer's gates."""

    ring: Tensor

    def __init__(self, config: DRCConfig) -> None:
        super().__init__()
        self.conv = nn.Conv2d(1, 4 * config.channels * config.layers, 3, bias=False)
        ring = F.pad(torch.zeros(1, 1, *config.observation[1:]), (1, 1, 1, 1), value=1.0)
        self.register_buffer("ring", ring, persistent=False)

    def forward(self) -> Tensor:
        edge: Tensor = self.conv(self.ring)
        return edge


class DRC(nn.Module):
    """``forward(observation, state)`` gives ``(logits, value, state)``."""

    def __init__(self, config: DRCConfig) -> None:
        super().__init__()
        self.config = config
        inputs, rows, columns = config.observation
        channels = config.channels
        self.encoder: nn.Module
        if config.variant == "far":
            self.encoder = nn.Sequential(
                nn.ZeroPad2d((1, 2, 1, 2)),
                _Conv(inputs, channels, 4),
                nn.ZeroPad2d((1, 2, 1, 2)),
                _Conv(channels, channels, 4),
            )
            self.fence = Fence(config)
        else:
            self.encoder = _Conv(inputs, channels, 3, padding=1)
        self.layers = nn.ModuleList(ConvLSTMCell(config) for _ in range(config.layers))
        read = channels if config.variant == "far" else 2 * channels
        self.hidden: nn.Module = _Linear(read * rows * columns, config.hidden)
        self.policy = _Linear(config.hidden, config.actions)
        self.value = _Linear(config.hidden, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def initial_state(self, batch: int) -> tuple[LayerState, ...]:
        _, rows, columns = self.config.observation
        zeros = self.policy.weight.new_zeros(batch, rows, columns, self.config.channels)
        zeros = zeros.permute(0, 3, 1, 2)
        return tuple(LayerState(zeros.clone(), zeros.clone()) for _ in self.layers)

    def forward(
        self, observation: Tensor, state: tuple[LayerState, ...]
    ) -> tuple[Tensor, Tensor, tuple[LayerState, ...]]:
        far = self.config.variant == "far"
        encoded = self.encoder(observation.float().contiguous(memory_format=torch.channels_last))
        drives = [layer.get_submodule("drive")(encoded) for layer in self.layers]
        if far:
            edges = self.fence().chunk(len(drives), 1)
            drives = [drive + edge for drive, edge in zip(drives, edges, strict=True)]
        memory = list(state)
        for _ in range(self.config.ticks):
            for d, layer in enumerate(self.layers):
                # Layer 0 reads the top layer's h from the tick before.
                memory[d] = LayerState(*layer(drives[d], memory[d - 1].h, *memory[d]))
        top = memory[-1].h
        features = encoded + top if far else torch.cat([encoded, top], 1)
        hidden = torch.relu(self.hidden(features.flatten(1)))
        return self.policy(hidden), self.value(hidden)[:, 0], tuple(memory)
