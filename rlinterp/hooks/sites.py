"""What a site is, and how a tensor found there is turned batch-first."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp.errors import UnknownNameError

if TYPE_CHECKING:
    from rlinterp.agents.session import Moment

Kind = Literal["state", "prev_state", "input", "output", "gate", "node"]


class Site(str):
    """A site's name, as a hook receives it, with where the run is.

    ``call`` counts this site's calls within the step, from 0; it is -1 for a state leaf that is
    read at the end of the step. ``episode`` and ``step`` hold a number for each row of the tensor.
    """

    call: int
    moment: "Moment"

    @property
    def name(self) -> str:
        return str(self)

    @property
    def key(self) -> str:
        """The name under which this call is recorded."""
        return self.name if self.call < 0 else f"{self}@{self.call}"

    @property
    def episode(self) -> NDArray[np.int64]:
        return self.moment.episode

    @property
    def step(self) -> NDArray[np.int64]:
        return self.moment.step


#: ``hook(tensor, site)`` gets a batch-first tensor, and may return a replacement.
Hook = Callable[[Tensor, Site], Tensor | None]


@dataclass(frozen=True)
class Point:
    """A place in a module where a tensor passes."""

    name: str
    kind: Kind
    module: str


@dataclass(frozen=True)
class SiteInfo:
    """A site, with the batch axis of each of its calls and its last call's shape per row."""

    point: Point
    axes: tuple[int, ...]
    shape: tuple[int, ...]


def batch_axis(first: Tensor, second: Tensor, sizes: tuple[int, int]) -> int | None:
    """The one axis on which tensors from runs at two batch sizes differ, if it is the batch."""
    if first.ndim != second.ndim:
        return None
    pairs = list(zip(first.shape, second.shape, strict=True))
    differing = [axis for axis, (a, b) in enumerate(pairs) if a != b]
    return differing[0] if [pairs[axis] for axis in differing] == [sizes] else None


def to_front(tensor: Tensor, axis: int) -> Tensor:
    """A batch-first view, without the length-1 axes (time, layer) that stood before the batch.

    Complex numbers get a last axis of their two parts, so that every engine sees both.
    """
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if axis == 0:
        return tensor
    return tensor.movedim(axis, 0).squeeze(tuple(range(1, axis + 1)))


def from_front(tensor: Tensor, axis: int, like: Tensor) -> Tensor:
    """Undoes `to_front`."""
    if like.is_complex():
        tensor = torch.complex(*tensor.unbind(-1))
    if axis == 0:
        return tensor
    return tensor.reshape(like.movedim(axis, 0).shape).movedim(0, axis).contiguous()


def split_call(name: str) -> tuple[str, int | None]:
    """``"cell@2"`` as ``("cell", 2)``. Negative calls count from the last."""
    base, at, call = name.rpartition("@")
    if at and call.removeprefix("-").isdecimal():
        return base, int(call)
    return name, None


def find_call(name: str, recorded: Collection[str]) -> str:
    """The one of the ``site@call`` keys that a name means. A bare name means the last call."""
    site, call = split_call(name)
    if call in (None, -1) and site in recorded:
        return site
    calls = sorted(k for base, k in map(split_call, recorded) if base == site and k is not None)
    if calls and (call is None or call in calls or -len(calls) <= call < 0):
        return f"{site}@{calls[-1] if call is None else calls[call] if call < 0 else call}"
    known = [f"{site}@{k}" for k in calls] or dict.fromkeys(split_call(k)[0] for k in recorded)
    raise UnknownNameError("recorded site", name, known, "Ask for it with sites=[...].")
