"""Keeps copies of the studied player's rows as they come, and sorts them into Episodes."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp import trees
from rlinterp.agents.session import Moment
from rlinterp.concepts.concept import Concept
from rlinterp.concepts.labels import Labels, encode
from rlinterp.envs.games import Ending
from rlinterp.hooks.sites import Site
from rlinterp.rollout.activations import Activations, in_row_order
from rlinterp.rollout.episodes import Episodes, Ints


def label_episodes(episodes: Episodes, concept: Concept) -> Labels:
    """Applies a concept of the finished episode."""
    pieces = []
    for episode in filter(len, episodes):
        pieces.append(concept.label(episode, None, f"on episode {episode.index}"))
        if not hasattr(pieces[-1], "__len__") or len(pieces[-1]) != len(episode):
            raise ValueError(
                f"The concept {concept.name!r} must give one label for each of an episode's "
                f"{len(episode)} rows, not {np.shape(pieces[-1])}."
            )
    return encode(pieces, concept.name, concept.kind, concept.classes)


class Recorder:
    def __init__(self, seeds: Ints, span: range, concepts: Sequence[Concept]) -> None:
        """Episodes are numbered as among all ``seeds``, of which only ``span`` are played."""
        self._seeds, self._span, self._concepts = seeds[span.start : span.stop], span, concepts
        self._rows: list[tuple[Ints, Ints]] = []
        self._columns: dict[str, list[Any]] = defaultdict(list)
        self._activations = Activations()
        self._pending: dict[str, NDArray[Any]] = {}
        self._labels: dict[str, list[Any]] = {c.name: [] for c in concepts if c.of == "env"}
        self._rewards: list[tuple[Ints, Ints, NDArray[Any]]] = []
        self._endings: dict[int, Ending] = {}

    def read(self, tensor: Tensor, site: Site) -> None:
        narrow = tensor.dtype in (torch.bfloat16, torch.float16)
        self._pending[site.key] = tensor.to(
            "cpu", torch.float32 if narrow else None, copy=True
        ).numpy()

    def add(self, moment: Moment, **columns: Any) -> None:
        """Ends one step of the network. The environments have not moved yet."""
        self._rows.append((moment.episode - self._span.start, moment.step))
        for name, value in {
            "observations": moment.observation,
            "legal": moment.legal,
            **columns,
        }.items():
            self._columns[name].append(value)
        self._activations.add(self._pending)
        self._pending = {}
        for concept in self._concepts:
            if concept.of == "env" and moment.env is not None:
                for row, (episode, step) in enumerate(
                    zip(moment.episode, moment.step, strict=True)
                ):
                    where = f"at step {step} of episode {episode}"
                    self._labels[concept.name].append(
                        concept.label(moment.env(row), moment.player, where)
                    )

    def reward(self, episodes: Ints, steps: Ints, rewards: NDArray[Any]) -> None:
        self._rewards.append((episodes - self._span.start, steps, rewards))

    def end(self, episode: int, ending: Ending) -> None:
        scalars = {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in ending.info.items()
            if isinstance(value, int | float | str | np.generic)
        }
        self._endings[episode] = ending._replace(
            observation=copy.deepcopy(ending.observation), info=scalars
        )

    def finish(self, mode: str) -> Episodes:
        if not self._rows:
            raise ValueError("The studied player had no turn in any of these episodes.")
        lengths = np.bincount(
            np.concatenate([e for e, _ in self._rows]), minlength=len(self._seeds)
        )
        starts = np.cumsum(lengths) - lengths
        places = [starts[episode] + step for episode, step in self._rows]
        episode, step, gains = map(np.concatenate, zip(*self._rewards, strict=True))
        played = lengths[episode] > 0
        rewards = np.bincount((starts[episode] + step)[played], gains[played], lengths.sum())
        masks = zip(self._columns.pop("legal"), self._columns["policy"], strict=True)
        legal = [np.ones(policy.shape, bool) if mask is None else mask for mask, policy in masks]
        columns = {
            name: trees.combine(
                lambda chunks: in_row_order("The observation", chunks, places), values
            )
            for name, values in self._columns.items()
        }
        endings = [self._endings[episode] for episode in self._span]
        episodes = Episodes(
            **columns,
            legal=None
            if all(mask.all() for mask in legal)
            else in_row_order("The mask", legal, places),
            rewards=rewards.astype(np.float64),
            activations=self._activations.finish(places),
            labels={},
            lengths=lengths,
            seeds=self._seeds,
            terminated=np.array([ending.terminated for ending in endings], bool),
            truncated=np.array([ending.truncated for ending in endings], bool),
            final_observations=[ending.observation for ending in endings],
            infos=[dict(ending.info) for ending in endings],
            mode=mode,
        )
        order = np.argsort(np.concatenate(places))
        labels = {
            c.name: encode([self._labels[c.name]], c.name, c.kind, c.classes).take(order)
            if c.of == "env"
            else label_episodes(episodes, c)
            for c in self._concepts
        }
        return replace(episodes, labels=labels)
