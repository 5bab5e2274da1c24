"""Trains an SAE on rows that may be on disk."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rlinterp.errors import UnknownNameError, require_count
from rlinterp.precision import fast_arithmetic
from rlinterp.progress import progress
from rlinterp.sae.model import SAE, Kind, as_vectors
from rlinterp.sae.sparse import Sparse, largest

#: Rows are read this many numbers at a time, and shuffled within that.
_BUFFER = 2**25
#: The width of the kernel through which a JumpReLU's threshold gets its gradient.
_BANDWIDTH = 1.0
#: A high rate learns sooner but kills latents, so it falls after the first steps.
_RATE, _FAST = 0.3, 200


@dataclass(frozen=True)
class Recipe:
    kind: Kind = "topk"
    latents: int | None = None
    active: int = 16
    steps: int = 1500
    batch: int = 512
    seed: int = 0
    channels_last: bool = False
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise UnknownNameError("kind of SAE", self.kind, get_args(Kind))
        require_count("latents", 1 if self.latents is None else self.latents, 2**20)
        require_count("active", self.active, self.latents or 2**20)
        require_count("steps", self.steps, 10**9)
        require_count("batch", self.batch, 2**20)

    def width(self, array: Any) -> int:
        """A spatial site has a vector for each square."""
        spatial = array.ndim == 4
        return (
            array.shape[-1 if self.channels_last else 1] if spatial else math.prod(array.shape[1:])
        )


def buffers(
    array: Any, rows: NDArray[np.int64], recipe: Recipe, size: int = _BUFFER
) -> Iterator[Tensor]:
    """The vectors of these rows, a few at a time."""
    for part in np.array_split(rows, math.ceil(len(rows) * math.prod(array.shape[1:]) / size)):
        block = torch.as_tensor(array[np.sort(part)]).to(recipe.device, torch.float32)
        if not block.sum().isfinite():
            raise ValueError("These activations have NaN or infinity.")
        yield as_vectors(block, recipe.width(array), recipe.channels_last)


def _batches(array: Any, rows: NDArray[np.int64], recipe: Recipe) -> Iterator[Tensor]:
    rng = np.random.default_rng(recipe.seed)
    small = len(rows) * math.prod(array.shape[1:]) <= _BUFFER
    kept = [*buffers(array, rows, recipe)] if small else []
    while True:
        for block in kept or buffers(array, rng.permutation(rows), recipe):
            order = np.resize(
                rng.permutation(len(block)), max(len(block) // recipe.batch, 1) * recipe.batch
            )
            yield from (block[part] for part in torch.from_numpy(order).split(recipe.batch))


class _Learner:
    """Works on vectors that are centred, and scaled so that a unit's variance averages 1."""

    def __init__(self, recipe: Recipe, sample: Tensor) -> None:
        self.recipe, width = recipe, sample.shape[1]
        self.latents = recipe.latents or max(16 * width, recipe.active)
        generator = torch.Generator().manual_seed(recipe.seed)
        self.decoder = F.normalize(torch.randn(self.latents, width, generator=generator)).to(sample)
        # The encoder starts as the multiple of the decoder that reconstructs best, and moves at
        # that scale. Otherwise the first hundreds of steps only shrink it.
        values, columns = (sample[:256] @ self.decoder.T).topk(recipe.active)
        guess = F.embedding_bag(columns, self.decoder, mode="sum", per_sample_weights=values)
        self.gain = float((guess * sample[:256]).sum() / guess.square().sum())
        self.encoder = self.gain * self.decoder
        self.bias, self.offset = sample.new_zeros(self.latents), sample.new_zeros(width)
        self.threshold, self.penalty = sample.new_zeros(self.latents), 0.3
        if recipe.kind in ("relu", "jumprelu"):
            pre = (sample[:512] @ self.encoder.T).flatten()
            cut = pre.topk(len(pre) * recipe.active // self.latents).values[-1].abs()
            (self.threshold if recipe.kind == "jumprelu" else self.bias).add_(
                cut if recipe.kind == "jumprelu" else -cut
            )
        self.weights = [self.encoder, self.decoder, self.bias, self.offset, self.threshold]
        groups = [self.decoder, self.offset], [self.encoder, self.bias, self.threshold]
        self.adam = torch.optim.Adam([{"params": g} for g in groups], betas=(0.9, 0.99), fused=True)
        self.fired = torch.zeros_like(self.bias, dtype=torch.bool)

    def _top(self, x: Tensor) -> Tensor:
        """TopK and BatchTopK. After the encoder, only active latents cost anything."""
        with fast_arithmetic():
            pre = F.linear(x, self.encoder, self.bias)
        rows, k = torch.arange(len(x), device=x.device), self.recipe.active
        if self.recipe.kind == "topk":
            rows, columns = rows.repeat_interleave(k), largest(pre, k).flatten()
        else:
            chosen = largest(pre.view(1, -1), k * len(x))[0].sort().values
            rows, columns = chosen // self.latents, chosen % self.latents
        values = pre[rows, columns].float().relu_()
        if self.recipe.kind == "batchtopk":
            self.threshold.lerp_(values.min(), 0.05)
        code = Sparse(rows, columns, values.requires_grad_(), (len(x), self.latents))
        with torch.enable_grad():
            decoded = code.times(self.decoder)
        error = decoded.detach() + self.offset - x
        slopes = torch.autograd.grad(decoded, values, error)[0] * (values > 0)
        by_latent, order = code.transposed()
        self.decoder.grad, self.offset.grad = by_latent.times(error), error.sum(0)
        self.encoder.grad = by_latent._replace(values=slopes[order]).times(x)
        self.bias.grad = torch.zeros_like(self.bias).index_add_(0, columns, slopes)
        self.fired[columns[values > 0]] = True
        return error

    def _penalised(self, x: Tensor) -> Tensor:
        """ReLU with L1, and JumpReLU with L0. The penalty follows the number of active latents."""
        with fast_arithmetic():
            pre = F.linear(x, self.encoder, self.bias)
            active = pre > self.threshold
            code = pre * active
            error = F.linear(code, self.decoder.T).float() + self.offset - x
            pull = F.linear(error, self.decoder)
            if self.recipe.kind == "jumprelu":
                near = (pre - self.threshold).abs_() < _BANDWIDTH / 2
                edge = near * (pull * self.threshold + self.penalty) / _BANDWIDTH
                self.threshold.grad, slopes = -edge.float().sum(0), pull * active + edge
            else:
                slopes = (pull + self.penalty) * active
            self.encoder.grad, self.decoder.grad = (slopes.T @ x).float(), (code.T @ error).float()
        self.bias.grad, self.offset.grad = slopes.float().sum(0), error.sum(0)
        excess = (float(active.count_nonzero()) + 1) / len(x) / self.recipe.active
        self.penalty = min(self.penalty * min(max(excess, 0.5), 2) ** 0.03, 1e3)
        self.fired |= active.any(0)
        return error

    def step(self, x: Tensor, rate: float) -> Tensor:
        error = self._top(x) if self.recipe.kind.endswith("topk") else self._penalised(x)
        for group, factor in zip(self.adam.param_groups, (1, self.gain / 2), strict=True):
            group["lr"] = rate * factor
        slope: Any = self.decoder.grad  # its rows stay at unit length, so only turning counts
        slope.addcmul_(self.decoder, torch.linalg.vecdot(self.decoder, slope)[:, None], value=-1)
        self.adam.step()
        self.decoder /= self.decoder.norm(dim=1, keepdim=True)
        self.threshold.clamp_(min=0)
        return error

    def revive(self, x: Tensor, error: Tensor) -> None:
        """Points latents that have not fired lately at what the worst-explained vectors lack."""
        dead = (~self.fired).nonzero()[: len(x) // 2, 0]
        worst = error.norm(dim=1).topk(len(dead)).indices
        self.decoder[dead] = F.normalize(-error[worst] + 1e-6)
        if self.recipe.kind == "topk":
            pre = F.linear(x[worst], self.encoder, self.bias)
            needed = pre.topk(self.recipe.active).values[:, -1].relu()
        else:
            self.threshold[dead] = needed = self.threshold.median()
        # Each fires, weakly, on its vector and on those very like it. More would wreck the rest.
        level = needed + 0.2 * error[worst].norm(dim=1)
        self.encoder[dead] = (
            2 * level[:, None] * x[worst] / (x[worst].square().sum(1, keepdim=True) + 1e-6)
        )
        self.bias[dead] = -level
        for weight in self.weights[:3]:
            self.adam.state[weight]["exp_avg"][dead] = 0
        self.fired[:] = False


@torch.no_grad()
def fit(array: Any, rows: NDArray[np.int64], recipe: Recipe) -> SAE:
    """Trains on these rows of an array, in memory or not."""
    batches = _batches(array, rows, recipe)
    sample = torch.cat([next(batches) for _ in range(math.ceil(8192 / recipe.batch))])
    mean, low, high = sample.mean(0), sample.amin(0), sample.amax(0)
    if not (scale := float((sample - mean).square().mean().sqrt())) > 1e-7 * mean.abs().max():
        raise ValueError("These activations are constant, so there is nothing to encode.")
    learner = _Learner(recipe, (sample - mean) / scale)
    peak = _RATE / max(sample.shape[1], 256) ** 0.5
    every = math.ceil(max(50_000, 16 * learner.latents) / recipe.batch)
    with progress("Training an SAE", recipe.steps) as advance:
        for step in range(1, recipe.steps + 1):
            raw, left = next(batches), 1 - step / (recipe.steps + 1)
            x, low, high = (raw - mean) / scale, low.minimum(raw.amin(0)), high.maximum(raw.amax(0))
            error = learner.step(x, peak * min(step / 10, 1, _FAST / step) * min(1, 2 * left))
            if step % every == 0 and left > 0.2:
                learner.revive(x, error)
            advance(1)
    encoder, decoder, bias, offset, threshold = (weight.cpu() for weight in learner.weights)
    return SAE(
        recipe.kind,
        encoder,
        decoder,
        bias=scale * (bias + encoder @ offset),
        centre=mean.cpu() + scale * offset,
        threshold=scale * threshold,
        k=recipe.active if recipe.kind == "topk" else None,
        channels_last=recipe.channels_last,
        bounds=torch.stack([low, high]).cpu(),
    )
