"""torch-ac models: ``forward(obs, memory)`` gives a distribution, a value and a flat memory."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from rlinterp import trees
from rlinterp.agents.adapters import Adapted
from rlinterp.plugins import hookimpl


def _floats(observation: Any) -> Any:
    observation = trees.map_tensors(lambda _, leaf: leaf.float(), observation)
    return SimpleNamespace(**observation) if isinstance(observation, Mapping) else observation


def _one_by_one(observation: Any) -> list[Any]:
    """A batch as the list of raw observations that ``preprocess_obss`` takes."""
    if isinstance(observation, Mapping):
        columns = map(_one_by_one, observation.values())
        return [dict(zip(observation, row, strict=True)) for row in zip(*columns, strict=True)]
    return list(observation.cpu().numpy() if isinstance(observation, Tensor) else observation)


@hookimpl
def rlinterp_adapt(model: Any, options: dict[str, Any]) -> Adapted | None:
    recurrent = hasattr(model, "memory_size") and getattr(model, "recurrent", False)
    if not isinstance(model, nn.Module) or not (
        recurrent or getattr(model, "recurrent", None) is False
    ):
        return None
    preprocess = options.pop("preprocess_obss", None)
    if preprocess is None and getattr(model, "use_text", False):
        raise TypeError("This model reads text, so it needs its vocabulary: pass preprocess_obss=.")
    # The reference model packs an LSTM's h and c side by side.
    parts = ("h", "c") if hasattr(model, "semi_memory_size") else ("memory",)

    def initial_state(net: Any, batch: int) -> Any:
        if not recurrent:
            return None
        zeros = next(net.parameters()).new_zeros(batch, net.memory_size)
        return dict(zip(parts, zeros.chunk(len(parts), 1), strict=True))

    def step(net: Any, observation: Any, state: Any) -> Any:
        if preprocess is None:
            observation = _floats(observation)
        else:
            observation = preprocess(_one_by_one(observation), device=next(net.parameters()).device)
        if not recurrent:
            return net(observation)[0], None
        distribution, _, memory = net(observation, torch.cat([state[part] for part in parts], 1))
        return distribution, dict(zip(parts, memory.chunk(len(parts), 1), strict=True))

    return Adapted(model, step, initial_state)
