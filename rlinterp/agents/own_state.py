"""Networks that keep their memory on ``self``: the toolkit takes it over, step by step."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlinterp import trees
from rlinterp.agents.trial import InitialState, Trial, same
from rlinterp.hooks.attributes import attributes, locate, restored, substitute

_RESETS = (
    "reset_state",
    "reset_memory",
    "reset_hidden",
    "reset_hidden_state",
    "init_hidden",
    "reset",
)


def _copy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    return trees.map_tensors(lambda _, leaf: leaf.detach().clone(), value)


def _is_data(value: Any) -> bool:
    if isinstance(value, tuple | list) or type(value) is dict:
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Tensor | np.ndarray | int | float | None)


def _data(net: nn.Module) -> dict[str, Any]:
    """Copies of the attributes that could hold a memory."""
    return {name: _copy(value) for name, value in attributes(net).items() if _is_data(value)}


def _assign(net: nn.Module, values: dict[str, Any]) -> None:
    for name, value in values.items():
        setattr(*locate(net, name), _copy(value))


def _differ(a: Any, b: Any) -> bool:
    if trees.tensors(a) or trees.tensors(b):
        return not same(a, b)
    return repr(a) != repr(b)


def _reset_methods(net: nn.Module) -> list[Callable[..., Any]]:
    """The network's own reset method, or else those of its parts."""
    for name in _RESETS:
        if inspect.ismethod(method := getattr(net, name, None)):
            return [method]
    return [method for child in net.children() for method in _reset_methods(child)]


def _reset(net: nn.Module, batch: int) -> None:
    """Call inside `restored`. It works on copies, in case "reset" means the weights."""
    substitute(net, {name: weight.detach().clone() for name, weight in net.named_parameters()})
    for method in _reset_methods(net):
        method(*[batch][: len(inspect.signature(method).parameters)])


def _work_on_copies(net: nn.Module) -> None:
    """Keeps in-place updates away from the user's tensors. Call inside `restored`."""
    _assign(net, {name: value for name, value in _data(net).items() if trees.tensors(value)})


def _written(trial: Trial, state: Any) -> tuple[Any, dict[str, Any]]:
    """Takes a step. Returns the next state, and the attributes that it assigned or changed."""
    net = trial.stepper.net
    objects, before = attributes(net), _data(net)
    state = trial.step(1, 1, state)[1]
    now = attributes(net)
    return state, {
        name: value
        for name, value in _data(net).items()
        if _differ(before.get(name), value)
        or (trees.tensors(value) and now[name] is not objects.get(name))
    }


def find_memory(trial: Trial, initial_state: InitialState) -> list[str]:
    """The attributes that a step changes and the next step reads. Mere caches are left out."""
    net = trial.stepper.net
    with trial.borrowed(), suppress(ValueError):  # it may fail for want of a reset
        _work_on_copies(net)
        if not _written(trial, initial_state(net, 1))[1]:
            return []
    with trial.borrowed():
        _work_on_copies(net)
        _reset(net, 1)
        before = _data(net)
        state, written = _written(trial, initial_state(net, 1))

        def outcome(values: dict[str, Any]) -> Any:
            _assign(net, values)
            return trial.step(2, 1, state), {name: _data(net).get(name) for name in written}

        def disturbed(name: str) -> Any:
            if not trees.tensors(written[name]):
                return before.get(name)
            return trees.map_tensors(lambda _, x: x + 1, written[name])

        usual = outcome(written)
        memory = [n for n in written if not same(usual, outcome(written | {n: disturbed(n)}))]
    for name in memory:
        if not trees.tensors(written[name]):
            raise ValueError(
                f"The network remembers self.{name}, a {type(written[name]).__name__}. "
                "A memory must be tensors with a batch axis."
            )
    return memory


def take_over(
    net: nn.Module, names: list[str], step: Callable[..., Any], initial_state: InitialState
) -> tuple[Callable[..., Any], InitialState]:
    """A step and an initial state that carry these attributes as part of the state."""
    template = {name: attributes(net).get(name) for name in names}

    def widen(leaf: Tensor, batch: int) -> Tensor:
        """Repeats a state for one episode: (1, units), (layers, 1, units) or (units,)."""
        leaf = leaf[None] if leaf.ndim == 1 else leaf
        axis = int(leaf.ndim == 3 and leaf.shape[1] == 1)
        return leaf.repeat_interleave(batch, axis) if leaf.shape[axis] == 1 else leaf

    def start(net: nn.Module, batch: int) -> Any:
        with restored(net):
            _assign(net, template)
            _reset(net, 1)
            alone = _data(net)
            _reset(net, batch)
            own = {name: _data(net).get(name) for name in names}
        for name, value in own.items():
            if not _reset_methods(net) and any(
                leaf.any() for leaf in trees.tensors(value).values()
            ):
                raise ValueError(
                    f"self.{name} holds a memory from earlier use, and the network has no way to "
                    "clear it. Give it a reset_state(batch) method, or set it to None first."
                )
            shapes = [
                [x.shape for x in trees.tensors(v).values()] for v in (value, alone.get(name))
            ]
            if shapes[0] == shapes[1]:
                own[name] = trees.map_tensors(lambda _, leaf: widen(leaf, batch), value)
        return own | {"passed": initial_state(net, batch)}

    def carrying(net: nn.Module, observation: Any, state: Any, **extras: Tensor) -> Any:
        for name in names:
            setattr(*locate(net, name), trees.clone(state[name]))
        policy, rest = step(net, observation, state["passed"], **extras)
        return policy, {name: getattr(*locate(net, name)) for name in names} | {"passed": rest}

    return carrying, start
