"""Dreamer checkpoints: ours, dreamerv3-torch's and sheeprl's, read as a `Dreamer`."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from rlinterp import trees
from rlinterp.foreign import load_checkpoint
from rlinterp.storage import PathLike
from rlinterp.zoo.dreamer import Dreamer, DreamerConfig
from rlinterp.zoo.weights import Weights, assemble, load_own, locate

KIND = "Dreamer weights"
_HEADS = {"actor": "Actor", "critic": "Value", "reward": "Reward", "continuation": "Cont"}

# Each is from a pattern of their names to ours. A function gets the pattern's match.
_TORCH: dict[str, Any] = {
    r"_wm\.encoder\._cnn\.layers\.(\d+)(?:\.norm)?": r"encoder.\1",
    r"_wm\.heads\.decoder\._cnn\._linear_layer": "decoder.0",
    r"_wm\.heads\.decoder\._cnn\.layers\.(\d+)(?:\.norm)?": lambda m: f"decoder.{int(m[1]) + 2}",
    r"_wm\.dynamics\._img_in_layers\.(\d)": r"mixer.\1",
    r"_wm\.dynamics\._cell\.layers\.GRU_(linear|norm)": r"gru.\1",
    r"_wm\.dynamics\._img_out_layers\.(\d)": r"prior.\1",
    r"_wm\.dynamics\._imgs_stat_layer": "prior.3",
    r"_wm\.dynamics\._obs_out_layers\.(\d)": r"posterior.\1",
    r"_wm\.dynamics\._obs_stat_layer": "posterior.3",
}
_SHEEPRL: dict[str, Any] = {
    r"world_model\.encoder\.cnn_encoder\.model\.0\._model\.(\d+)": r"encoder.\1",
    r"world_model\.observation_model\.cnn_decoder\.model\.0": "decoder.0",
    r"world_model\.observation_model\.cnn_decoder\.model\.2\._model\.(\d+)": (
        lambda m: f"decoder.{int(m[1]) + 2}"
    ),
    r"world_model\.rssm\.recurrent_model\.mlp\._model\.(\d)": r"mixer.\1",
    r"world_model\.rssm\.recurrent_model\.rnn\.(?:layer_)?(linear|norm)": r"gru.\1",
    r"world_model\.rssm\.transition_model\._model\.(\d)": r"prior.\1",
    r"world_model\.rssm\.representation_model\._model\.(\d)": r"posterior.\1",
    r"world_model\.reward_model\._model\.(\d+)": r"reward.\1",
    r"world_model\.continue_model\._model\.(\d+)": r"continuation.\1",
    r"(actor|critic)\.(?:model\.)?_model\.(\d+)": r"\1.\2",
}


def _renamed(theirs: Mapping[str, Any], rules: Mapping[str, Any]) -> Weights:
    """Every weight must have a name of ours: leaving one out would change the agent."""
    weights = {}
    for key, tensor in theirs.items():
        module, _, part = key.rpartition(".")
        pattern = next((pattern for pattern in rules if re.fullmatch(pattern, module)), None)
        if pattern is None:
            raise ValueError(
                f"This Dreamer has {key}, and ours has no such part. Only agents with one image as "
                "their observation and one discrete action load."
            )
        weights[f"{re.sub(pattern, rules[pattern], module)}.{part}"] = tensor
    return weights


def _from_torch(saved: Mapping[str, Any]) -> Weights:
    wanted = ("_wm.", "_task_behavior.actor.", "_task_behavior.value.")
    theirs = {key.replace("_orig_mod.", ""): tensor for key, tensor in saved.items()}
    theirs = {key: tensor for key, tensor in theirs.items() if key.startswith(wanted)}
    start, rules = theirs.pop("_wm.dynamics.W")[0], dict(_TORCH)
    for ours, name in _HEADS.items():
        head = rf"(?:_wm\.heads|_task_behavior)\.{name.lower()}"
        layers = sum(f"{name}_linear" in key for key in theirs)
        for i in range(layers):
            rules[rf"{head}\.layers\.{name}_linear{i}"] = f"{ours}.{3 * i}"
            rules[rf"{head}\.layers\.{name}_norm{i}"] = f"{ours}.{3 * i + 1}"
        rules[rf"{head}\.mean_layer"] = f"{ours}.{3 * layers}"
    return _renamed(theirs, rules) | {"start": start}


def _from_sheeprl(saved: Mapping[str, Any]) -> Weights:
    theirs = trees.leaves({part: saved[part] for part in ("world_model", "actor", "critic")})
    start = theirs.pop("world_model.rssm.initial_recurrent_state")
    layers = sum(key.startswith("actor.model.") for key in theirs) // 3
    weights = _renamed(theirs, _SHEEPRL | {r"actor\.mlp_heads\.0": f"actor.{3 * layers}"})
    weights["gru.linear.weight"] = weights["gru.linear.weight"].roll(-len(start), 1)  # [h, x]
    return weights | {"start": start}


def _described(weights: Weights, classes: int) -> DreamerConfig:
    """What the weights' shapes say. They do not show how ``z`` is split into groups."""
    channels, colours = weights["encoder.0.weight"].shape[:2]
    side = 16 * round((len(weights["decoder.0.weight"]) / (8 * channels)) ** 0.5)
    layers = sum(key.startswith("actor.") for key in weights) // 3
    return DreamerConfig(
        (side, side, colours),
        actions=len(weights[f"actor.{3 * layers}.bias"]),
        deterministic=len(weights["start"]),
        groups=len(weights["prior.3.bias"]) // classes,
        classes=classes,
        hidden=len(weights["mixer.0.weight"]),
        head_layers=layers,
        channels=channels,
        gain=1.0,
        bins=len(weights[f"critic.{3 * layers}.bias"]),
        limit=20.0,
    )


def load_dreamer(checkpoint: PathLike, classes: int = 32) -> Dreamer:
    """A file or training folder of ours, dreamerv3-torch's ``latest.pt``, or a sheeprl ``.ckpt``.

    ``classes`` is the size of each group of ``z`` in the latter two. No code from the file runs.
    """
    if (path := locate(checkpoint)).suffix.lower() == ".safetensors":
        return load_own(path, KIND, lambda **fields: Dreamer(DreamerConfig(**fields)))

    def read() -> tuple[Any, Weights]:
        saved = load_checkpoint(path)
        if not isinstance(saved, dict) or not {"agent_state_dict", "world_model"} & saved.keys():
            raise ValueError(f"{path} is not a checkpoint of dreamerv3-torch or of sheeprl.")
        ported = "agent_state_dict" in saved
        weights = _from_torch(saved["agent_state_dict"]) if ported else _from_sheeprl(saved)
        if ported:  # its decoder unflattens as (row, column, channel)
            wide = 8 * len(weights["encoder.0.weight"])
            for name in ("decoder.0.weight", "decoder.0.bias"):
                weights[name] = torch.cat(weights[name].unflatten(0, (-1, wide)).unbind(1))
        return partial(Dreamer, _described(weights, classes)), weights

    return assemble(path, read)
