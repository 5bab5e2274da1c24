"""Borrowing a user's module, and leaving it as it was found."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from rlinterp.trees import join

_BOOKKEEPING = {*vars(nn.Module()), "forward", "_flat_weights", "_flat_weight_refs"}


def attributes(net: nn.Module) -> dict[str, Any]:
    """Every buffer and plain attribute of every submodule, by dotted name."""
    return {
        join(path, name): value
        for path, module in net.named_modules()
        for name, value in (vars(module) | module._buffers).items()
        if name not in _BOOKKEEPING
    }


def locate(net: nn.Module, name: str) -> tuple[nn.Module, str]:
    path, _, attribute = name.rpartition(".")
    return net.get_submodule(path), attribute


@contextmanager
def restored(net: nn.Module) -> Iterator[None]:
    """Undoes every assignment to the attributes, buffers and parameters of all submodules."""
    tables: list[dict[str, Any]] = [
        table
        for module in net.modules()
        for table in (vars(module), module._buffers, module._parameters)
    ]
    saved = [dict(table) for table in tables]
    try:
        yield
    finally:
        for table, contents in zip(tables, saved, strict=True):
            table.clear()
            table.update(contents)


def substitute(net: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Puts tensors in the place of parameters and buffers. For use inside `restored`."""
    for name, tensor in weights.items():
        module, attribute = locate(net, name)
        table: Any = module._parameters if attribute in module._parameters else module._buffers
        table[attribute] = tensor
