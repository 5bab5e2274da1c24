"""Reads other projects' pickle-based files without running their code."""

import pickle
from pathlib import Path
from typing import Any

import torch

from rlinterp.storage import PathLike

_NUMPY = {"ndarray", "dtype", "_reconstruct", "scalar", "_frombuffer"}


class Inert:
    """Stands in for any class or function that a file names. It keeps fields and does nothing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any) -> "Inert":
        return Inert()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update({k: v for k, v in state.items() if not str(k).startswith("__")})

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass


def _stand_in(name: str) -> Any:
    """A new one for each name: torch's allow-list maps an object to a single name."""
    # torch's unpickler fills only true lists and dicts.
    container = {"collections.deque": list, "collections.defaultdict": dict}.get(name)
    return (lambda *_: container()) if container else type("Inert", (Inert,), {})


def load_checkpoint(path: PathLike) -> Any:
    """A ``torch.save`` file, with tensors and containers intact and every other object `Inert`."""
    with Path(path).open("rb") as file:
        try:
            names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
            file.seek(0)
            with torch.serialization.safe_globals([(_stand_in(name), name) for name in names]):
                return torch.load(file, "cpu", weights_only=True)
        except (RuntimeError, ValueError, OSError, EOFError, pickle.UnpicklingError) as error:
            reason = str(error).partition("WeightsUnpickler error:")[2] or str(error)
            reason = reason.strip().partition("\n")[0]
            raise ValueError(
                f"{path} is truncated or is not a PyTorch checkpoint ({reason})"
            ) from None


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        core = module in (
            "numpy",
            "numpy.core.multiarray",
            "numpy._core.multiarray",
            "numpy.core.numeric",
            "numpy._core.numeric",
        )
        return super().find_class(module, name) if core and name in _NUMPY else Inert


def load_pickle(path: PathLike) -> Any:
    """A pickle, with NumPy arrays and containers intact and every other object `Inert`."""
    with Path(path).open("rb") as file:
        try:
            return _ArraysOnly(file).load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{path} is truncated or is not a pickle ({error}).") from None
