"""A Dreamer as an Agent, awake or imagining."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlinterp.agents.agent import Agent
from rlinterp.agents.session import running
from rlinterp.agents.wrapping import wrap
from rlinterp.errors import require_count
from rlinterp.hooks.noise import gumbel
from rlinterp.rollout.collecting import collect
from rlinterp.rollout.episodes import Episodes
from rlinterp.zoo.dreamer import Dreamer, Latent


def _step(
    context: int | None,
    net: Dreamer,
    images: Tensor,
    latent: Latent,
    previous_action: Tensor,
    first: Tensor,
    noise_key: Tensor,
    step_number: Tensor,
) -> tuple[Tensor, Latent]:
    noise = gumbel(noise_key.cpu().numpy(), net.config.groups * net.config.classes)
    blind = None if context is None else step_number >= context
    action = net.one_hot(previous_action, first)
    return net(images, latent, action, torch.from_numpy(noise).to(latent.z), blind)


def dreamer_agent(net: Dreamer, env: Any, greedy: bool, context: int | None = None) -> Agent:
    """The memory is ``state.h`` and ``state.z``. As in Dreamer, ``z`` is sampled even if greedy."""
    step = partial(_step, context)
    return wrap(net, env, step=step, initial_state=Dreamer.initial_state, greedy=greedy)


def dreaming(agent: Agent, context: int = 1) -> Agent:
    """The agent with its eyes shut after ``context`` observations, for use in any engine.

    From then on ``z`` comes from the world model. The real environment still takes the same
    actions, unseen, so concepts label what would really have happened.
    """
    if not isinstance(agent.net, Dreamer):
        raise TypeError(f"Only a Dreamer can imagine, and {agent.name} is not one.")
    require_count("context", context, 2**62)
    blind = dreamer_agent(agent.net, agent.world.make, agent.greedy, context)
    return agent.replace(anatomy=blind.anatomy, name=f"{agent.name}, imagining")


def imagine(
    agent: Agent,
    episodes: int | Sequence[int] = 100,
    *,
    context: int = 1,
    horizon: int = 15,
    sites: str | Iterable[str] = (),
    **options: Any,
) -> Episodes:
    """Episodes of the `dreaming` agent, in which the images and rewards after ``context`` steps are
    those that it imagined. They end after ``horizon`` more steps, or when the real game does.

    ``sites`` are recorded beside the state. ``options`` go to `collect`.
    """
    blind = dreaming(agent, context)
    recorded = [*blind.state_sites, *blind.anatomy.select(sites)]
    played = collect(blind, episodes, sites=recorded, max_steps=context + horizon, **options)
    images, rewards, steps = played.observations.copy(), played.rewards.copy(), played.step_of_row
    net: Any = agent.net
    with running(blind) as session:
        for rows in np.array_split(np.arange(len(steps)), len(steps) // 1024 + 1):
            parts = (played["state.h"], played["state.z"], played.actions, steps < 0)
            h, z, actions, never = (torch.tensor(x[rows], device=session.device) for x in parts)
            following = net.dream(Latent(h, z), net.one_hot(actions, never), 0.0)
            rewards[rows] = net.expectation(net.reward(following.features())).cpu()
            images[rows] = net.images(Latent(h, z)).cpu()
    images[steps < context] = played.observations[steps < context]
    rewards[steps < context - 1] = played.rewards[steps < context - 1]
    again = partial(imagine, agent, played.seeds.tolist(), context=context, horizon=horizon)
    rerun = partial(again, **{k: v for k, v in options.items() if k != "concepts"})
    return replace(
        played, observations=images, rewards=rewards, mode="imagined", rerun=rerun, settings=None
    )
