"""Whole episodes, stored end to end in NumPy arrays."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlinterp import codec, trees
from rlinterp.agents.agent import Agent
from rlinterp.agents.sequences import Sequences
from rlinterp.concepts.labels import Labels, encode
from rlinterp.envs.observations import take
from rlinterp.envs.world import World
from rlinterp.hooks.sites import find_call
from rlinterp.plugins import resolve
from rlinterp.rollout.disk import DiskArray
from rlinterp.storage import PathLike

Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Row t holds the environment as observed, the activations after reading that observation,
    and the action then chosen. ``episodes[i]`` is an Episode; ``episodes[site]`` is all rows.
    """

    # One entry per row.
    observations: Any
    actions: NDArray[Any]
    #: All that the player gained from this action until its next one.
    rewards: NDArray[np.float64]
    #: Logits, or the likeliest continuous action. None in logged episodes.
    policy: NDArray[np.float32] | None
    legal: NDArray[np.bool_] | None
    #: The environment's own step count, which in a turn-based game counts everyone's moves.
    clock: Ints
    activations: dict[str, NDArray[Any]]
    labels: dict[str, Labels]
    # One entry per episode.
    lengths: Ints
    seeds: Ints
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    #: The observation after the last action, or None.
    final_observations: list[Any]
    #: The numbers, flags and strings of the last ``info``.
    infos: list[dict[str, Any]]
    #: "live" where the agent chose the actions, "replayed" or "logged" where it did not.
    mode: str
    agent: Agent | None = field(default=None, metadata=codec.TRANSIENT)
    #: The arguments of `collect` that shaped unedited, live episodes; None for any others.
    settings: dict[str, Any] | None = field(default=None, metadata=codec.TRANSIENT)
    #: Runs the same episodes again, with other ``sites`` and ``concepts``.
    rerun: Callable[..., "Episodes"] | None = field(default=None, metadata=codec.TRANSIENT)

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator["Episode"]:
        return (Episode(self, index) for index in range(len(self)))

    def __repr__(self) -> str:
        return (
            f"<{len(self)} {self.mode} episodes, {len(self.actions)} steps, mean return "
            f"{self.returns.mean():.3g}; sites: {', '.join(self.sites) or 'none'}>"
        )

    @overload
    def __getitem__(self, key: int) -> "Episode": ...
    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | NDArray[Any]) -> "Episodes": ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.activations[find_call(key, self.activations)]
        if isinstance(key, int | np.integer):
            return Episode(self, range(len(self))[key])
        return self._subset(np.arange(len(self))[key])

    def _subset(self, chosen: Ints) -> "Episodes":
        rows, rerun = self.rows_of(chosen), self.rerun
        by_row = ("observations", "actions", "rewards", "policy", "legal", "clock")
        changes = {n: take(x, rows) for n in by_row if (x := getattr(self, n)) is not None}
        changes |= {
            n: getattr(self, n)[chosen] for n in ("lengths", "seeds", "terminated", "truncated")
        }
        changes |= {
            n: [getattr(self, n)[i] for i in chosen] for n in ("final_observations", "infos")
        }
        changes["activations"] = {
            key: x.subset(rows) if isinstance(x, DiskArray) else x[rows]
            for key, x in self.activations.items()
        }
        changes["labels"] = {name: labels.take(rows) for name, labels in self.labels.items()}
        changes["rerun"] = rerun and (lambda **wanted: rerun(**wanted)[chosen])
        return replace(self, **changes)

    @cached_property
    def starts(self) -> Ints:
        """Each episode's first row, and then the number of rows."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def episode_of_row(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def step_of_row(self) -> Ints:
        return np.arange(self.starts[-1]) - self.starts[self.episode_of_row]

    def rows_of(self, episodes: Ints, lengths: Ints | None = None) -> Ints:
        """The rows of these episodes, or the first ``lengths`` rows of each."""
        lengths = self.lengths[episodes] if lengths is None else lengths
        offsets = self.starts[episodes] - np.cumsum(lengths) + lengths
        return np.repeat(offsets, lengths) + np.arange(lengths.sum())

    @property
    def sites(self) -> list[str]:
        return list(dict.fromkeys(key.partition("@")[0] for key in self.activations))

    @cached_property
    def returns(self) -> NDArray[np.float64]:
        return np.bincount(self.episode_of_row, self.rewards, len(self)).astype(np.float64)

    @property
    def successes(self) -> NDArray[np.bool_] | None:
        """The last ``info["is_success"]`` or ``info["success"]``; None if no episode has one."""
        flags = [info.get("is_success", info.get("success")) for info in self.infos]
        return None if all(flag is None for flag in flags) else np.array([bool(f) for f in flags])

    @cached_property
    def groups(self) -> Ints:
        """A number for each episode, shared by duplicates: those whose last ``info["level_id"]`` is
        the same, or where there is none, those with the same observations and actions.
        """
        if all("level_id" in info for info in self.infos):
            return np.unique([str(info["level_id"]) for info in self.infos], return_inverse=True)[1]
        return self.opening_groups(np.arange(len(self)), self.lengths)

    def opening_groups(self, chosen: Ints, lengths: Ints) -> Ints:
        """A number for each chosen episode, shared where the first ``lengths`` rows agree."""
        seen: dict[bytes, int] = {}
        parts = [*trees.leaves(self.observations).values(), self.actions]
        columns = [x + 0 if x.dtype.kind == "f" else x for x in parts]  # -0.0 becomes 0.0
        groups = []
        for start, stop in zip(self.starts[chosen], self.starts[chosen] + lengths, strict=True):
            digest = hashlib.sha256()
            for column in columns:
                part = column[start:stop]
                digest.update(
                    repr(part.tolist()).encode() if part.dtype == object else part.tobytes()
                )
            groups.append(seen.setdefault(digest.digest(), len(seen)))
        return np.array(groups)

    def sequences(self, chosen: Any = slice(None), lengths: Ints | None = None) -> Sequences:
        """All episodes side by side, or the first ``lengths`` rows of the ``chosen`` ones."""
        lengths = self.lengths[chosen] if lengths is None else lengths
        steps = np.arange(lengths.max())[:, None]
        rows, valid = self.starts[:-1][chosen] + np.minimum(steps, lengths - 1), steps < lengths
        legal = None if self.legal is None else self.legal[rows]
        seen, seeds = take(self.observations, rows), self.seeds[chosen]
        return Sequences(seen, seeds, valid, self.actions[rows], self.rewards[rows], legal)

    def as_world(self, action_space: gym.Space[Any] | None = None) -> World:
        """Stands in for the environment of an agent that only replays these episodes."""
        actions = self.actions
        if action_space is None and actions.dtype.kind == "f":
            action_space = gym.spaces.Box(-np.inf, np.inf, actions.shape[1:])
        elif action_space is None:
            counts = actions.max(0) + 1
            action_space = (
                gym.spaces.MultiDiscrete(counts) if counts.ndim else gym.spaces.Discrete(counts)
            )
        return World(None, None, action_space, take(self.observations, slice(64)))

    def save(self, path: PathLike) -> None:
        """`rlinterp.load_file` reads them back, without their agent; `rlinterp.replay` adds one.

        A path that ends in .gif gets an animation of the first few instead.
        """
        if Path(path).suffix.lower() == ".gif":
            resolve("rlinterp.report.film:Film").of({"": self}).save_gif(path)
        else:
            codec.save_file(path, self)

    @classmethod
    def from_arrays(
        cls,
        observations: Sequence[Any],
        actions: Sequence[Any],
        rewards: Sequence[Any] | None = None,
        *,
        labels: Mapping[str, Sequence[Any]] | None = None,
        activations: Mapping[str, Sequence[Any]] | None = None,
        terminated: Sequence[bool] | None = None,
    ) -> "Episodes":
        """Episodes logged elsewhere. Each argument has an entry per episode, time first.

        Observations may be dicts of arrays, and may have one more row than the actions: the
        final observation. Episodes count as cut short unless ``terminated`` says otherwise.
        """
        lengths = np.array([len(episode) for episode in actions], np.int64)
        if not lengths.sum():
            raise ValueError("There are no steps in these episodes.")

        def joined(name: str, pieces: Sequence[Any], spare: int = 0) -> list[Any]:
            if len(pieces) != len(lengths):
                raise ValueError(f"{name} has {len(pieces)} episodes, and actions {len(lengths)}.")
            for i, (piece, length) in enumerate(zip(pieces, lengths, strict=True)):
                if not length <= len(piece) <= length + spare:
                    raise ValueError(f"Episode {i} has {length} actions but {len(piece)} {name}.")
            return [piece[:length] for piece, length in zip(pieces, lengths, strict=True)]

        def column(name: str, pieces: Sequence[Any], spare: int = 0) -> NDArray[Any]:
            array = np.concatenate([np.asarray(piece) for piece in joined(name, pieces, spare)])
            return array.astype(object) if array.dtype.kind == "U" else array

        def arrays(value: Any) -> Any:  # lists are data here, not structure
            return (
                {k: arrays(v) for k, v in value.items()}
                if isinstance(value, Mapping)
                else np.asarray(value)
            )

        logged = [arrays(episode) for episode in observations]
        rows = trees.combine(lambda pieces: column("observations", pieces, 1), logged)
        spare = [
            len(next(iter(trees.leaves(o).values()))) > n
            for o, n in zip(logged, lengths, strict=True)
        ]
        ended = np.zeros(len(lengths), bool) if terminated is None else np.array(terminated, bool)
        return cls(
            observations=rows,
            actions=column("actions", actions),
            rewards=np.zeros(lengths.sum())
            if rewards is None
            else column("rewards", rewards).astype(float),
            policy=None,
            legal=None,
            clock=np.concatenate([np.arange(length) for length in lengths]),
            activations={
                name: column(name, pieces) for name, pieces in (activations or {}).items()
            },
            labels={
                name: encode(joined(name, pieces), name) for name, pieces in (labels or {}).items()
            },
            lengths=lengths,
            seeds=np.arange(len(lengths)),
            terminated=ended,
            truncated=~ended,
            final_observations=[
                take(o, -1) if extra else None for o, extra in zip(logged, spare, strict=True)
            ],
            infos=[{} for _ in lengths],
            mode="logged",
        )


class Episode:
    """A view of one episode's rows. ``episode[site]`` is its (steps, ...) activations."""

    def __init__(self, episodes: Episodes, index: int) -> None:
        self.episodes, self.index = episodes, index
        self.rows = slice(*episodes.starts[index : index + 2])
        self.actions, self.rewards = episodes.actions[self.rows], episodes.rewards[self.rows]
        self.clock, self.seed = episodes.clock[self.rows], int(episodes.seeds[index])
        self.policy = None if episodes.policy is None else episodes.policy[self.rows]
        self.terminated = bool(episodes.terminated[index])
        self.truncated = bool(episodes.truncated[index])
        self.final_observation, self.info = (
            episodes.final_observations[index],
            episodes.infos[index],
        )

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<Episode of seed {self.seed}: {len(self)} steps, return {self.rewards.sum():.3g}>"

    def __getitem__(self, site: str) -> NDArray[Any]:
        return self.episodes[site][self.rows]

    @property
    def observations(self) -> Any:
        return take(self.episodes.observations, self.rows)

    @property
    def labels(self) -> dict[str, Any]:
        """Masked arrays of each concept's labels."""
        return {
            name: labels.take(self.rows).masked() for name, labels in self.episodes.labels.items()
        }

    def sequences(self) -> Sequences:
        return self.episodes.sequences([self.index])
