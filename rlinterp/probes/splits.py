"""Which episodes train a probe, which choose among probes, and which test the choice."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rlinterp.concepts.labels import Labels
from rlinterp.rollout.episodes import Episodes, Ints

TRAIN, VALIDATION = -2, -1
MIN_EPISODES = 5
#: With fewer distinct episodes than this, none can be held out, and copies are split instead.
MIN_DISTINCT = 8
#: With fewer distinct episodes than this, all but the validation share take turns as the test set.
CROSS_FIT_BELOW = 100

_LARGE = np.array([-2, 0, -2, -1, -2, 0, -2, -2, -2, 0, -1, -2, -2, 0, -2, -2, -1, 0, -2, -2])
_SMALL = np.array([-2, 0, -1, -2, 0])
_CROSS_FITTED = np.array([0, 1, -1, 2, 3])


@dataclass(frozen=True)
class Split:
    """Each episode's ``group``, and its ``role``: TRAIN, VALIDATION, or the fold that tests it."""

    group: Ints
    role: Ints
    distinct: int
    #: Whether nearly every episode occurs more than once, so that few others can exist.
    exhausted: bool

    @property
    def folds(self) -> range:
        return range(self.role.max() + 1)

    @property
    def note(self) -> str | None:
        if self.distinct < MIN_DISTINCT:
            return (
                f"Only {self.distinct} distinct episodes occur, so test episodes repeat training "
                "ones: the scores hold for these episodes, and say nothing of others."
            )
        return f"Only {self.distinct} distinct episodes occur." if self.distinct < 30 else None


def deal(strata: NDArray[np.int64], pattern: Ints, rng: np.random.Generator) -> Ints:
    """A role from ``pattern`` for each group, spread evenly over each stratum."""
    roles = np.empty(len(strata), np.int64)
    roles[np.lexsort((rng.random(len(strata)), strata))] = np.resize(pattern, len(strata))
    return roles


def split_episodes(episodes: Episodes, labels: Labels, seed: int, cross_fit: bool) -> Split:
    """60% train, 15% validate and 25% test. An episode's duplicates go wherever it goes."""
    known = labels.known.reshape(len(labels.known), -1).any(1)
    labelled, first = np.unique(episodes.episode_of_row[known], return_index=True)
    if len(labelled) < MIN_EPISODES:
        raise ValueError(
            f"Only {len(labelled)} of {len(episodes)} episodes have a label; a probe needs at "
            f"least {MIN_EPISODES}."
        )
    _, example, groups = np.unique(
        episodes.groups[labelled], return_index=True, return_inverse=True
    )
    exhausted = bool((np.bincount(groups) == 1).sum() < 0.02 * len(groups))
    if (distinct := len(example)) < MIN_DISTINCT:
        example = groups = np.arange(len(labelled))
    strata = np.zeros(len(example), np.int64)
    if labels.classes is not None and labels.grid is None:
        strata = labels.values[known][first[example]]
    pattern = _LARGE if len(example) >= CROSS_FIT_BELOW else _CROSS_FITTED if cross_fit else _SMALL
    group, role = np.zeros(len(episodes), np.int64), np.full(len(episodes), TRAIN)
    group[labelled] = groups
    role[labelled] = deal(strata, pattern, np.random.default_rng(seed))[groups]
    return Split(group, role, distinct, exhausted)
