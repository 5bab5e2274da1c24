"""Our own checkpoints: 16-bit weights, a network's configuration, and a record of its training."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from rlinterp import storage
from rlinterp.errors import UnknownNameError

Weights = dict[str, Tensor]
Net = TypeVar("Net", bound=nn.Module)


def default_device(device: str | None = None) -> str:
    return device or ("cuda" if torch.cuda.is_available() else "cpu")


def shipped(folder: Path, name: str) -> Path:
    """The file of this name among a plugin's weights."""
    known = {path.stem: path for path in sorted(folder.glob("*.safetensors"))}
    if name not in known:
        raise UnknownNameError("shipped agent", name, known, "Train one, and pass checkpoint=.")
    return known[name]


def locate(checkpoint: storage.PathLike) -> Path:
    """The path, or the latest weights if it is a training folder."""
    path = Path(checkpoint).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no checkpoint at {path}.")
    return latest if (latest := path / "weights.safetensors").exists() else path


def save_weights(
    path: Path, kind: str, config: Any, weights: Mapping[str, Tensor], training: Any
) -> None:
    halved = {name: w.half() if w.is_floating_point() else w for name, w in weights.items()}
    storage.write(path, kind, halved, {"config": asdict(config), "training": training})


def read_weights(path: Path, kind: str) -> tuple[dict[str, Any], Weights]:
    """The fields of the configuration, and the weights."""
    weights, meta = storage.read(path, kind)
    return {k: tuple(v) if isinstance(v, list) else v for k, v in meta["config"].items()}, weights


def assemble(path: Path, read: Callable[[], tuple[Callable[[], Net], Weights]]) -> Net:
    """The network that ``read`` describes, with its weights, all of which must fit."""
    try:
        make, weights = read()
        with torch.random.fork_rng(devices=[]):
            net = make()
        net.load_state_dict(weights)
    except KeyError as error:
        raise ValueError(f"The checkpoint {path} has no entry {error}.") from None
    except RuntimeError as error:
        raise ValueError(f"The checkpoint {path} is not a network for this game. {error}") from None
    return net.eval()


def load_own(checkpoint: storage.PathLike, kind: str, build: Callable[..., Net]) -> Net:
    """One of our checkpoints. ``build`` takes the fields of its configuration."""
    path = locate(checkpoint)
    fields, weights = read_weights(path, kind)
    return assemble(path, lambda: (lambda: build(**fields), weights))
