"""Stable-Baselines3 and sb3-contrib actor-critic policies, RecurrentPPO above all."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlinterp.agents.adapters import Adapted, comes_from
from rlinterp.foreign import load_pickle
from rlinterp.plugins import hookimpl

_MISSING_STATISTICS = (
    "This model was trained under VecNormalize, and without its statistics it is another agent. "
    "Pass vec_normalize= the VecNormalize or its saved file (False if observations were left raw)."
)


def _unwrap(env: Any) -> tuple[Any, Any]:
    """One plain environment from a VecEnv, and the VecNormalize around it, if any."""
    normalizer = None
    while hasattr(env, "venv"):
        if (kind := type(env).__name__) == "VecNormalize":
            normalizer = env
        elif kind not in ("VecTransposeImage", "VecMonitor", "VecCheckNan"):
            raise ValueError(
                f"{kind} is not supported: use the Gymnasium wrapper that does the same."
            )
        env = env.venv
    if comes_from(env, "stable_baselines3") and hasattr(env, "num_envs"):
        if not hasattr(env, "envs"):
            raise ValueError(
                f"{type(env).__name__} hides its environments: pass an id or function."
            )
        env = env.envs[0]
    # Monitor may hold an open file, and adds nothing that the policy sees.
    return env.env if type(env).__name__ == "Monitor" else env, normalizer


def _frozen(normalizer: Any) -> Callable[[Any], Any]:
    """VecNormalize's transform of observations, with the statistics as they are now."""
    if isinstance(normalizer, str | os.PathLike):
        path, normalizer = normalizer, load_pickle(normalizer)
        if not hasattr(normalizer, "norm_obs"):
            raise ValueError(f"{path} is not a saved VecNormalize.")
    if not normalizer or not normalizer.norm_obs:
        return lambda observation: observation
    clip, running = normalizer.clip_obs, normalizer.obs_rms
    moments = {
        key: (torch.tensor(rms.mean), torch.tensor(np.sqrt(rms.var + normalizer.epsilon)))
        for key, rms in (running if isinstance(running, Mapping) else {None: running}).items()
    }

    def scale(key: str | None, x: Tensor) -> Tensor:
        if key not in moments:
            return x
        mean, deviation = (moment.to(x.device) for moment in moments[key])
        return ((x - mean) / deviation).clamp(-clip, clip).float()

    return lambda x: (
        {k: scale(k, v) for k, v in x.items()} if isinstance(x, dict) else scale(None, x)
    )


def _channels_first(observation: Any, space: Any) -> Any:
    """Images as the policy was trained on them: SB3 transposes them on the way in."""
    if isinstance(observation, dict):
        return {key: _channels_first(observation[key], part) for key, part in space.items()}
    transposed = observation.ndim == 4 and observation.shape[1:] != space.shape
    return observation.permute(0, 3, 1, 2) if transposed else observation


def _memories(policy: Any) -> dict[str, Any]:
    lstms = {name: getattr(policy, f"lstm_{name}", None) for name in ("actor", "critic")}
    return {name: lstm for name, lstm in lstms.items() if lstm is not None}


def _initial_state(policy: Any, batch: int) -> Any:
    return {
        name: {
            x: torch.zeros(lstm.num_layers, batch, lstm.hidden_size, device=policy.device)
            for x in "hc"
        }
        for name, lstm in _memories(policy).items()
    }


def _step(policy: Any, observation: Any, state: Any) -> Any:
    features = policy.extract_features(observation)
    both = (features, features) if policy.share_features_extractor else features
    latent, following = dict(zip(("actor", "critic"), both, strict=True)), {}
    for name, lstm in _memories(policy).items():
        output, (h, c) = lstm(latent[name][None], (state[name]["h"], state[name]["c"]))
        latent[name], following[name] = output[0], {"h": h, "c": c}
    if following and "critic" not in following:
        latent["critic"] = (
            latent["actor"] if policy.shared_lstm else policy.critic(latent["critic"])
        )
    policy.value_net(policy.mlp_extractor.forward_critic(latent["critic"]))
    distribution = policy._get_action_dist_from_latent(
        policy.mlp_extractor.forward_actor(latent["actor"])
    )
    return getattr(distribution, "distributions", None) or distribution.distribution, following


@hookimpl
def rlinterp_adapt(model: Any, env: Any, options: dict[str, Any]) -> Adapted | None:
    saved = isinstance(model, str | os.PathLike) and os.fspath(model).lower().endswith(".zip")
    if not saved and not comes_from(model, "stable_baselines3"):
        return None
    env, normalizer = _unwrap(getattr(model, "env", None) if env is None else env)
    if saved:
        from rlinterp.agents.adapters.sb3_zip import load_policy

        policy, was_normalized = load_policy(model, env)
    else:
        policy = getattr(model, "policy", model)
        was_normalized = getattr(model, "_last_original_obs", None) is not None
        normalizer = normalizer or getattr(model, "_vec_normalize_env", None)
    if not hasattr(policy, "mlp_extractor") or policy.squash_output:
        raise TypeError(
            f"{type(policy).__name__} is not an actor-critic policy without squashing. "
            "Pass model.policy with step=."
        )
    normalizer = options.pop("vec_normalize", normalizer)
    if was_normalized and normalizer is None:
        raise ValueError(_MISSING_STATISTICS)
    normalize = _frozen(normalizer)

    def step(policy: Any, observation: Any, state: Any) -> Any:
        return _step(
            policy, _channels_first(normalize(observation), policy.observation_space), state
        )

    return Adapted(policy, step, _initial_state, env)
