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
from rlinterp.rollout.episodes import Episodes, Ints

#: Activations are kept in memory, so a collection that would hold more is refused.
MAX_BYTES = 16 * 2**30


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


def _sorted(name: str, chunks: list[NDArray[Any]], places: list[Ints]) -> NDArray[Any]:
    if len(chunks) != len(places) or len({chunk.shape[1:] for chunk in chunks}) > 1:
        raise ValueError(f"{name} cannot be recorded: its shape or number of calls varies by step.")
    example, total = chunks[0], sum(map(len, places))
    dtype = np.result_type(*{chunk.dtype for chunk in chunks})
    if example.ndim == 4 and example.strides[1] == example.itemsize:  # keep channels last
        rows = np.empty((total, *example.shape[2:], example.shape[1]), dtype).transpose(0, 3, 1, 2)
    else:
        rows = np.empty((total, *example.shape[1:]), dtype)
    for place in reversed(places):
        rows[place] = chunks.pop()  # frees each chunk as it goes
    return rows


class Recorder:
    def __init__(self, seeds: Ints, concepts: Sequence[Concept]) -> None:
        self._seeds, self._concepts = seeds, concepts
        self._rows: list[tuple[Ints, Ints]] = []
        self._columns: dict[str, list[Any]] = defaultdict(list)
        self._activations: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._pending: dict[str, NDArray[Any]] = {}
        self._labels: dict[str, list[Any]] = {c.name: [] for c in concepts if c.of == "env"}
        self._rewards: list[tuple[Ints, Ints, NDArray[Any]]] = []
        self._endings: dict[int, Ending] = {}
        self._bytes = self._started = 0

    def read(self, tensor: Tensor, site: Site) -> None:
        narrow = tensor.dtype in (torch.bfloat16, torch.float16)
        self._pending[site.key] = tensor.to(
            "cpu", torch.float32 if narrow else None, copy=True
        ).numpy()

    def add(self, moment: Moment, **columns: Any) -> None:
        """Ends one step of the network. The environments have not moved yet."""
        self._rows.append((moment.episode, moment.step))
        for name, value in {
            "observations": moment.observation,
            "legal": moment.legal,
            **columns,
        }.items():
            self._columns[name].append(value)
        for key, value in self._pending.items():
            self._activations[key].append(value)
            self._bytes += value.nbytes
        self._pending = {}
        self._started = max(self._started, int(moment.episode.max()) + 1)
        if (expected := self._bytes * len(self._seeds) / self._started) > MAX_BYTES:
            raise MemoryError(
                f"These activations would take at least {expected / 2**30:.0f} GiB; the limit is "
                f"{MAX_BYTES / 2**30:.0f}. Record fewer sites or episodes."
            )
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
        self._rewards.append((episodes, steps, rewards))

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
            name: trees.combine(lambda chunks: _sorted("The observation", chunks, places), values)
            for name, values in self._columns.items()
        }
        endings = [self._endings[episode] for episode in range(len(self._seeds))]
        episodes = Episodes(
            **columns,
            legal=None if all(mask.all() for mask in legal) else _sorted("The mask", legal, places),
            rewards=rewards.astype(np.float64),
            activations={
                key: _sorted(key, chunks, places) for key, chunks in self._activations.items()
            },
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
