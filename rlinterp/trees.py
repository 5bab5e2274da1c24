"""Nested dicts, tuples, lists and dataclasses, with a dotted path for every leaf."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import Tensor


def join(*parts: object) -> str:
    """A dotted name from the parts that are not empty."""
    return ".".join(text for part in parts if (text := str(part)))


def map_named(function: Callable[[str, Any], Any], tree: Any, path: str = "") -> Any:
    """The same structure with ``function(path, leaf)`` for each leaf."""
    if isinstance(tree, Tensor | np.ndarray):
        return function(path, tree)
    prefix = f"{path}." if path else ""
    if isinstance(tree, tuple | list):
        fields = getattr(tree, "_fields", None)
        items = [
            map_named(function, item, f"{prefix}{key}")
            for key, item in zip(fields or range(len(tree)), tree, strict=True)
        ]
        return type(tree)(*items) if fields else type(tree)(items)
    if isinstance(tree, Mapping):
        mapped = {key: map_named(function, item, f"{prefix}{key}") for key, item in tree.items()}
        if type(tree) is dict or not isinstance(tree, dict):
            return mapped
        subclass = type(tree).__new__(type(tree))
        subclass.update(mapped)
        return subclass
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        clone = copy.copy(tree)
        for field in dataclasses.fields(tree):
            value = map_named(function, getattr(tree, field.name), prefix + field.name)
            object.__setattr__(clone, field.name, value)
        return clone
    return function(path, tree)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    return map_named(lambda _, leaf: function(leaf), tree)


def leaves(tree: Any, path: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    map_named(found.__setitem__, tree, path)
    return found


def tensors(tree: Any, path: str = "") -> dict[str, Tensor]:
    return {name: leaf for name, leaf in leaves(tree, path).items() if isinstance(leaf, Tensor)}


def map_tensors(function: Callable[[str, Tensor], Any], tree: Any, path: str = "") -> Any:
    """`map_named` that leaves everything but tensors alone."""
    return map_named(lambda at, x: function(at, x) if isinstance(x, Tensor) else x, tree, path)


def combine(function: Callable[[list[Any]], Any], trees: list[Any]) -> Any:
    """One tree holding ``function([the leaf of each tree])``."""
    if isinstance(trees[0], Tensor | np.ndarray):
        return function(trees)
    flat = [leaves(tree) for tree in trees]
    return map_named(lambda path, _: function([tree[path] for tree in flat]), trees[0])


def clone(tree: Any) -> Any:
    return map_tensors(lambda _, leaf: leaf.clone(), tree)
