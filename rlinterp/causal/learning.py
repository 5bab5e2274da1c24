"""Directions and subspaces learned by gradient through the recurrence."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rlinterp.agents.agent import Agent
from rlinterp.agents.sequences import Sequences
from rlinterp.causal.directions import Direction
from rlinterp.causal.pairs import Swap, behaviour, make_pairs
from rlinterp.edits.edit import Edit
from rlinterp.edits.editor import Editor
from rlinterp.probes.problem import Problem
from rlinterp.probes.splits import TRAIN
from rlinterp.progress import progress
from rlinterp.rollout.episodes import Episode, Episodes


def _imitation_loss(
    agent: Agent, data: Sequences, edits: Sequence[Sequence[Edit]], targets: Tensor
) -> Tensor:
    """How far the edited policy is from ``targets``, the valid rows episode by episode."""
    policy, _ = agent.run_with_cache(data, (), Editor(agent, edits, len(edits)).hooks, grad=True)
    return agent.head.loss(data.unpadded(policy), targets.to(policy.device)).mean()


def _descend(start: Tensor, loss: Callable[[Tensor], Tensor], steps: int, rate: float) -> Tensor:
    """Adam on one tensor. The network's own parameters get no gradient."""
    value = start.detach().clone().requires_grad_()
    adam = torch.optim.Adam([value])
    with torch.enable_grad(), progress("Learning a direction", steps) as advance:
        for step in range(steps):
            if (current := loss(value)).requires_grad:
                (value.grad,) = torch.autograd.grad(current, value, materialize_grads=True)
                torch.nn.utils.clip_grad_norm_(value, 1.0)
                adam.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))
                adam.step()
            advance(1)
    return value.detach()


def learn_direction(
    agent: Agent,
    start: Direction,
    demonstrations: Episodes,
    edits: Callable[[Direction, Episode], Sequence[Edit]],
    *,
    steps: int = 60,
    horizon: int = 32,
    seed: int = 0,
) -> Direction:
    """Turns a direction's vectors, keeping their lengths, so that its edits cause some behaviour.

    Args:
        demonstrations: Episodes of the wanted behaviour, such as from ``collect(force=...)``.
        edits: The edits that the direction makes in one of them.
        horizon: Only this many steps of each episode count.
    """
    rng, norms = np.random.default_rng(seed), start.vectors.norm(dim=-1, keepdim=True)

    def scaled(vectors: Tensor) -> Tensor:
        return norms * torch.nn.functional.normalize(vectors, dim=-1)

    def loss(vectors: Tensor) -> Tensor:
        chosen = rng.permutation(len(demonstrations))[: agent.gradient_batch]
        lengths = demonstrations.lengths[chosen].clip(max=horizon)
        current = replace(start, vectors=scaled(vectors))
        targets = agent.head.encode(demonstrations.actions[demonstrations.rows_of(chosen, lengths)])
        own = [list(edits(current, demonstrations[i])) for i in chosen.tolist()]
        return _imitation_loss(agent, demonstrations.sequences(chosen, lengths), own, targets)

    unit = torch.nn.functional.normalize(start.vectors, dim=-1)
    learned = _descend(unit, loss, steps, 0.3 / unit.shape[-1] ** 0.5)
    return start.with_vectors(scaled(learned), "learned")


def learn_subspace(
    agent: Agent,
    problem: Problem,
    key: str,
    start: Direction,
    rank: int | None = None,
    steps: int = 40,
    horizon: int = 16,
    seed: int = 0,
) -> Direction:
    """Interchange training (DAS): a subspace whose swap makes the recipient act as the donor does.

    Swaps with donors whose concept is the same must change nothing. Without that, the search finds
    whatever drives behaviour, whether or not it is this concept.
    """
    episodes, rng = problem.episodes, np.random.default_rng(seed)
    pairs, swap = make_pairs(problem, TRAIN, 256, seed), Swap(agent, problem, key)
    acts = behaviour(agent, episodes)

    def orthonormal(rows: Tensor) -> Tensor:
        return torch.linalg.qr(rows.T)[0].T

    def loss(rows: Tensor) -> Tensor:
        picks = rng.permutation(len(pairs.recipients))[: agent.gradient_batch]
        same = pairs.has_alike & (rng.random(len(picks)) < 0.5)
        recipients, donors = (
            pairs.recipients[picks],
            np.where(same, pairs.alike[picks], pairs.donors[picks]),
        )
        lengths = np.minimum(episodes.lengths[recipients], episodes.lengths[donors])
        lengths = np.minimum(lengths, swap.start(recipients, donors) + horizon)
        current = replace(start, subspace=orthonormal(rows))
        own = [[swap.edit(current, r, d)] for r, d in zip(recipients, donors, strict=True)]
        targets = acts[episodes.rows_of(np.where(same, recipients, donors), lengths)]
        return _imitation_loss(agent, episodes.sequences(recipients, lengths), own, targets)

    units = start.subspace.shape[1]
    spare = torch.from_numpy(rng.standard_normal((rank or 1, units))).float()
    rows = orthonormal(
        torch.cat([start.subspace, spare])[: min(rank or max(len(start.subspace), 1), units)]
    )
    subspace = orthonormal(_descend(rows, loss, steps, 0.3 / units**0.5))
    return replace(
        start, method="learned", subspace=subspace, vectors=start.vectors @ subspace.T @ subspace
    )
