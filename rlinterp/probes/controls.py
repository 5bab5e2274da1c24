"""What the controls read in place of the agent's activations, on the same rows."""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp import trees
from rlinterp.probes.features import Grid, Layout
from rlinterp.rollout.episodes import Episodes, Ints

_MAX_ONE_HOT = 4096
_MAX_WORDS = 1024


def _words(texts: NDArray[Any]) -> NDArray[Any]:
    """Which of the commonest words, and pairs of words, each text has."""
    distinct, index = np.unique(texts.astype(str), return_inverse=True)
    split = [text.lower().split() for text in distinct.tolist()]
    terms = [{*words, *map(" ".join, pairwise(words))} for words in split]
    counts = Counter(term for own in terms for term in sorted(own))
    vocabulary = [term for term, _ in counts.most_common(_MAX_WORDS)] or [""]
    table = np.array([[term in own for term in vocabulary] for own in terms], np.uint8)
    return table[index.reshape(len(texts), -1)].max(1)


def _one_hot(leaf: NDArray[Any], grid: Grid | None) -> NDArray[Any] | None:
    """Integer codes, such as a Discrete observation or MiniGrid's objects, as indicators."""
    if leaf.dtype.kind not in "iu" or leaf.max() <= 1 <= leaf.min() + 1:
        return None
    values, layout = np.unique(leaf), Layout.of(leaf.shape[1:], grid)
    if len(values) * layout.width(leaf, 1) > _MAX_ONE_HOT or (leaf.ndim > 2 and len(values) > 32):
        return None
    if layout.border is None:
        flat = leaf.reshape(len(leaf), -1)
        return np.concatenate([flat[:, (flat == v).any(0)] == v for v in values], 1)
    planes = leaf[:, None] if leaf.ndim == 3 else leaf
    return np.concatenate([planes == v for v in values], -1 if layout.channels_last else 1)


def observation_arrays(episodes: Episodes, grid: Grid | None) -> list[NDArray[Any]]:
    arrays = []
    for leaf in trees.leaves(episodes.observations).values():
        if leaf.dtype == object:
            arrays.append(_words(leaf))
        else:
            arrays.append(
                np.nan_to_num(leaf, posinf=0, neginf=0) if leaf.dtype.kind == "f" else leaf
            )
            if (indicators := _one_hot(leaf, grid)) is not None:
                arrays.append(indicators)
    return arrays


def time_arrays(episodes: Episodes, grid: Grid | None) -> list[NDArray[Any]]:
    """The step, as a number and in bins; for a per-square concept, the row and column too."""
    steps, bins = episodes.step_of_row, 12 if grid else 128
    edges = np.arange(steps.max() + 1)
    if len(edges) > bins:
        edges = np.unique(np.quantile(steps, np.arange(bins) / bins, method="lower"))
    binned = np.searchsorted(edges, steps, "right")[:, None] == np.arange(1, len(edges) + 1)
    arrays = [np.concatenate([steps[:, None], binned], 1, dtype=np.float32)]
    if grid:
        rows, columns = np.indices(grid)
        place = np.concatenate(
            [np.eye(grid[0], dtype=bool)[rows], np.eye(grid[1], dtype=bool)[columns]], -1
        )
        arrays.append(np.broadcast_to(place.transpose(2, 0, 1), (len(steps), sum(grid), *grid)))
    return arrays


def baselines(episodes: Episodes, grid: Grid | None) -> dict[str, list[NDArray[Any]]]:
    """With no grid they are flat: a site that is read whole has controls that are read whole."""
    seen = observation_arrays(episodes, grid)
    seen = seen if grid else [array.reshape(len(array), -1) for array in seen]
    return {"observation": seen, "time": time_arrays(episodes, grid)}


def exchanged(episode_of_sample: Ints, group: Ints, rng: np.random.Generator) -> Ints:
    """For each sample, the like-placed sample of another episode. Duplicates get the same one.

    Whole label sequences move, since shuffling single steps is too easy a null for slow signals.
    """
    present, starts, counts = np.unique(episode_of_sample, return_index=True, return_counts=True)
    _, example, own = np.unique(group[present], return_index=True, return_inverse=True)
    order = rng.permutation(len(example))
    following = np.empty_like(order)
    following[order] = np.roll(order, 1)
    donor = np.repeat(example[following[own]], counts)
    place = np.arange(len(episode_of_sample)) - np.repeat(starts, counts)
    return starts[donor] + place % counts[donor]
