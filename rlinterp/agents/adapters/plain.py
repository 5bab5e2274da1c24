"""Modules whose ``forward`` takes ``(obs, state)``, or ``obs`` alone."""

import inspect
from typing import Any

from torch import Tensor, nn

from rlinterp.agents.adapters import Adapted
from rlinterp.agents.inputs import EXTRAS, requested

_STARTS = ("initial_state", "init_state", "get_initial_state", "init_hidden", "zero_state")


def initial_state(net: nn.Module, batch: int) -> Any:
    """The network's own, if it has a method for it; None otherwise, which torch's RNNs accept."""
    for name in _STARTS:
        if callable(method := getattr(net, name, None)):
            return method(*[batch][: len(inspect.signature(method).parameters)])
    return None


def adapt(net: nn.Module) -> Adapted:
    parameters = [
        parameter
        for name, parameter in inspect.signature(net.forward).parameters.items()
        if name not in EXTRAS and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    required = [p.name for p in parameters if p.default is p.empty]
    if not parameters or len(required) > 2:
        raise TypeError(
            f"{type(net).__name__}.forward must take (obs) or (obs, state), but it needs "
            f"({', '.join(required)}). Pass step=(net, obs, state) -> (logits, state)."
        )
    recurrent = len(required) == 2 or (len(parameters) > 1 and parameters[1].default is None)

    def step(net: nn.Module, observation: Any, state: Any, **extras: Tensor) -> Any:
        if not recurrent:
            output = net(observation, **extras)
            return output[0] if isinstance(output, tuple) else output, None
        output = net(observation, **{parameters[1].name: state}, **extras)
        if not isinstance(output, tuple):
            raise TypeError("forward(obs, state) must return (logits, ..., state)")
        return output[0], output[-1]

    start = initial_state if recurrent else lambda net, batch: None
    return Adapted(net, step, start, extras=requested(net.forward))
