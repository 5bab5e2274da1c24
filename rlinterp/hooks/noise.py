"""Random numbers that depend on an episode's seed and step, and not on its place in a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

Keys = NDArray[np.uint64]


def mix(keys: ArrayLike, counter: ArrayLike) -> Keys:
    """New 64-bit keys from keys and counters (SplitMix64)."""
    with np.errstate(over="ignore"):
        x = np.asarray(counter).astype(np.uint64) + np.uint64(1)
        x = np.asarray(keys).astype(np.uint64) + x * np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Keys = x ^ (x >> np.uint64(31))
    return mixed


def gumbel(keys: NDArray[Any], width: int) -> NDArray[np.float64]:
    """(rows, width) Gumbel noise: added to log-probabilities, its argmax is a sample."""
    uniform = ((mix(keys[:, None], np.arange(width)) >> np.uint64(12)) + 0.5) / 2**52
    noise: NDArray[np.float64] = -np.log(-np.log(uniform))
    return noise


def _generator(device: torch.device) -> torch.Generator:
    if device.type == "cuda":
        return torch.cuda.default_generators[device.index]
    return torch.default_generator


def _is_random(func: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in func.tags


class NoiseSurvey(TorchDispatchMode):
    """Notes the shape of each random operation's result; None where it drew nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: list[torch.Size | None] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not _is_random(func):
            return func(*args, **(kwargs or {}))
        generators = [torch.default_generator, *torch.cuda.default_generators]
        before = [generator.get_state() for generator in generators]
        result = func(*args, **(kwargs or {}))
        same = all(torch.equal(g.get_state(), s) for g, s in zip(generators, before, strict=True))
        first = result if isinstance(result, Tensor) else result[0]
        self.shapes.append(None if same else first.shape)
        return result


class RowNoise(TorchDispatchMode):
    """Runs each random operation once per row, seeded by that row's key.

    ``axes`` gives each operation's batch axis in order (None: it draws nothing). Without it, the
    batch is axis 0. Use inside ``torch.random.fork_rng``.
    """

    def __init__(
        self, keys: Keys, device: torch.device, axes: Sequence[int | None] | None = None
    ) -> None:
        super().__init__()
        self._keys, self._axes, self._count = keys, axes, 0
        self._generators = {torch.default_generator, _generator(device)}

    def _seeded(self, seed: int, func: Any, args: Any, kwargs: Any) -> Any:
        for generator in self._generators:
            generator.manual_seed(seed)
        return func(*args, **kwargs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not _is_random(func):
            return func(*args, **kwargs)
        seeds, rows = mix(self._keys, self._count).tolist(), len(self._keys)
        self._count += 1
        if rows == 1:
            return self._seeded(seeds[0], func, args, kwargs)
        if self._axes is not None and self._count > len(self._axes):
            raise ValueError("This agent draws noise a varying number of times: use batch_size=1.")
        axis = 0 if self._axes is None else self._axes[self._count - 1]
        if axis is None:
            return func(*args, **kwargs)

        def piece(argument: Any, row: int) -> Any:
            if isinstance(argument, Tensor) and argument.ndim > axis and argument.size(axis) > 1:
                return argument.chunk(rows, axis)[row].clone(memory_format=torch.contiguous_format)
            if isinstance(argument, list):  # a size
                return [n // rows if i == axis else n for i, n in enumerate(argument)]
            return argument

        pieces = [
            self._seeded(seed, func, [piece(argument, row) for argument in args], kwargs)
            for row, seed in enumerate(seeds)
        ]
        result = torch.cat(pieces, axis)
        return args[0].copy_(result) if func._schema.is_mutable else result
