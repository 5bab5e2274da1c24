"""What labelers return, as arrays with an explicit mask of what is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.errors import UnknownNameError

MAX_INFERRED_CLASSES = 64
MAX_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Labels:
    """One concept's labels for all rows.

    ``values`` holds indices into ``classes``, or numbers if that is None. It is (rows,),
    (rows, n) for vectors, or (rows, height, width). ``known`` has an entry per row or per square.
    """

    values: NDArray[Any]
    known: NDArray[np.bool_]
    classes: tuple[Any, ...] | None

    @property
    def grid(self) -> tuple[int, int] | None:
        return self.known.shape[1:] if self.known.ndim == 3 else None

    def take(self, rows: Any) -> "Labels":
        return replace(self, values=self.values[rows], known=self.known[rows])

    def masked(self) -> np.ma.MaskedArray[Any, Any]:
        """The labels as they were given, with the unknown ones masked."""
        values = self.values if self.classes is None else np.array(self.classes)[self.values]
        known = self.known[:, None] if values.ndim == 2 else self.known
        return np.ma.array(values, mask=~np.broadcast_to(known, values.shape))


def _from_rows(rows: Sequence[Any], name: str) -> Any:
    present = [i for i, row in enumerate(rows) if row is not None]
    if not present:
        return np.ma.masked_all(len(rows), np.int64)
    values = [row.name if isinstance(row := rows[i], Enum) else row for i in present]
    if len(shapes := {np.shape(value) for value in values}) > 1:
        raise ValueError(f"The concept {name!r} gave labels of different shapes: {sorted(shapes)}.")
    given = np.ma.stack(values) if any(map(np.ma.isMaskedArray, values)) else np.array(values)
    if given.dtype == object:  # None inside arrays
        missing = np.equal(given := np.array(given.tolist(), object), None)  # type: ignore[call-overload]
        given[missing] = next(iter(given[~missing]), 0)
        given = np.ma.array(given.tolist(), mask=missing)
    labels = np.ma.array(np.zeros((len(rows), *given.shape[1:]), given.dtype), mask=True)
    labels[present] = given
    return labels


def _named(values: NDArray[Any], classes: tuple[str, ...], name: str) -> NDArray[Any]:
    found, codes = np.unique(values, return_inverse=True)
    allowed = list(classes if values.dtype.kind == "U" else range(len(classes)))
    for value in found.tolist():
        if value not in allowed:
            raise UnknownNameError(f"class of {name!r} called", value, allowed)
    return np.array([allowed.index(value) for value in found.tolist()], int)[codes]


def encode(
    pieces: Sequence[Any],
    name: str,
    kind: str | None = None,
    classes: tuple[str, ...] | None = None,
) -> Labels:
    """Joins pieces that each hold a label per row: arrays, masked arrays or lists with None."""
    if all(isinstance(piece, np.ndarray) and piece.dtype != object for piece in pieces):
        labels = np.ma.concatenate(pieces)
    else:
        labels = _from_rows(
            [None if row is np.ma.masked else row for p in pieces for row in p], name
        )
    values, known = np.ma.getdata(labels), ~np.ma.getmaskarray(labels)
    if values.ndim > 3 or values.dtype.kind not in "biufU":
        raise ValueError(
            f"The concept {name!r} must give a class, a number, a vector or a 2-D grid for each "
            f"row, not {values.dtype} of shape {values.shape[1:]}."
        )
    if values.dtype.kind == "f":
        known = known & np.isfinite(values)
    if values.ndim == 2:
        known = np.asarray(known.all(1))
        if values.shape[1] == 1:
            values = values[:, 0]
        elif kind == "classes" or values.dtype.kind == "U":
            values = np.array([str(tuple(row)) for row in values.tolist()])
    given = values[known]
    if classes is not None:
        codes = _named(given, classes, name)
    else:
        found, codes = np.unique(given, return_inverse=True)
        limit = {"f": 2, "U": np.inf}.get(values.dtype.kind, MAX_INFERRED_CLASSES)
        if kind == "numbers" or (kind is None and (values.ndim == 2 or len(found) > limit)):
            numbers = np.zeros(values.shape)
            numbers[known] = given
            return Labels(numbers, known, None)
        if len(found) > MAX_CLASSES:
            raise ValueError(f"{name!r} has {len(found):,} classes; the limit is {MAX_CLASSES:,}.")
        classes = tuple(found.tolist())
    indices = np.zeros(values.shape, np.int16)
    indices[known] = codes
    return Labels(indices, known, classes)
