"""Rebuilds a policy from Stable-Baselines3's .zip, from its readable parts only.

Beside each pickled object the file has a plain-text copy of its fields. Those are read instead,
so no code from the file runs.
"""

import io
import json
import re
import zipfile
from typing import Any

import gymnasium as gym
import torch
from sb3_contrib.common.recurrent import policies as recurrent_policies
from stable_baselines3.common import policies, preprocessing, torch_layers
from stable_baselines3.common.vec_env import VecTransposeImage

from rlinterp.envs.factory import env_factory
from rlinterp.storage import PathLike

_CLASSES = {
    f"{kind.__module__}.{kind.__name__}": kind
    for module in (torch.nn, torch_layers, policies, recurrent_policies)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, torch.nn.Module)
}


def _known(name: str) -> Any:
    if name not in _CLASSES:
        raise ValueError(
            f"The model uses {name}, which only its pickled code can rebuild. If you trust the "
            "file, load it with Stable-Baselines3 and wrap the result."
        )
    return _CLASSES[name]


def _argument(value: Any) -> Any:
    named = isinstance(value, str) and re.fullmatch(r"<class '(.*)'>", value)
    return _known(named[1]) if named else value


def _as_trained(space: Any) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict({key: _as_trained(part) for key, part in space.items()})
    if preprocessing.is_image_space(space) and not preprocessing.is_image_space_channels_first(
        space
    ):
        return VecTransposeImage.transpose_space(space)
    return space


def load_policy(path: PathLike, env: Any) -> tuple[Any, bool]:
    """The policy, and whether it was trained under VecNormalize."""
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(
            f"{path} is truncated or is not a Stable-Baselines3 model ({error})."
        ) from None
    described = data["policy_class"]
    name = re.match(r"<function (\w+)\.", described.get("__init__", ""))
    kind = _known(f"{described['__module__']}.{name[1] if name else '?'}")
    arguments = {
        key: _argument(value)
        for key, value in data["policy_kwargs"].items()
        if not key.startswith((":", "optimizer_"))
    }
    example = env_factory(env)()
    with torch.random.fork_rng():
        spaces = _as_trained(example.observation_space), example.action_space
        policy = kind(*spaces, lambda _: 0.0, use_sde=data["use_sde"], **arguments)
    example.close()
    try:
        policy.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"{path} does not fit this environment's spaces. {error}") from None
    return policy, data.get("_last_original_obs") is not None
