"""Where a run's activations go: into memory, and past a limit into temporary files."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlinterp import storage
from rlinterp.rollout import disk
from rlinterp.rollout.disk import DiskArray, Ints, Scratch, Shard

#: A collection whose activations outgrow this moves them to disk.
MAX_BYTES = 2**30


def _channels_last(array: NDArray[Any]) -> bool:
    return array.ndim == 4 and array.strides[1] == array.itemsize


def in_row_order(name: str, chunks: list[NDArray[Any]], places: list[Ints]) -> NDArray[Any]:
    """One array from the batches of a run, which it consumes. ``places`` are their rows."""
    _check(name, [chunk.shape[1:] for chunk in chunks], len(places))
    example, total = chunks[0], sum(map(len, places))
    dtype = np.result_type(*{chunk.dtype for chunk in chunks})
    if _channels_last(example):
        rows = np.empty((total, *example.shape[2:], example.shape[1]), dtype).transpose(0, 3, 1, 2)
    else:
        rows = np.empty((total, *example.shape[1:]), dtype)
    for place in reversed(places):
        rows[place] = chunks.pop()  # frees each chunk as it goes
    return rows


def _check(name: str, shapes: list[tuple[int, ...]], steps: int) -> None:
    if len(shapes) != steps or len({*shapes}) > 1:
        raise ValueError(f"{name} cannot be recorded: its shape or number of calls varies by step.")


class Activations:
    def __init__(self) -> None:
        self._held: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._shapes: dict[str, list[tuple[int, ...]]] = defaultdict(list)
        self._shards: list[tuple[Shard, int]] = []
        self._names: dict[str, str] = {}
        self._scratch: Scratch | None = None
        self._bytes = 0

    def add(self, step: dict[str, NDArray[Any]]) -> None:
        for key, value in step.items():
            if key not in self._names:
                self._names[key] = key + disk.CHANNELS_LAST * _channels_last(value)
            self._held[key].append(value)
            self._shapes[key].append(value.shape[1:])
            self._bytes += value.nbytes
        if self._bytes > (disk.SHARD_BYTES if self._scratch else MAX_BYTES):
            self._spill()

    def _spill(self) -> None:
        self._scratch = scratch = self._scratch or Scratch()
        steps = max(map(len, self._held.values()))
        for key, shapes in self._shapes.items():
            _check(key, shapes, max(map(len, self._shapes.values())))
        at_once = max(round(steps * disk.SHARD_BYTES / max(self._bytes, 1)), 1)
        for _ in range(0, steps, at_once):
            tensors = {}
            for key, chunks in self._held.items():
                name, taken = self._names[key], chunks[:at_once]
                taken = taken if name == key else [x.transpose(0, 2, 3, 1) for x in taken]
                tensors[name] = torch.from_numpy(np.concatenate(taken))
                del chunks[:at_once]
            save = partial(storage.write, kind="activations", tensors=tensors, meta=None)
            shard = Shard.write(scratch.path, str(len(self._shards)), save, scratch)
            self._shards.append((shard, len(next(iter(tensors.values())))))
        self._bytes = 0

    def finish(self, places: list[Ints]) -> dict[str, Any]:
        if self._scratch is None:
            return {key: in_row_order(key, chunks, places) for key, chunks in self._held.items()}
        self._spill()
        order, (shards, lengths) = (
            np.argsort(np.concatenate(places)),
            zip(*self._shards, strict=True),
        )
        return {
            key: DiskArray([(shard, name) for shard in shards], lengths, order)
            for key, name in self._names.items()
        }
