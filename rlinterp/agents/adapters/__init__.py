"""Adapters say how to step another library's models. Each imports its library on demand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn


@dataclass(frozen=True)
class Adapted:
    """The arguments that a user would otherwise give to `rlinterp.wrap`."""

    net: nn.Module
    step: Callable[..., Any]
    initial_state: Callable[[Any, int], Any]
    #: Replaces the environment that the user gave, such as a library's own wrapper.
    env: Any = None
    #: The step's optional parameters, where its signature does not show them.
    extras: Mapping[str, str] | None = None


def comes_from(value: Any, *packages: str) -> bool:
    """Whether the value's class, or a base of it, is defined in one of the packages."""
    return any(kind.__module__.partition(".")[0] in packages for kind in type(value).__mro__)
