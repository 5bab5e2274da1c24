"""Pairs of episodes that differ in a concept and end differently, and what a transplant does."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp import trees
from rlinterp.agents.agent import Agent
from rlinterp.concepts.concept import ConceptLike
from rlinterp.hooks.sites import Hook, Site
from rlinterp.probes.gathering import gather
from rlinterp.rollout.collecting import collect, without_store
from rlinterp.rollout.episodes import Episode, Episodes, Ints

Outcome = Callable[[Episode], Hashable]

_CANDIDATES = 48


def default_outcome(episode: Episode) -> Hashable:
    """The last ``info["outcome"]`` if the environment gives one, or else the last action."""
    return episode.info.get("outcome", str(episode.actions[-1]))


def transplant(
    values: Mapping[str, Tensor], steps: Ints, shares: Mapping[str, Tensor] | None = None
) -> list[tuple[str, Hook]]:
    """Hooks that replace each episode's state leaves as they leave its step in ``steps``.

    ``values`` has a row for each episode. ``shares`` say how much of each entry is replaced,
    for all episodes or in a row for each.
    """

    def hook(tensor: Tensor, site: Site) -> Tensor:
        if not (due := site.step == steps[site.episode] + 1).any():
            return tensor
        leaf = site.removeprefix("prev_")
        share = tensor.new_tensor(due).view(-1, *[1] * (tensor.ndim - 1))
        if shares is not None:
            own = shares[leaf]
            share = share * (own[site.episode] if own.ndim == tensor.ndim else own).to(tensor)
        return torch.lerp(tensor, values[leaf][site.episode].to(tensor), share)

    return [(f"prev_{leaf}", hook) for leaf in values]


@dataclass(frozen=True)
class Contrasts:
    """Each recipient is to get its donor's memory as it stood after the step in ``steps``."""

    recipients: Ints
    donors: Ints
    steps: Ints

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: Any) -> "Contrasts":
        return Contrasts(self.recipients[index], self.donors[index], self.steps[index])


class Contrasted:
    """An agent's episodes, split into thirds: to learn from, to choose on, and to report."""

    def __init__(
        self,
        agent: Agent,
        concept: ConceptLike,
        outcome: Outcome | None,
        step: int | None,
        episodes: int,
        seed: int,
        options: dict[str, Any],
    ) -> None:
        if not agent.state_sites:
            raise ValueError(f"{agent.name} has no memory to patch.")
        self.agent, self.outcome, self._step = agent, outcome or default_outcome, step
        #: How far the patch lies from the first label to where the two episodes' actions part.
        self.along = 0.5
        self.options, self.rng = without_store(options), np.random.default_rng(seed)
        self.played, self.name, _ = gather(agent, concept, None, episodes, seed=seed, **options)
        self.labels = labels = self.played.labels[self.name]
        if labels.classes is None or labels.grid is not None:
            raise ValueError(f"Contrasts need one class for each step, and {self.name!r} has none.")
        rows = np.flatnonzero(labels.known)
        owners, first = np.unique(self.played.episode_of_row[rows], return_index=True)
        #: Each episode's first label and the step of that label; -1 where it has none.
        self.label, self.first = np.full((2, len(self.played)), -1)
        self.label[owners] = labels.values[rows[first]]
        self.first[owners] = self.played.step_of_row[rows[first]]
        self.outcomes = self.outcomes_of(self.played)
        self.training, self.validation, self.test = np.array_split(np.arange(len(self.played)), 3)

    def outcomes_of(self, played: Episodes) -> NDArray[Any]:
        return np.array([repr(self.outcome(episode)) for episode in played])

    @cached_property
    def _seen(self) -> list[NDArray[Any]]:
        leaves = trees.leaves(self.played.observations).values()
        return [leaf.reshape(len(leaf), -1) for leaf in leaves if leaf.dtype != object]

    def _match(self, recipient: int, donor: int) -> tuple[float, int]:
        """How unlike two episodes look up to the step of their patch, and that step."""
        played, pair = self.played, [recipient, donor]
        known, length = int(self.first[pair].max()), int(played.lengths[pair].min())
        own, theirs = played.starts[pair][:, None] + np.arange(length)
        apart = (played.actions[own] != played.actions[theirs]).reshape(length, -1).any(1)
        parting = known + int(np.append(apart[known:-1], True).argmax())
        step = known + int(self.along * (parting - known)) if self._step is None else self._step
        if step >= length - 1:
            return np.inf, step
        own, theirs = own[: step + 1], theirs[: step + 1]
        gaps = [np.abs(x[own].astype(float) - x[theirs]).sum() for x in self._seen]
        return sum(gaps), step

    def pairs(self, pool: Ints) -> Contrasts:
        """Each episode of the pool, with the donor in it whose observations are closest."""
        pool, found = pool[self.label[pool] >= 0], []
        for own in pool.tolist():
            differ = (self.label[pool] != self.label[own]) & (
                self.outcomes[pool] != self.outcomes[own]
            )
            others = self.rng.permutation(pool[differ])[:_CANDIDATES].tolist()
            gap, step, donor = min(
                ((*self._match(own, other), other) for other in others),
                key=lambda match: match[0],
                default=(np.inf, 0, 0),
            )
            if gap < np.inf:
                found.append((own, donor, step))
        if not found:
            raise ValueError(
                f"No two episodes differ both in {self.name!r} and in their outcome, with a step "
                "left to patch. Play more episodes, or say what counts with outcome=."
            )
        return Contrasts(*np.array(found).T)

    def memory(self, episodes: Ints, steps: Ints, sites: Sequence[str]) -> dict[str, Tensor]:
        rows = self.played.starts[episodes] + steps
        return {site: torch.tensor(self.played[site][rows]) for site in sites}

    def patched(self, pairs: Contrasts, shares: Mapping[str, Tensor] | None = None) -> Episodes:
        """The recipients played live with their donors' memory, or with some units of it."""
        values = self.memory(pairs.donors, pairs.steps, list(shares or self.agent.state_sites))
        return self.play(
            self.agent, pairs.recipients, hooks=transplant(values, pairs.steps, shares)
        )

    def play(self, agent: Agent, episodes: Ints, **more: Any) -> Episodes:
        return collect(agent, self.played.seeds[episodes], sites=[], **self.options, **more)

    def flipped(self, pairs: Contrasts, played: Episodes) -> NDArray[np.bool_]:
        same: NDArray[np.bool_] = self.outcomes_of(played) == self.outcomes[pairs.donors]
        return same

    def demonstrations(self, pairs: Contrasts) -> tuple[Contrasts, Episodes]:
        """The pairs that a transplant of the whole memory flips, and how those recipients play."""
        played = self.patched(pairs)
        if not (works := self.flipped(pairs, played)).any():
            raise ValueError(
                f"Even a donor's whole memory never brings its outcome: {self.name!r} may not "
                "decide the outcome, or not from memory at this step. Try step= or outcome=."
            )
        return pairs[works], replace(played[np.flatnonzero(works)], rerun=None)
