"""A concept's directions at one site, in the site's own units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp import codec
from rlinterp.edits.edit import Edit
from rlinterp.errors import UnknownNameError
from rlinterp.probes.decoder import Decoder
from rlinterp.probes.features import Grid, Layout
from rlinterp.probes.linear import LinearProbe
from rlinterp.probes.problem import Problem, finite
from rlinterp.rollout.disk import DiskArray, blocks
from rlinterp.storage import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Direction:
    """A vector for each class, or for each output of a numeric concept.

    ``vectors`` is (1, classes, units). For a per-square concept the units are channels, or, if
    the site has no grid, the first axis has an entry for each square.
    """

    concept: str
    site: str
    method: str
    classes: tuple[Any, ...]
    vectors: Tensor
    #: (rank, units) orthonormal rows that span the concept.
    subspace: Tensor
    layout: Layout
    grid: Grid | None

    def __repr__(self) -> str:
        return f"<{self.concept} at {self.site}: {self.method}, rank {len(self.subspace)}>"

    def add(
        self,
        target: Any,
        dose: float = 1.0,
        squares: Sequence[tuple[int, int]] | None = None,
        **where: Any,
    ) -> Edit:
        """An edit towards one class. ``squares`` count as the concept's do; ``where`` as in `Edit`.

        For a numeric concept, ``target`` is the output's index and ``dose`` the change in it.
        """
        if target not in self.classes:
            raise UnknownNameError(f"class of {self.concept} called", target, self.classes)
        vectors, layout = self.vectors[:, self.classes.index(target)], self.layout
        if squares is None or self.grid is None:
            vector = vectors.sum(0)
        elif layout.border is None:
            vector, squares = sum(vectors[r * self.grid[1] + c] for r, c in squares), None  # type: ignore[assignment]
        else:
            vector, squares = (
                vectors[0],
                [(int(r) + layout.border[0], int(c) + layout.border[1]) for r, c in squares],
            )
        return Edit.add(
            self.site,
            vector,
            strength=dose,
            squares=squares,
            channels_last=layout.channels_last,
            **where,
        )

    def coordinates(self, activations: NDArray[Any]) -> NDArray[Any]:
        """(rows, ...) activations in the subspace's basis, square by square if local."""
        if isinstance(activations, DiskArray):
            return np.concatenate([self.coordinates(block) for block in blocks(activations)])
        basis = self.subspace.numpy().T
        if self.layout.border is None:
            return activations.reshape(len(activations), -1) @ basis
        return (self.layout.board(activations) @ basis).transpose(0, 3, 1, 2)

    def with_vectors(self, vectors: Tensor, method: str) -> "Direction":
        return replace(self, vectors=vectors, method=method, subspace=span(vectors))

    def with_norm(self, norm: float = 1.0) -> "Direction":
        """Every vector at the same length, so that doses compare between kinds of direction."""
        return replace(self, vectors=norm * torch.nn.functional.normalize(self.vectors, dim=-1))

    def save(self, path: PathLike) -> None:
        codec.save_file(path, self)


def span(vectors: Tensor) -> Tensor:
    _, strengths, rows = torch.linalg.svd(vectors.detach().flatten(0, -2), full_matrices=False)
    return rows[strengths > 1e-3 * strengths[0]]


def _means(x: Tensor, y: Tensor, classes: int | None) -> Tensor:
    """Centred class means; for numbers, how the activations move per unit of each output."""
    if classes is None:
        y = y.reshape(len(y), -1).double()
        return (torch.linalg.pinv(y - y.mean(0)).float() @ (x - x.mean(0))).float()
    counts = y.long().bincount(minlength=classes)[:, None]
    means = x.new_zeros(classes, x.shape[1], dtype=torch.float64).index_add_(
        0, y.long(), x.double()
    ) / counts.clamp(min=1)
    return ((means - means.sum(0) / counts.count_nonzero()) * (counts > 0)).float()


def _probe_weights(x: Tensor, y: Tensor, classes: int | None) -> Tensor:
    """Centred, and scaled as the means are: a probe's own scale only says how sure it is."""
    probe = LinearProbe(task="regression" if classes is None else "classification").fit(x, y)
    means, weights = _means(x, y, classes), torch.tensor(probe.coef_)
    if probe.classes_ is not None:
        weights = torch.zeros_like(means).index_copy_(
            0, torch.tensor(probe.classes_).long(), weights - weights.mean(0)
        )
    return weights * means.norm() / weights.norm().clamp(min=1e-30)


def read_off(problem: Problem, concept: str, site: str, key: str, method: str) -> Direction:
    """The "means" or "probe" direction, from the problem's training episodes."""
    arrays, grid = [finite(problem.episodes, key)], problem.labels.grid
    decoder, train = Decoder.for_arrays(arrays, grid), problem.training()
    if decoder.layouts[0].cell != (1, 1):
        raise ValueError(
            f"{site} has several entries for each square, so it has no shared direction."
        )
    names = problem.labels.classes or tuple(range(problem.targets[0].size))
    count = 1 if decoder.is_local else math.prod(grid or ())
    vectors = torch.zeros(count, len(names), decoder.width(arrays))
    for index, own in decoder.by_probe(problem.samples[train]).items():
        x = torch.from_numpy(
            decoder.features(arrays, problem.samples[train[own]]).astype(np.float32)
        )
        y = torch.from_numpy(problem.targets[train[own]])
        vectors[index] = (_means if method == "means" else _probe_weights)(x, y, problem.classes)
    return Direction(concept, site, method, names, vectors, span(vectors), decoder.layouts[0], grid)
