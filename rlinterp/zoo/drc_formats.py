"""DRC and ResNet checkpoints: ours, Bush et al.'s and FAR AI's, brought to our own weights."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlinterp import storage, trees
from rlinterp.foreign import load_checkpoint
from rlinterp.zoo.drc import DRC, DRCConfig
from rlinterp.zoo.resnet import ResNet, ResNetConfig
from rlinterp.zoo.weights import Weights, assemble, locate, read_weights, save_weights

Config = DRCConfig | ResNetConfig

_KIND = "DRC weights"
#: FAR AI's settings that `DRC` implements, by their path in ``cfg.json``'s ``net``.
_FAR_SETTINGS = {
    "residual": False,
    "use_relu": False,
    "skip_final": True,
    "normalize_input": False,
    "recurrent.fence_pad": "valid",
    "recurrent.pool_and_inject": "horizontal",
    "recurrent.pool_projection": "per-channel",
    "recurrent.output_activation": "tanh",
}


def save_drc(path: Path, config: Config, weights: Mapping[str, Tensor], training: Any) -> None:
    save_weights(path, _KIND, config, weights, training)


def _read_own(path: Path) -> tuple[Config, Weights]:
    fields, weights = read_weights(path, _KIND)
    return (ResNetConfig if "blocks" in fields else DRCConfig)(**fields), weights


def _cell(
    layer: int,
    encoded: Tensor,
    below: Tensor,
    own: Tensor,
    pooled: Tensor,
    bias: Tensor,
    mix: Tensor,
) -> Weights:
    """One layer's weights, from the (gates, channels, 3, 3) kernel of each of its inputs."""
    parts = {
        "drive.weight": encoded,
        "drive.bias": bias,
        "recurrent.weight": torch.cat([below, own], 1),
        "pool.taps.weight": pooled.permute(2, 3, 0, 1).flatten(0, 2),
        "pool.mix": mix,
    }
    return {f"layers.{layer}.{name}": weight for name, weight in parts.items()}


def _read_bush(path: Path, board: tuple[int, ...]) -> tuple[Config, Weights]:
    saved = load_checkpoint(path)
    theirs = saved.get("actor_net_state_dict", saved) if isinstance(saved, dict) else {}
    layers = sum(bool(re.fullmatch(r"core\.layers\.\d+\.main\.weight", str(key))) for key in theirs)
    blocks = sum(bool(re.fullmatch(r"core\.\d+\.conv1\.weight", str(key))) for key in theirs)
    if not layers and not blocks:
        raise ValueError(
            f"{path} is not a DRC or ResNet of Bush et al.'s: it has no core.layers.0.main.weight."
        )
    renamed = {
        "encoder": "encoder" if blocks else "encoder.0",
        "hidden": "final_layer",
        "policy": "policy",
        "value": "baseline",
    }
    weights = {
        f"{a}.{part}": theirs[f"{b}.{part}"]
        for a, b in renamed.items()
        for part in ("weight", "bias")
    }
    channels, inputs = weights["encoder.weight"].shape[:2]
    (actions, hidden), seen = weights["policy.weight"].shape, (inputs, board[0], board[1])
    if blocks:
        core = {key: value for key, value in theirs.items() if key.startswith("core.")}
        return ResNetConfig(seen, actions, blocks, channels, hidden), weights | core
    for d in range(layers):
        # The fifth block of gates is never read.
        kernel, bias = (
            theirs[f"core.layers.{d}.main.{p}"][: 4 * channels] for p in ("weight", "bias")
        )
        scales, offset = (theirs[f"core.layers.{d}.proj.{p}"] for p in ("weight", "bias"))
        mix = torch.cat([scales.reshape(channels, 2).T, offset[None]])
        encoded, below, own, pooled = kernel.chunk(4, 1)
        weights |= _cell(d, encoded, below, own, pooled, bias, mix)
    # The weights do not show the number of ticks; the file's name does, where it is not 3.
    ticks = int(named[1]) if (named := re.search(r"_d\d+t(\d+)", path.name.lower())) else 3
    return DRCConfig(seen, actions, layers, ticks, channels, hidden), weights


