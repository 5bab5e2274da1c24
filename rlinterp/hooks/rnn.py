"""Unrolled twins of torch's fused LSTM and GRU, on the same parameters, with named gates."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Visit = Callable[[str, Tensor], Tensor]

_LSTMS, _GRUS = (nn.LSTM, nn.LSTMCell), (nn.GRU, nn.GRUCell)


def has_twin(module: nn.Module) -> bool:
    """Subclasses with their own ``forward``, and bidirectional layers, have none."""
    stock = any(type(module).forward is kind.forward for kind in _LSTMS + _GRUS)
    return stock and not getattr(module, "bidirectional", False)


def _cell(
    module: nn.Module, layer: int, x: Tensor, state: tuple[Tensor, ...], visit: Visit
) -> tuple[Tensor, ...]:
    suffix = f"_l{layer}" if isinstance(module, nn.RNNBase) else ""
    prefix = f"l{layer}." if getattr(module, "num_layers", 1) > 1 else ""

    def linear(which: str, value: Tensor) -> Tensor:
        bias = getattr(module, f"bias_{which}{suffix}", None)
        return F.linear(value, getattr(module, f"weight_{which}{suffix}"), bias)

    def at(gate: str, value: Tensor) -> Tensor:
        return visit(prefix + gate, value)

    from_input, from_memory = linear("ih", x), linear("hh", state[0])
    if isinstance(module, _GRUS):
        (xr, xz, xn), (hr, hz, hn) = from_input.chunk(3, -1), from_memory.chunk(3, -1)
        reset, update = at("reset", torch.sigmoid(xr + hr)), at("update", torch.sigmoid(xz + hz))
        candidate = at("candidate", torch.tanh(xn + reset * hn))
        return (at("h", (1 - update) * candidate + update * state[0]),)
    i, f, g, o = (from_input + from_memory).chunk(4, -1)
    written = at("input", torch.sigmoid(i)) * at("candidate", torch.tanh(g))
    c = at("c", at("forget", torch.sigmoid(f)) * state[1] + written)
    h = at("output", torch.sigmoid(o)) * torch.tanh(c)
    return at("h", linear("hr", h) if getattr(module, "proj_size", 0) else h), c


def unrolled(module: Any, visit: Visit, input: Tensor, hx: Any = None) -> Any:
    """What ``module(input, hx)`` returns in eval mode, with each gate passed through ``visit``."""
    lstm, sequence = isinstance(module, _LSTMS), isinstance(module, nn.RNNBase)
    time = int(sequence and module.batch_first and input.ndim == 3)
    steps = list(input.unbind(time)) if sequence else [input]
    if hx is None:
        widths = [getattr(module, "proj_size", 0) or module.hidden_size, module.hidden_size]
        zeros = tuple(input.new_zeros(*steps[0].shape[:-1], width) for width in widths[: 1 + lstm])
        states = [zeros] * getattr(module, "num_layers", 1)
    else:
        parts = tuple(hx) if lstm else (hx,)
        states = list(zip(*parts, strict=True)) if sequence else [parts]
    for t in range(len(steps)):
        for layer in range(len(states)):
            states[layer] = _cell(module, layer, steps[t], states[layer], visit)
            steps[t] = states[layer][0]
    final = tuple(map(torch.stack, zip(*states, strict=True))) if sequence else states[0]
    result = final if lstm else final[0]
    return (torch.stack(steps, time), result) if sequence else result
