"""TorchRL policies with LSTMModule or GRUModule. They need no primer or InitTracker here."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor

from rlinterp.agents.adapters import Adapted, comes_from
from rlinterp.plugins import hookimpl

_HARMLESS = {
    "Compose",
    "ModuleList",
    "InitTracker",
    "TensorDictPrimer",
    "StepCounter",
    "RewardSum",
    "DoubleToFloat",
}


def _gymnasium_env(env: Any) -> Any:
    limits = []
    while hasattr(type(env), "transform"):
        for transform in env.transform.modules():
            if type(transform).__name__ not in _HARMLESS:
                raise ValueError(
                    f"The TorchRL transform {type(transform).__name__} changes what the policy "
                    "sees. Put it in the policy, or pass a Gymnasium env that does the same."
                )
            limits.append(vars(transform).get("max_steps"))
        env = env.base_env
    if not isinstance(inner := vars(env).get("_env"), gym.Env):
        raise ValueError(f"{type(env).__name__} does not wrap one Gymnasium environment.")
    return gym.wrappers.TimeLimit(inner, min(filter(None, limits))) if any(limits) else inner


@hookimpl
def rlinterp_adapt(model: Any, env: Any) -> Adapted | None:
    if not comes_from(model, "tensordict", "torchrl"):
        return None
    from tensordict import TensorDict
    from tensordict.nn import InteractionType, set_interaction_type
    from torchrl.modules import GRUModule, LSTMModule, set_recurrent_mode

    #: For each part of the state: its key going in, its key coming out, and its torch RNN.
    carried = {
        key if isinstance(key, str) else "_".join(key): (key, out, rnn)
        for module in model.modules()
        if isinstance(module, LSTMModule | GRUModule)
        for rnn in [module.lstm if isinstance(module, LSTMModule) else module.gru]
        for key, out in zip(module.in_keys[1:], module.out_keys[1:], strict=False)
    }
    provided = {"is_init", *(key for key, _, _ in carried.values())}
    inputs = [key for key in model.in_keys if key not in provided]
    last = model
    while hasattr(last, "__getitem__"):
        last = last[-1]

    def initial_state(net: Any, batch: int) -> dict[str, Tensor]:
        return {
            name: next(rnn.parameters()).new_zeros(rnn.num_layers, batch, rnn.hidden_size)
            for name, (_, _, rnn) in carried.items()
        }

    def step(net: Any, observation: Any, state: dict[str, Tensor]) -> Any:
        named = observation if isinstance(observation, Mapping) else {inputs[0]: observation}
        values = {key: value for key, value in named.items() if isinstance(value, Tensor)}
        example = next(iter(values.values()))
        data = TensorDict(values, [len(example)])
        data["is_init"] = example.new_zeros(len(example), 1, dtype=torch.bool)
        for name, (key, _, _) in carried.items():
            data[key] = state[name].transpose(0, 1)
        with set_interaction_type(InteractionType.DETERMINISTIC), set_recurrent_mode(False):
            data = net(data)
        if hasattr(last, "get_dist"):
            policy = last.get_dist(data)
        else:
            policy = data.get("action_value", data.get("action", None))
        return policy, {name: data[out].transpose(0, 1) for name, (_, out, _) in carried.items()}

    own_env = _gymnasium_env(env) if comes_from(env, "torchrl") else None
    return Adapted(model, step, initial_state, own_env)
