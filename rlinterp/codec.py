"""Saves the toolkit's dataclasses as safetensors and JSON, and reads them back."""

import dataclasses
import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlinterp import storage

#: Marks a dataclass field that is not saved, such as a reference to the agent.
TRANSIENT = {"transient": True}

_KIND = "rlinterp objects"
#: The only classes that a file can name, and where they live. The names are part of the format.
_MODULES = {
    "Episodes": "rollout.episodes",
    "Labels": "concepts.labels",
    "Edit": "edits.edit",
    "Seen": "edits.edit",
    "LinearProbe": "probes.linear",
    "MLPProbe": "probes.mlp",
    "Layout": "probes.features",
    "Decoder": "probes.decoder",
    "ProbeResult": "probes.result",
    "Formation": "probes.formation",
    "Sweep": "probes.sweep",
    "Direction": "causal.directions",
    "Steering": "causal.steering",
    "Patching": "causal.patching",
    "Attribution": "causal.attribution",
    "MinimalPatch": "circuits.minimal",
    "Mask": "circuits.mask",
    "Circuit": "circuits.finding",
    "WeightEdit": "circuits.editing",
    "SAE": "sae.model",
    "Splice": "sae.model",
    "Dictionary": "sae.training",
    "Matching": "sae.matching",
    "Tuning": "cells.tuning",
    "LookAhead": "cells.sweeps",
    "Evaluation": "report.evaluation",
    "Verdict": "investigation",
    "Study": "report.study",
}


def _encode(value: Any, tensors: dict[str, Tensor]) -> Any:
    def each(items: Any) -> list[Any]:
        return [_encode(item, tensors) for item in items]

    kind = type(value).__name__
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUS":
        return {"objects": each(value.ravel()), "shape": value.shape}
    if isinstance(value, Tensor | np.ndarray):
        key = str(len(tensors))
        tensors[key] = (
            value
            if isinstance(value, Tensor)
            else torch.from_numpy(np.require(value, requirements=["C", "W"]))
        )
        return {"tensor" if isinstance(value, Tensor) else "array": key}
    if isinstance(value, list | tuple | set):
        return {"tuple": each(value)} if isinstance(value, tuple) else each(value)
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, Mapping):
        return {"keys": each(value), "values": each(value.values())}
    if kind == "DiskArray":
        return _encode(np.asarray(value), tensors)
    if kind == "DataFrame":
        return {"table": _encode(value.to_dict("list"), tensors)}
    if kind in _MODULES and type(value).__module__.startswith("rlinterp."):
        names = [f.name for f in dataclasses.fields(value) if f.metadata != TRANSIENT]
        return {"class": kind, "fields": {n: _encode(getattr(value, n), tensors) for n in names}}
    raise TypeError(f"A {kind} cannot be saved: files hold data, never code.")


def _decode(value: Any, tensors: dict[str, Tensor], names: dict[int, str]) -> Any:
    if isinstance(value, list):
        return [_decode(item, tensors, names) for item in value]
    match value:
        case {"objects": items, "shape": shape}:
            return np.fromiter(_decode(items, tensors, names), object, len(items)).reshape(shape)
        case {"array": key}:
            names[id(array := tensors[key].numpy())] = key
            return array
        case {"tensor": key}:
            return tensors[key]
        case {"tuple": items}:
            return tuple(_decode(items, tensors, names))
        case {"range": bounds}:
            return range(*bounds)
        case {"keys": keys, "values": values}:
            return dict(
                zip(_decode(keys, tensors, names), _decode(values, tensors, names), strict=True)
            )
        case {"table": columns}:
            import pandas as pd

            return pd.DataFrame(_decode(columns, tensors, names))
        case {"class": kind, "fields": fields}:
            if kind not in _MODULES:
                raise ValueError(f"The file holds a {kind}, which needs a newer rlinterp.")
            saved = getattr(importlib.import_module(f"rlinterp.{_MODULES[kind]}"), kind)
            return saved(**{name: _decode(field, tensors, names) for name, field in fields.items()})
    return value


def save_file(path: storage.PathLike, value: Any) -> None:
    """Saves Episodes, edits, directions, probes or results, alone or in lists and dicts."""
    tensors: dict[str, Tensor] = {}
    storage.write(path, _KIND, tensors, _encode(value, tensors))


def load_file(path: storage.PathLike) -> Any:
    """Reads back what `save_file`, or an object's own ``save``, wrote. Runs no code."""
    return load_named(path)[0]


def load_named(path: storage.PathLike) -> tuple[Any, dict[int, str]]:
    """Also, by the ``id`` of each array, the name of its tensor in the file."""
    tensors, meta = storage.read(path, _KIND)
    names: dict[int, str] = {}
    return _decode(meta, tensors, names), names
