"""`wrap`: from a user's model and environment to an Agent."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from rlinterp.agents import own_state
from rlinterp.agents.actions import head_for
from rlinterp.agents.adapters import Adapted, plain
from rlinterp.agents.agent import Agent
from rlinterp.agents.inputs import requested
from rlinterp.agents.trial import InitialState, Trial
from rlinterp.envs.factory import env_factory
from rlinterp.envs.games import Player
from rlinterp.envs.world import explore
from rlinterp.hooks.anatomy import Anatomy
from rlinterp.hooks.survey import Stepper
from rlinterp.plugins import registry


def _adapt(
    model: Any, env: Any, step: Callable[..., Any] | None, options: dict[str, Any]
) -> Adapted:
    adapted, model = None, getattr(model, "_orig_mod", model)  # from under torch.compile
    plugins = registry()  # also registers their environments
    if step is None:
        adapted = plugins.adapt(model, env, options)
    if adapted is None:
        if not isinstance(model, nn.Module):
            raise TypeError(
                f"No adapter knows {type(model).__name__}. Pass its torch.nn.Module, with "
                "step=(net, obs, state) -> (logits, state) and initial_state=(net, batch) -> state."
            )
        adapted = plain.adapt(model) if step is None else Adapted(model, step, plain.initial_state)
    if any(isinstance(module, torch.jit.ScriptModule) for module in adapted.net.modules()):
        raise TypeError("TorchScript modules take no hooks: pass the module that was scripted.")
    if options:
        raise TypeError(f"wrap() got unexpected arguments for this model: {', '.join(options)}.")
    return adapted


def wrap(
    model: Any,
    env: Any = None,
    *,
    step: Callable[..., Any] | None = None,
    initial_state: InitialState | None = None,
    greedy: bool = True,
    player: Player = None,
    name: str | None = None,
    **options: Any,
) -> Agent:
    """Makes an Agent of a model, which stays unmodified and on its own device.

    Args:
        model: An ``nn.Module``, or a model of a library that an adapter knows. In PettingZoo one
            model plays everyone, or a dict gives each player a model or an Agent.
        env: A Gymnasium id, an environment, a function that makes one, or logged Episodes.
        step: ``step(net, obs, state)`` returns logits or a torch Distribution, and the next state.
            ``obs`` is batched. It may also name ``previous_action``, ``previous_reward`` and
            ``first`` as parameters; on a first step the former two are zero. So too
            ``step_number``, ``episode_seed``, and ``noise_key``: random bits for each row.
        initial_state: ``initial_state(net, batch)`` returns any nesting of tensors.
        greedy: Play the likeliest action, or else sample.
        player: The player to study; by default the first.
        options: Passed to the adapter, such as ``vec_normalize``. With logged Episodes,
            ``action_space`` says what the logged actions may not show.
    """
    if isinstance(model, Mapping):
        shared = {"step": step, "initial_state": initial_state, "greedy": greedy, **options}
        team = {
            who: member.as_player(who)
            if isinstance(member, Agent)
            else wrap(member, env, player=who, **shared)
            for who, member in model.items()
        }
        first = next(iter(team))
        return team[first].replace(team=team).as_player(first if player is None else player)
    space = options.pop("action_space", None) if hasattr(env, "as_world") else None
    adapted = _adapt(model, env, step, options)
    env = env if adapted.env is None else adapted.env
    if env is None:
        raise TypeError("wrap() needs an environment: an id, or a function that makes one.")
    world = env.as_world(space) if hasattr(env, "as_world") else explore(env_factory(env), player)
    net, head = adapted.net, head_for(world.action_space)
    extras = requested(adapted.step) if adapted.extras is None else adapted.extras
    step, start = adapted.step, initial_state or adapted.initial_state
    trial = Trial(Stepper(net, step), extras, world, head)
    if on_self := own_state.find_memory(trial, start):
        step, start = own_state.take_over(net, on_self, step, start)
        trial = Trial(Stepper(net, step), extras, world, head)
    trial.check_state(start)
    anatomy = Anatomy(trial.stepper, trial.inputs, start)
    start = trial.explicit_start(start, anatomy.state_axes)
    noise = trial.find_noise(start)
    return Agent(
        net, start, extras, world, head, anatomy, greedy, noise, name or type(net).__name__
    )
