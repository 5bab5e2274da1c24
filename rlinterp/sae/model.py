"""A trained sparse autoencoder, in its site's own units, and the edits that it makes."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rlinterp import codec
from rlinterp.edits.edit import Edit
from rlinterp.errors import require_count
from rlinterp.sae.sparse import Sparse, largest
from rlinterp.storage import PathLike

Kind = Literal["topk", "batchtopk", "jumprelu", "relu"]


def as_vectors(activations: Any, width: int, channels_last: bool = False) -> Any:
    """(rows, ...) activations as (vectors, width): one for each row, or for each square of it."""
    if math.prod(activations.shape[1:]) != width and activations.ndim == 4 and not channels_last:
        activations = activations.swapaxes(1, 2).swapaxes(2, 3)
    if width not in (math.prod(activations.shape[1:]), activations.shape[-1]):
        raise ValueError(f"This SAE reads {width} units, not {tuple(activations.shape[1:])}.")
    return activations.reshape(-1, width)


@dataclass(frozen=True, eq=False, repr=False)
class SAE:
    """``latents = active((x - centre) @ encoder.T + bias)``; ``x ≈ latents @ decoder + centre``.

    The normalisation of training is folded into these, so nothing outside needs rescaling.
    """

    kind: Kind
    #: Both (latents, units).
    encoder: Tensor
    decoder: Tensor
    bias: Tensor
    centre: Tensor
    #: A latent is active if it is above its threshold and, unless ``k`` is None, among the top k.
    threshold: Tensor
    k: int | None = None
    #: Where its edits apply, and the recorded site that it reads.
    site: str = ""
    recorded_as: str = ""
    channels_last: bool = False
    #: (2, units): the least and the most that each unit was in training.
    bounds: Tensor | None = None

    def __repr__(self) -> str:
        where = f" at {self.recorded_as}" * bool(self.recorded_as)
        return f"<{self.kind} SAE{where}: {len(self.centre)} units, {len(self)} latents>"

    def __len__(self) -> int:
        return len(self.bias)

    def _latents(self, x: Tensor) -> Tensor:
        encoder, bias, centre, threshold = (
            part.to(x.device) for part in (self.encoder, self.bias, self.centre, self.threshold)
        )
        pre = torch.addmm(bias, x - centre, encoder.T)
        if self.k is not None:
            top = largest(pre.detach(), self.k)
            pre = torch.zeros_like(pre).scatter(1, top, pre.gather(1, top))
        return pre * (pre > threshold)

    def encode(self, activations: ArrayLike | Tensor) -> Tensor:
        """(rows, latents), or from a spatial site (rows, latents, height, width)."""
        given = torch.as_tensor(
            activations if isinstance(activations, Tensor) else np.array(activations)
        )
        latents = self._latents(as_vectors(given, len(self.centre), self.channels_last).float())
        if len(latents) == len(given):
            return latents
        grid = given.shape[1:3] if self.channels_last else given.shape[2:]
        return latents.view(len(given), *grid, -1).movedim(-1, 1)

    def decode(self, latents: Tensor, bounded: bool = False) -> Tensor:
        """Undoes `encode`, reading only the decoder rows of the active latents."""
        flat = Sparse.of(as_vectors(latents, len(self)))
        decoded = flat.times(self.decoder.to(latents.device)) + self.centre.to(latents.device)
        if bounded and self.bounds is not None:
            decoded = decoded.clamp(*self.bounds.to(decoded))
        if latents.ndim == 2:
            return decoded
        board = decoded.view(len(latents), *latents.shape[2:], -1)
        return board if self.channels_last else board.movedim(-1, 1)

    def _edit(self, change: "Splice", where: dict[str, Any]) -> Edit:
        site = where.pop("site", self.site)
        return Edit(
            site, "set", torch.zeros(()), through=change, channels_last=self.channels_last, **where
        )

    def splice(self, **where: Any) -> Edit:
        """Replaces the site by its reconstruction, kept within ``bounds``: a recurrence can
        amplify errors without limit. ``where`` is as in `Edit`, here and below.
        """
        return self._edit(Splice(self), where)

    def set(self, feature: int, value: float, **where: Any) -> Edit:
        """Holds one feature at a value. All else, the reconstruction error too, stays as it was."""
        require_count("feature", feature, len(self) - 1, least=0)
        return self._edit(Splice(self, {int(feature): float(value)}), where)

    def ablate(self, feature: int, **where: Any) -> Edit:
        return self.set(feature, 0.0, **where)

    def add(self, feature: int, dose: float = 1.0, **where: Any) -> Edit:
        """Adds ``dose`` to one feature, which `rlinterp.steer` can judge."""
        require_count("feature", feature, len(self) - 1, least=0)
        site, last = where.pop("site", self.site), self.channels_last
        return Edit.add(site, self.decoder[feature], strength=dose, channels_last=last, **where)

    def save(self, path: PathLike) -> None:
        codec.save_file(path, self)

    def to_saelens(self, folder: PathLike) -> None:
        """Writes a folder for SAELens' ``SAE.load_from_disk``."""
        from rlinterp.sae import saelens

        saelens.write(self, folder)

    @staticmethod
    def from_saelens(folder: PathLike) -> "SAE":
        from rlinterp.sae import saelens

        return saelens.read(folder)

    @staticmethod
    def fit(rows: Any, **options: Any) -> "SAE":
        """Trains on a (rows, units) array alone. ``options`` are as for `rlinterp.train_sae`."""
        from rlinterp.sae.fitting import Recipe, fit

        return fit(rows, np.arange(len(rows)), Recipe(**options))


@dataclass(frozen=True, eq=False)
class Splice:
    """A site's reconstruction, or with ``held`` the site itself with some features changed."""

    sae: SAE
    held: dict[int, float] = field(default_factory=dict)

    def __call__(self, tensor: Tensor) -> Tensor:
        latents = self.sae.encode(tensor)
        before = self.sae.decode(latents, bounded=not self.held).reshape(tensor.shape)
        if not self.held:
            return before
        latents = latents.clone()
        for feature, value in self.held.items():
            latents[:, feature] = value
        return tensor + (self.sae.decode(latents).reshape(tensor.shape) - before)
