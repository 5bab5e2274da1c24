"""Picking the few active latents, and products that touch only those."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

_GROUP = 8


def largest(x: Tensor, k: int) -> Tensor:
    """The columns of each row's ``k`` largest entries, in no order.

    They all lie in the k groups with the largest maxima, so two small searches replace a large one.
    """
    groups = x.shape[1] // _GROUP
    if x.shape[1] % _GROUP or groups < 4 * k:
        return x.topk(k, sorted=False).indices
    best = x.view(-1, _GROUP, groups).amax(1).float().topk(k, sorted=False).indices
    columns = (best[:, None] + groups * torch.arange(_GROUP, device=x.device)[:, None]).flatten(1)
    return columns.gather(1, x.gather(1, columns).float().topk(k, sorted=False).indices)


class Sparse(NamedTuple):
    """The entries of a matrix that are not zero, sorted by row."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, dense: Tensor) -> "Sparse":
        rows, columns = dense.nonzero().T
        return cls(rows, columns, dense[rows, columns], (len(dense), dense.shape[1]))

    def times(self, matrix: Tensor) -> Tensor:
        counts = self.rows.bincount(minlength=self.shape[0])
        starts = counts.cumsum(0) - counts
        return F.embedding_bag(
            self.columns, matrix, starts, mode="sum", per_sample_weights=self.values
        )

    def transposed(self) -> tuple["Sparse", Tensor]:
        """The transpose, and the order in which it holds these entries."""
        order = self.columns.int().sort(stable=True).indices
        parts = (x[order] for x in (self.columns, self.rows, self.values))
        return Sparse(*parts, self.shape[::-1]), order  # type: ignore[call-arg,arg-type]
