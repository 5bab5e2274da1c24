"""Bush et al.'s ResNet: as deep as a DRC is over several steps, and with no memory."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class ResNetConfig:
    observation: tuple[int, int, int]
    actions: int
    blocks: int = 24
    channels: int = 32
    hidden: int = 256


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels)
        self.conv2, self.bn2 = nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x + self.bn2(self.conv2(torch.relu(self.bn1(self.conv1(x))))))


class ResNet(nn.Module):
    """Steps like a `DRC` with an empty state. The blocks are ``core.0``, ``core.1``, ..."""

    def __init__(self, config: ResNetConfig) -> None:
        super().__init__()
        self.config, (inputs, rows, columns) = config, config.observation
        self.encoder = nn.Conv2d(inputs, config.channels, 3, padding=1)
        self.core = nn.Sequential(*(Block(config.channels) for _ in range(config.blocks)))
        self.hidden: nn.Module = nn.Linear(config.channels * rows * columns, config.hidden)
        self.policy = nn.Linear(config.hidden, config.actions)
        self.value = nn.Linear(config.hidden, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def initial_state(self, batch: int) -> tuple[()]:
        return ()

    def forward(self, observation: Tensor, state: tuple[()]) -> tuple[Tensor, Tensor, tuple[()]]:
        x = self.encoder(observation.float().contiguous(memory_format=torch.channels_last))
        hidden = torch.relu(self.hidden(self.core(x).flatten(1)))
        return self.policy(hidden), self.value(hidden)[:, 0], state
