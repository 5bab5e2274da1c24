"""Observations are nested arrays, with text kept as text."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlinterp import trees


def _stack(leaves: list[Any]) -> NDArray[Any]:
    return np.array(leaves, dtype=object if isinstance(leaves[0], str) else None)


def stack(observations: list[Any]) -> Any:
    """One batch, in new arrays: an environment may reuse the ones it returned."""
    return trees.combine(_stack, observations)


def take(observations: Any, index: Any) -> Any:
    return trees.map_leaves(lambda leaf: leaf[index], observations)


def to_torch(observations: Any, device: torch.device, dtype: torch.dtype) -> Any:
    """A batch as the agent gets it: copies, with floats in its precision and text as lists."""

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            if leaf.dtype.kind in "OUS":
                return leaf.tolist()
            leaf = torch.from_numpy(np.ascontiguousarray(leaf))
        return leaf.to(device, dtype if leaf.is_floating_point() else None, copy=True)

    return trees.map_leaves(convert, observations)
