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


def _children(tree: Any) -> dict[Any, Any] | None:
    """None for a leaf."""
    if isinstance(tree, Tensor | np.ndarray):
        return None
    if isinstance(tree, tuple | list):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    if isinstance(tree, Mapping):
        return dict(tree.items())
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return {f.name: getattr(tree, f.name, None) for f in dataclasses.fields(tree)}
    return None


def _rebuilt(tree: Any, children: dict[Any, Any]) -> Any:
    kind: Any = type(tree)
    if isinstance(tree, tuple | list):
        return kind(**children) if hasattr(tree, "_fields") else kind(children.values())
    if isinstance(tree, dict):  # subclasses have constructors of their own
        mapping = kind.__new__(kind)
        mapping.update(children)
        return mapping
    if isinstance(tree, Mapping):
        return kind(children)
    instance = copy.copy(tree)
    for name, value in children.items():
        object.__setattr__(instance, name, value)
    return instance


def map_named(function: Callable[[str, Any], Any], tree: Any, path: str = "") -> Any:
    """The same structure with ``function(path, leaf)`` for each leaf."""
    if (children := _children(tree)) is None:
        return function(path, tree)
    prefix = f"{path}." if path else ""
    mapped = {key: map_named(function, item, f"{prefix}{key}") for key, item in children.items()}
    return _rebuilt(tree, mapped)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    return map_named(lambda _, leaf: function(leaf), tree)


def leaves(tree: Any, path: str = "") -> dict[str, Any]:
    if (children := _children(tree)) is None:
        return {path: tree}
    found: dict[str, Any] = {}
    for key, item in children.items():
        found |= leaves(item, f"{path}.{key}" if path else str(key))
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
