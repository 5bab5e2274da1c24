"""Runs a collection in spans of episodes: into a store, on several workers, or both."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from rlinterp import trees
from rlinterp.progress import progress
from rlinterp.rollout import activations, disk
from rlinterp.rollout.disk import Scratch
from rlinterp.rollout.episodes import Episodes, Ints
from rlinterp.rollout.joining import join
from rlinterp.rollout.store import Store
from rlinterp.storage import PathLike
from rlinterp.workers import Workers, each, worker_count

#: Plays some of the planned episodes. Also says which edits applied.
Play = Callable[[range], tuple[Episodes, list[bool]]]

_FIRST, _MOST = 8, 4096


def _bytes_each(episodes: Episodes) -> float:
    arrays = trees.leaves((episodes.activations, episodes.observations)).values()
    return max(sum(array.nbytes for array in arrays) / len(episodes), 1.0)


def _same(old: Episodes, new: Episodes) -> bool:
    def columns(e: Episodes) -> list[Any]:
        labels = [own.masked().compressed() for own in e.labels.values() if own.known.any()]
        return [
            *trees.leaves((e.observations, e.actions, e.rewards, e.activations)).values(),
            *labels,
        ]

    def close(a: Any, b: Any) -> bool:
        rounded = a.shape == b.shape and a.dtype.kind == b.dtype.kind == "f"
        return bool(np.allclose(a, b, 1e-2, 1e-2, True) if rounded else np.array_equal(a, b))

    return len(columns(old)) == len(columns(new)) and all(map(close, columns(old), columns(new)))


def in_spans(
    play: Play, seeds: Ints, identity: dict[str, Any], folder: PathLike | None, workers: Workers
) -> tuple[Episodes, list[list[bool]] | None]:
    """The episodes, and which edits applied in each span; None if some spans were already stored.

    The first few episodes are always played here. They size the spans, and a store must agree with
    them, which catches another environment, hook or labeler under the same name.
    """
    store = None if folder is None else Store(folder)
    opening = range(min(_FIRST, len(seeds)))
    if store is not None and store.shards:
        opening = next((span for span in store.shards if span.start == 0), opening)
    first, applied = play(range(min(len(opening), len(seeds))))
    resumed = store is not None and bool(store.shards)
    if store is not None and opening in store.shards and len(opening) <= len(seeds):
        agrees = _same(store.part(opening), first)
        if store.manifest()[1].items() >= identity.items() and not agrees:
            raise store.mismatch(
                "another environment, labeler or hook, or chance that no seed fixes"
            )
    size = min(math.ceil(disk.SHARD_BYTES / _bytes_each(first)), _MOST)
    if (count := worker_count(workers)) > 1:
        size = min(size, math.ceil(len(seeds) / (4 * count)))
    if store is None and _bytes_each(first) * len(seeds) > activations.MAX_BYTES:
        store = Store((scratch := Scratch()).path, scratch)
    parts, fired, done = [first], [applied], [opening]
    if store is not None:
        store.claim(seeds, identity)
        if opening not in store.shards:
            store.add(opening, first)
        done = sorted(store.shards, key=lambda span: span.start)
    gaps = zip(
        [span.stop for span in done], [*(span.start for span in done[1:]), len(seeds)], strict=True
    )
    spans = [range(*ends) for a, b in gaps for ends in pairwise([*range(a, b, size), b])]
    with progress("Playing", sum(map(len, spans))) as advance:
        for span, (part, applied) in zip(spans, each(play, spans, workers), strict=True):
            fired.append(applied)
            if store is None:
                parts.append(part)
            else:
                store.add(span, part)
            advance(len(span))
    episodes = join(parts, identity["concepts"]) if store is None else store.episodes()
    return episodes, None if resumed else fired
