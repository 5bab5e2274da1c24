"""Agents in the style of CleanRL's recurrent PPO: ``get_states``, ``actor`` and ``critic``."""

from typing import Any

from torch import Tensor, nn
from torch.distributions import Normal

from rlinterp.agents.adapters import Adapted
from rlinterp.plugins import hookimpl


@hookimpl
def rlinterp_adapt(model: Any) -> Adapted | None:
    if not (isinstance(model, nn.Module) and hasattr(model, "get_states")):
        return None
    cores = [module for module in model.modules() if isinstance(module, nn.RNNBase)]
    if len(cores) != 1 or not (hasattr(model, "actor") or hasattr(model, "actor_mean")):
        raise TypeError(
            "A CleanRL-style agent needs one nn.LSTM or nn.GRU, and actor or actor_mean. "
            "For others, pass step= and initial_state=."
        )
    core = cores[0]
    lstm = isinstance(core, nn.LSTM)

    def initial_state(net: Any, batch: int) -> dict[str, Tensor]:
        shape = (core.num_layers, batch, core.hidden_size)
        return {name: next(core.parameters()).new_zeros(shape) for name in "hc"[: 1 + lstm]}

    def step(net: Any, observation: Tensor, state: dict[str, Tensor]) -> Any:
        done = state["h"].new_zeros(len(observation))  # the toolkit resets the state itself
        carried = (state["h"], state["c"]) if lstm else state["h"]
        hidden, carried = net.get_states(observation.to(done.dtype), carried, done)
        if hasattr(net, "critic"):
            net.critic(hidden)  # makes the value a site
        if hasattr(net, "actor"):
            policy = net.actor(hidden)
        else:
            policy = Normal(net.actor_mean(hidden), net.actor_logstd.exp())
        return policy, dict(zip("hc", carried if lstm else [carried], strict=False))

    return Adapted(model, step, initial_state)