def read_flax(path: Path) -> Any:
    """A Flax msgpack file, as nested dicts of NumPy arrays."""
    import msgpack

    def array(code: int, payload: bytes) -> Any:
        if code != 1:
            return None
        shape, dtype, data = msgpack.unpackb(payload)
        return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).reshape(shape)

    try:
        return msgpack.unpackb(path.read_bytes(), ext_hook=array, strict_map_key=False)
    except ValueError as error:
        raise ValueError(f"{path} is truncated or is not a Flax checkpoint ({error}).") from None


def _read_far(folder: Path, board: tuple[int, ...]) -> tuple[Config, Weights]:
    described = json.loads((folder / "cfg.json").read_bytes())
    settings = trees.leaves(described.get("cfg", described)["net"])
    for name, supported in _FAR_SETTINGS.items():
        if settings.get(name) != supported:
            raise ValueError(
                f"{folder} has {name}={settings.get(name)!r}; only a DRC with {supported!r} loads."
            )
    flat = trees.leaves(read_flax(folder / "model")["params"]["params"])

    def get(name: str, rank: int) -> Tensor:
        array = flat[name if name in flat else f"network_params.{name}"]
        tensor = torch.tensor(
            array[0] if array.ndim > rank else array
        )  # a leading axis is the device
        return tensor.permute(3, 2, 0, 1) if rank == 4 else tensor

    weights: Weights = {}
    for ours, theirs in (("encoder.1", "conv_list_0"), ("encoder.3", "conv_list_1")):
        weights |= {
            f"{ours}.weight": get(f"{theirs}.kernel", 4),
            f"{ours}.bias": get(f"{theirs}.bias", 1),
        }
    for ours, theirs in (
        ("hidden", "dense_list_0"),
        ("policy", "actor_params.Output"),
        ("value", "critic_params.Output"),
    ):
        scale = settings.get("head_scale", 1) if ours == "value" else 1
        weights[f"{ours}.weight"] = scale * get(f"{theirs}.kernel", 2).T
        weights[f"{ours}.bias"] = scale * get(f"{theirs}.bias", 1)
    channels, inputs = weights["encoder.1.weight"].shape[:2]
    rows, columns, layers = board[0] + 2, board[1] + 2, settings["n_recurrent"]
    # Theirs flattens as (row, column, channel), and orders its gates g, i, f, o.
    weights["hidden.weight"] = weights["hidden.weight"].unflatten(1, (-1, channels)).mT.flatten(1)
    order, fences = torch.arange(4 * channels).roll(-channels), []
    for d in range(layers):
        cell = f"cell_list_{d}"
        encoded, below, pooled = get(f"{cell}.ih.kernel", 4)[order].chunk(3, 1)
        bias = get(f"{cell}.ih.bias", 1)[order]
        bias[channels : 2 * channels] += settings.get("recurrent.forget_bias", 0)
        mix = torch.cat([get(f"{cell}.project", 2).flip(0), torch.zeros(1, channels)])
        weights |= _cell(d, encoded, below, get(f"{cell}.hh.kernel", 4)[order], pooled, bias, mix)
        fences.append(get(f"{cell}.fence.kernel", 4)[order].sum(1, keepdim=True))
    weights["fence.conv.weight"] = torch.cat(fences)
    actions, hidden = weights["policy.weight"].shape
    shape = (inputs, rows, columns)
    return DRCConfig(
        shape, actions, layers, settings["repeats_per_step"], channels, hidden, "far"
    ), weights


def load_drc(
    checkpoint: storage.PathLike, board: tuple[int, ...], ticks: int | None = None
) -> DRC | ResNet:
    """A .safetensors file or training folder of ours, a ``torch.save`` file of Bush et al.'s, or a
    folder of FAR AI's. ``board`` is the size inside the outer wall. No code from the file runs.
    """
    path = locate(checkpoint)

    def read() -> tuple[Any, Weights]:
        if path.suffix.lower() == ".safetensors":
            config, weights = _read_own(path)
        elif path.is_dir() or path.name in ("model", "cfg.json"):
            config, weights = _read_far(path if path.is_dir() else path.parent, board)
        else:
            config, weights = _read_bush(path, board)
        if isinstance(config, DRCConfig):
            return partial(DRC, config if ticks is None else replace(config, ticks=ticks)), weights
        if ticks is not None:
            raise ValueError(f"{path} holds a ResNet, which has no ticks.")
        return partial(ResNet, config), weights

    return assemble(path, read)
