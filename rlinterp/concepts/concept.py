"""The labeler API."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, overload

import numpy as np
from torch import Tensor

from rlinterp.errors import UnknownNameError


@dataclass(frozen=True)
class Concept:
    """A labeler, with what is known of its labels. See `concept`."""

    function: Callable[..., Any]
    name: str
    of: Literal["env", "episode"]
    kind: Literal["classes", "numbers"] | None = None
    classes: tuple[str, ...] | None = None

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    @cached_property
    def _takes_player(self) -> bool:
        return self.of == "env" and len(_required(self.function)) == 2

    def label(self, subject: Any, player: Any, where: str) -> Any:
        """The function's result as a copy: an environment goes on changing its own arrays."""
        try:
            value = self.function(subject, player) if self._takes_player else self.function(subject)
        except Exception as error:
            raise ValueError(
                f"The concept {self.name!r} failed {where}. {type(error).__name__}: {error}"
            ) from error
        if isinstance(value, Tensor):
            value = value.detach().cpu().numpy()
        if isinstance(value, list | tuple) and self.of == "env":
            return np.array(value)
        return value.copy() if isinstance(value, np.ndarray) else value


ConceptLike = Concept | Callable[..., Any] | str


def _required(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # built-ins such as operator.attrgetter
        return []
    return [
        p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    ]


@overload
def concept(function: Callable[..., Any], **options: Any) -> Concept: ...
@overload
def concept(function: None = None, **options: Any) -> Callable[[Callable[..., Any]], Concept]: ...
def concept(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Makes a Concept of a function; also a decorator. A plain function works without it.

    A function of ``env`` (or of ``env, player``) labels the moment that the agent is observing. A
    function of ``episode`` gets a finished Episode, and returns a label for each of its rows.

    A label is a class (int, bool, str or Enum), a number, a vector of numbers, or a 2-D array with
    one class or number per square. None, NaN and masked entries are unlabelled.

    Options:
        name: Shown in results. By default the function's name.
        of: "env" or "episode". By default "episode" if that is the parameter's name.
        kind: "classes" or "numbers". By default floats are numbers unless they take only two
            values, and integers are classes unless they take more than 64.
        classes: The names of the classes 0, 1, 2, ...
    """
    return partial(_make, **options) if function is None else _make(function, **options)


def _make(
    function: Callable[..., Any],
    name: str | None = None,
    of: Literal["env", "episode"] | None = None,
    kind: Literal["classes", "numbers"] | None = None,
    classes: Sequence[str] | None = None,
) -> Concept:
    for value, allowed in ((of, ("env", "episode")), (kind, ("classes", "numbers"))):
        if value not in (None, *allowed):
            raise UnknownNameError("concept option", value, allowed)
    of = of or ("episode" if _required(function)[:1] == ["episode"] else "env")
    name = name or getattr(function, "__name__", "concept").replace("<lambda>", "concept")
    return Concept(function, name, of, kind, None if classes is None else tuple(classes))


def as_concept(value: ConceptLike, named: Mapping[str, Any]) -> Concept:
    if isinstance(value, str):
        if value not in named:
            raise UnknownNameError("concept", value, named, "A function of the env is one too.")
        return replace(as_concept(named[value], {}), name=value)
    return value if isinstance(value, Concept) else _make(value)
