"""The losses of `edit_weights`. Each compares the edited and original agents, on shared noise."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rlinterp.agents.agent import Agent
from rlinterp.agents.sequences import Sequences
from rlinterp.circuits.contrasts import Contrasted, Contrasts, transplant
from rlinterp.circuits.minimal import search_units, shares_of
from rlinterp.rollout.disk import blocks
from rlinterp.rollout.episodes import Ints

Objective = Callable[[Agent], Tensor]

_HORIZON = 16


def _at(cache: Mapping[str, Tensor], steps: Ints) -> dict[str, Tensor]:
    return {site: cache[site][steps.clip(0), np.arange(len(steps))] for site in cache}


def one_step(data: Contrasted, pairs: Contrasts) -> Objective:
    """Sobotka et al.'s: the step that takes in the concept must write the donor's memory units."""
    agent, sites = data.agent, data.agent.state_sites
    top, needed = search_units(data, sites, 0.9)
    shares = shares_of(agent, top("difference", needed["difference"]))
    steps = np.maximum(data.first[pairs.recipients], data.first[pairs.donors])
    before, own, theirs = (
        data.memory(episodes, at.clip(0), sites)
        for episodes, at in (
            (pairs.recipients, steps - 1),
            (pairs.recipients, steps),
            (pairs.donors, steps),
        )
    )
    wanted = {s: own[s].lerp(theirs[s], shares.get(s, torch.zeros(()))) for s in sites}

    def loss(edited: Agent) -> Tensor:
        chosen = data.rng.permutation(len(pairs))[: agent.gradient_batch]
        fed, at = data.played.sequences(pairs.recipients[chosen], steps[chosen] + 1), steps[chosen]
        hooks = transplant({s: before[s][chosen] for s in sites}, np.where(at > 0, at - 1, -2))
        got = _at(edited.run_with_cache(fed, sites, hooks, grad=True)[1], at)
        errors = [(got[s] - wanted[s][chosen].to(got[s])).square().sum() for s in sites]
        return torch.stack(errors).sum() / len(chosen)

    return loss


def whole_episode(data: Contrasted, pairs: Contrasts) -> Objective:
    """The edited agent must go on as the original does once it has the donor's memory.

    On other episodes, from the original's own memory, it must go on as the original does. So the
    change falls on how the concept is written, and later steps can neither undo nor misread it.
    """
    agent, sites, played, rng = data.agent, data.agent.state_sites, data.played, data.rng
    pairs, shown = data.demonstrations(pairs)
    spread = {site: float(next(blocks(played[site])).var(0).sum()) + 1e-8 for site in sites}
    delay = int(np.median(pairs.steps - data.first[pairs.recipients]))

    def distance(
        edited: Agent, fed: Sequences, steps: Ints, donated: Mapping[str, Tensor] | None
    ) -> Tensor:
        hooks = [] if donated is None else transplant(donated, steps)
        policy, cache = agent.run_with_cache(fed, sites, hooks)
        states = {site: cache[site] for site in sites}
        hooks = transplant(_at(states, steps), steps) if donated is None else []
        own_policy, own = edited.run_with_cache(fed, sites, hooks, grad=True)
        later = replace(fed, valid=fed.valid & (np.arange(len(policy))[:, None] > steps))
        errors = [
            later.unpadded(own[s] - states[s]).flatten(1).square().sum(1).mean() / spread[s]
            for s in sites
        ]
        wanted = agent.head.expected(fed.unpadded(policy))
        return torch.stack(errors).sum() + agent.head.loss(fed.unpadded(own_policy), wanted).mean()

    def loss(edited: Agent) -> Tensor:
        chosen = np.resize(rng.permutation(len(pairs)), agent.gradient_batch)
        steps, seeds = pairs.steps[chosen], rng.integers(2**62, size=len(chosen))
        donors = replace(played.sequences(pairs.donors[chosen], steps + 1), seeds=seeds)
        donated = _at(agent.run_with_cache(donors, sites)[1], steps)
        fed = shown.sequences(chosen, np.minimum(shown.lengths[chosen], steps + _HORIZON))
        swapped = distance(edited, replace(fed, seeds=seeds), steps, donated)
        others = rng.choice(data.training, agent.gradient_batch)
        ends = played.lengths[others]
        steps = np.where(
            data.label[others] < 0, -2, np.minimum(data.first[others] + delay, ends - 2)
        )
        fed = played.sequences(others, np.minimum(ends, steps + _HORIZON))
        return swapped + distance(edited, fed, steps, None)

    return loss
