"""Pairs of episodes for interchange: a recipient, and a donor whose concept differs or agrees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp.agents.agent import Agent
from rlinterp.causal.directions import Direction
from rlinterp.edits.edit import Edit
from rlinterp.probes.problem import Problem
from rlinterp.probes.splits import TRAIN
from rlinterp.rollout.episodes import Episodes, Ints

_CANDIDATES = 32


@dataclass(frozen=True)
class Pairs:
    recipients: Ints
    #: For each recipient, the candidate whose labels differ most, and the one whose differ least.
    donors: Ints
    alike: Ints
    #: Whether the latter really are alike. Where every episode has its own value, none is.
    has_alike: bool


def make_pairs(problem: Problem, role: int, limit: int, seed: int) -> Pairs:
    """Up to ``limit`` recipients of one role. Donors share the role, or are training episodes.

    Donors are drawn at random and then matched on length only: matching on observations would
    favour donors that already behave as the recipient does.
    """
    episodes, labels, rng = problem.episodes, problem.labels, np.random.default_rng(seed)
    labelled, roles = np.unique(problem.owner), problem.split.role
    pool = labelled[np.isin(roles[labelled], [role, TRAIN])]
    chosen, gaps = [], []
    for recipient in rng.permutation(labelled[roles[labelled] == role])[:limit]:
        others = rng.permutation(pool[pool != recipient])[:_CANDIDATES]
        lengths = np.minimum(episodes.lengths[others], episodes.lengths[recipient])
        own, theirs = (
            labels.take(episodes.rows_of(e, lengths))
            for e in (np.full(len(others), recipient), others)
        )
        both = (own.known & theirs.known).reshape(len(own.known), -1)
        apart = (
            own.values != theirs.values if labels.classes else np.abs(own.values - theirs.values)
        )
        index = np.repeat(np.arange(len(others)), lengths)
        shared = np.bincount(index, both.sum(1))
        gap = np.bincount(index, (apart.reshape(len(both), -1) * both).sum(1)) / shared.clip(1)
        if gap.max() > 0:
            mismatch = np.abs(episodes.lengths[others] - episodes.lengths[recipient])
            cost = np.where(shared > 0, 0.1 * mismatch / max(mismatch.max(), 1), np.inf)
            far, near = np.argmax(gap / gap.max() - cost), np.argmin(gap / gap.max() + cost)
            chosen.append((recipient, others[far], others[near]))
            gaps.append((gap.mean(), gap[near]))
    if not chosen:
        raise ValueError(
            "No two episodes have different labels on the same step, so none can be swapped."
        )
    usual_gap, near_gap = np.mean(gaps, 0)
    recipients, donors, alike = np.array(chosen).T
    return Pairs(recipients, donors, alike, bool(near_gap < usual_gap / 3))


def behaviour(agent: Agent, episodes: Episodes) -> Tensor:
    """What the agent does on each row: its action if it is greedy, else its mean action."""
    if agent.greedy or episodes.policy is None:
        return agent.head.encode(episodes.actions)
    return agent.head.expected(torch.tensor(episodes.policy))


class Swap:
    """Builds the edits that hold a site's subspace at a donor's value, step for step.

    The swap is made on the last tick, where the donor was recorded. A state leaf that cannot be
    changed within a step is swapped on its way into the next one.
    """

    def __init__(self, agent: Agent, problem: Problem, key: str) -> None:
        self._episodes, self._key, self.site = problem.episodes, key, agent.edit_site(key)
        self._late = self.site == f"prev_{key}"
        owners, first = np.unique(problem.owner, return_index=True)
        #: The first step of each episode that has a label.
        self._first = np.zeros(len(self._episodes), np.int64)
        self._first[owners] = self._episodes.step_of_row[problem.rows[first]]

    def start(self, recipient: Any, donor: Any) -> NDArray[np.int64]:
        return np.maximum(self._first[recipient], self._first[donor]) + self._late

    def edit(self, direction: Direction, recipient: int, donor: int, dose: float = 1.0) -> Edit:
        values = self._episodes[donor][self._key]
        if self._late:
            values = np.concatenate([values[:1], values])
        return Edit.set(
            self.site,
            values,
            by_step=True,
            strength=dose,
            steps=range(int(self.start(recipient, donor)), 2**62),
            subspace=direction.subspace,
            channels_last=direction.layout.channels_last,
        )
