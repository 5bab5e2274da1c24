"""The Edit: plain data that says what to change, where and when."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rlinterp import codec
from rlinterp.storage import PathLike


@dataclass(frozen=True, eq=False)
class Seen:
    """A condition that can be saved: some entry of the observation under ``mask`` is not zero.

    ``key`` picks a part of a Dict or Tuple observation.
    """

    mask: NDArray[np.bool_]
    key: str = ""


def _tensor(value: ArrayLike | Tensor) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(np.array(value, np.float32))


@dataclass(frozen=True, eq=False)
class Edit:
    """Made by `add`, `set`, `ablate` or `patch`, which all take the fields below as keywords.

    Attributes:
        site: One site. An edit to a state leaf reaches this step's output and the memory.
        value: A number, a vector over the units, or the site's whole shape.
        strength: Scales an addition. For the others, 0 changes nothing and 1 replaces fully.
        units: Indices of units: channels on a spatial site, else positions in the flattened site.
        squares: (row, column) pairs on a spatial site.
        subspace: (rank, units) orthonormal rows. Only this component is replaced.
        steps: The player's steps at which it applies: a number, a range or a list. Default: all.
        ticks: Likewise, the calls of the site within a step. ``site@k`` does the same.
        until: Checked before each step; once true, the edit stops for the rest of the episode.
            A function of the environment, or `Seen`.
        by_step: ``value`` has a row for each step. After the last, the edit stops.
        channels_last: The spatial site is (rows, columns, channels).
        through: A function of the site's tensor that gives the value, such as an SAE's splice.
    """

    site: str
    operation: Literal["add", "set"]
    value: Tensor
    strength: float = 1.0
    units: Sequence[int] | None = None
    squares: Sequence[tuple[int, int]] | None = None
    subspace: Tensor | None = None
    steps: int | Collection[int] | None = None
    ticks: int | Collection[int] | None = None
    until: Seen | Callable[[Any], bool] | None = None
    by_step: bool = False
    channels_last: bool = False
    through: Callable[[Tensor], Tensor] | None = None

    @classmethod
    def add(cls, site: str, value: ArrayLike | Tensor, **where: Any) -> "Edit":
        return cls(site, "add", _tensor(value), **where)

    @classmethod
    def set(cls, site: str, value: ArrayLike | Tensor, **where: Any) -> "Edit":
        return cls(site, "set", _tensor(value), **where)

    @classmethod
    def ablate(cls, site: str, **where: Any) -> "Edit":
        """Sets to zero. For mean ablation, `set` the mean."""
        return cls.set(site, 0.0, **where)

    @classmethod
    def patch(cls, site: str, donor: Any, **where: Any) -> "Edit":
        """Copies in, step for step, what another Episode recorded at the site."""
        return cls.set(site, donor[site], by_step=True, **where)

    def scaled(self, dose: float) -> "Edit":
        return replace(self, strength=self.strength * dose)

    def save(self, path: PathLike) -> None:
        """`rlinterp.load_file` reads it back. A function as ``until`` cannot be saved."""
        codec.save_file(path, self)


#: Edits for every episode, or a list of edits for each episode.
Edits = Edit | Sequence[Edit] | Sequence[Sequence[Edit]]


def per_episode(edits: Edits, episodes: int) -> list[Sequence[Edit]]:
    if not isinstance(edits, Edit | Iterable):
        raise TypeError(f"Expected Edits, not {edits!r}. A Direction makes one with add(target).")
    given: Any = [edits] if isinstance(edits, Edit) else list(edits)
    if all(isinstance(edit, Edit) for edit in given):
        return [given] * episodes
    if len(given) != episodes or not all(isinstance(own, list | tuple) for own in given):
        raise ValueError(
            f"edits must be a list of Edits, or {episodes} lists: one for each episode."
        )
    return given
