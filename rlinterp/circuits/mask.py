"""A binary mask over an agent's weights or units."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlinterp import codec, trees
from rlinterp.agents.agent import Agent
from rlinterp.storage import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Level = Literal["weights", "units"]

_ROW_PER_UNIT = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def gate_layout(agent: Agent, level: Level) -> dict[str, tuple[str, torch.Size]]:
    """For each parameter that is masked, the name and shape of the gates that cover it.

    A unit is an output of a linear layer, a channel of a convolution, or a cell of an RNN.
    """
    layout = {}
    for name, weight in agent.parameters().items():
        path, _, own = name.rpartition(".")
        module = agent.net.get_submodule(path)
        if level == "weights":
            layout[name] = name, weight.shape
        elif isinstance(module, _ROW_PER_UNIT):
            layout[name] = path, weight.shape[:1]
        elif isinstance(module, nn.RNNBase | nn.RNNCellBase) and not own.startswith("weight_hr"):
            layer = re.sub(r"^(weight|bias)_[ih]h_?", "", own)
            layout[name] = trees.join(path, layer), torch.Size([module.hidden_size])
    return layout


def spread(gate: Tensor, weight: Tensor) -> Tensor:
    """Gates as factors of a weight. An RNN stacks one block of rows for each of its own gates."""
    if gate.shape == weight.shape:
        return gate
    return gate.repeat(len(weight) // len(gate)).view(-1, *[1] * (weight.ndim - 1))


@dataclass(frozen=True, eq=False, repr=False)
class Mask:
    """``gates`` has a boolean tensor for each parameter, or for each layer's units."""

    level: Level
    gates: dict[str, Tensor]
    #: Which layer feeds which, in the order in which they run.
    edges: list[tuple[str, str]] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Mask of {self.kept:,} in {self.total:,} {self.level}>"

    @property
    def kept(self) -> int:
        return sum(int(gate.sum()) for gate in self.gates.values())

    @property
    def total(self) -> int:
        return sum(gate.numel() for gate in self.gates.values())

    def factors(self, agent: Agent) -> dict[str, Tensor]:
        """Zeros and ones by which to multiply each of the agent's masked parameters."""
        layout, weights = gate_layout(agent, self.level), agent.parameters()
        own = {name: gate.shape for name, gate in self.gates.items()}
        for name, shape in dict(layout.values()).items() ^ own.items():
            raise ValueError(
                f"The mask is for another architecture: {name} of shape {tuple(shape)} is in only "
                f"one of the mask and {agent.name}."
            )
        return {
            name: spread(self.gates[gate].to(weights[name]), weights[name])
            for name, (gate, _) in layout.items()
        }

    def apply(self, agent: Agent) -> Agent:
        """A new agent with all else at zero. Any checkpoint of the same architecture will do."""
        weights = agent.parameters()
        masked = {name: weights[name] * factor for name, factor in self.factors(agent).items()}
        return agent.with_parameters(masked).replace(name=f"{agent.name}, masked")

    def complement(self) -> "Mask":
        return replace(self, gates={name: ~gate for name, gate in self.gates.items()})

    def shuffled(self, seed: int = 0) -> "Mask":
        """A random mask that keeps as many in each layer."""
        rng = np.random.default_rng(seed)
        gates: Mapping[str, Tensor] = {
            name: gate.flatten()[rng.permutation(gate.numel())].view(gate.shape)
            for name, gate in self.gates.items()
        }
        return replace(self, gates=dict(gates))

    def by_layer(self) -> dict[str, tuple[int, int]]:
        """How many are kept in each layer, and of how many."""
        counts: dict[str, tuple[int, int]] = {}
        for name, gate in self.gates.items():
            layer = layer_of(name, self.level)
            kept, total = counts.get(layer, (0, 0))
            counts[layer] = kept + int(gate.sum()), total + gate.numel()
        return counts

    def plot(self) -> "Figure":
        """The layers that keep anything, as a graph."""
        from rlinterp.report import figures

        return figures.graph(self.by_layer(), self.edges, f"The circuit: {repr(self)[9:-1]}")

    def save(self, path: PathLike) -> None:
        codec.save_file(path, self)


def layer_of(gate: str, level: Level) -> str:
    return (gate.rpartition(".")[0] or gate) if level == "weights" else gate
