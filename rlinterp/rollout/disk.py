"""Activations that stay on disk, in files whose names hold their checksums."""

import math
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

Ints = NDArray[np.int64]

#: Files are made about this large, and one is in memory at a time.
SHARD_BYTES = 2**27
#: Ends the name of a tensor that is stored with its channels last, as it was computed.
CHANNELS_LAST = " (channels last)"


def _checksum(path: Path) -> str:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            total = zlib.crc32(block, total)
    return f"{total:08x}"


class Scratch:
    """A temporary folder that lasts as long as anything refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="rlinterp-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class Shard:
    """``NAME-CHECKSUM.safetensors``. It is checked before its first read, and after any change."""

    def __init__(self, path: Path, scratch: Scratch | None = None) -> None:
        self.path, self._scratch, self._checked = path, scratch, (0, 0)

    @classmethod
    def write(
        cls, folder: Path, name: str, save: Callable[[Path], None], scratch: Scratch | None = None
    ) -> "Shard":
        save(unnamed := folder / f".{name}.safetensors")
        shard = cls(unnamed.replace(folder / f"{name}-{_checksum(unnamed)}.safetensors"), scratch)
        shard._checked = shard._stamp()
        return shard

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_ctime_ns

    def checked(self) -> Path:
        if (stamp := self._stamp()) != self._checked:
            if not self.path.stem.endswith(f"-{_checksum(self.path)}"):
                raise ValueError(
                    f"{self.path} is damaged. Delete it, and collect again to remake it."
                )
            self._checked = stamp
        return self.path

    def mapped(self, tensor: str) -> NDArray[Any]:
        """Only the pages that are used get read, and they are let go with the array."""
        with safetensors.safe_open(self.checked(), "pt") as file:
            array = file.get_tensor(tensor).numpy()
        return array.transpose(0, 3, 1, 2) if tensor.endswith(CHANNELS_LAST) else array


class DiskArray:
    """Rows of activations in shards. Indexing reads just those rows; ``np.asarray`` reads all."""

    def __init__(
        self, parts: Sequence[tuple[Shard, str]], lengths: Sequence[int], order: Ints | None = None
    ) -> None:
        """``order`` gives each row's place among the rows of all parts, laid end to end."""
        self._parts, self._lengths, self._starts = parts, lengths, np.cumsum([0, *lengths])
        self._order = np.arange(self._starts[-1]) if order is None else order
        example = parts[0][0].mapped(parts[0][1])
        self.shape, self.dtype, self.ndim = (
            (len(self._order), *example.shape[1:]),
            example.dtype,
            example.ndim,
        )
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self._order)

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape}, in {len(self._parts)} files>"

    def subset(self, rows: Any) -> "DiskArray":
        return DiskArray(self._parts, self._lengths, self._order[rows])

    def gather(
        self, rows: Any, read: Callable[[NDArray[Any], Ints, Ints], NDArray[Any]]
    ) -> NDArray[Any]:
        """Joins ``read(a part, rows of that part, which of the wanted rows those are)``."""
        places = self._order[rows]
        part = np.searchsorted(self._starts, places, "right") - 1
        order, result = np.argsort(part, kind="stable"), None
        for own in np.split(order, np.flatnonzero(np.diff(part[order])) + 1):
            index = part[own[0]] if len(own) else 0
            shard, tensor = self._parts[index]
            piece = read(shard.mapped(tensor), places[own] - self._starts[index], own)
            if result is None:
                result = np.empty((len(places), *piece.shape[1:]), piece.dtype)
            result[own] = piece
        assert result is not None
        return result

    def __getitem__(self, index: Any) -> Any:
        rows, *rest = index if isinstance(index, tuple) else (index,)
        if rest and not isinstance(rows, slice):  # NumPy pairs these indices up, element by element
            wanted, back = np.unique(np.arange(len(self))[rows], return_inverse=True)
            return self[wanted][back.reshape(np.shape(self._order[rows])), *rest]
        wanted = np.arange(len(self))[rows] if np.ndim(rows) != 1 else np.asarray(rows)
        read = self.gather(wanted.ravel(), lambda part, own, _: part[own][:, *rest])
        return read if np.ndim(rows) == 1 else read.reshape(*wanted.shape, *read.shape[1:])

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    @cached_property
    def _range(self) -> NDArray[Any]:
        whole = np.bincount(self._order, minlength=self._starts[-1]).all()
        parts = (shard.mapped(tensor) for shard, tensor in self._parts) if whole else blocks(self)
        return np.array([(part.min(), part.max()) for part in parts if part.size])

    def min(self) -> Any:
        return self._range.min()

    def max(self) -> Any:
        return self._range.max()


def blocks(array: Any) -> Iterator[NDArray[Any]]:
    """The rows of an array, on disk or not, a few at a time."""
    step = max(len(array) * 2**25 // max(array.nbytes, 1), 1)
    return (array[start : start + step] for start in range(0, len(array), step))
