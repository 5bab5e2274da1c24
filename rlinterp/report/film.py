"""A few episodes, ready to watch: pictures, policies, and a concept's reading and truth."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlinterp.concepts.labels import Labels
from rlinterp.rollout.collecting import replay
from rlinterp.rollout.episodes import Episodes
from rlinterp.rollout.frames import Frame, frames
from rlinterp.storage import PathLike

#: A film shows this many episodes, and this many steps of each.
EPISODES, STEPS = 8, 150
_VALUE_SITES = ("value", "critic", "value_net", "value_head", "baseline")


@dataclass(frozen=True)
class Reel:
    """One run of the episodes. Arrays have an entry for each of ``rows``."""

    episodes: Episodes
    rows: NDArray[np.int64]
    frames: list[Frame] | None
    #: The chance of each action, or the likeliest continuous action.
    policy: NDArray[Any] | None
    value: NDArray[Any] | None
    truth: Labels | None = None
    #: For each site, the decoded labels of each tick.
    decoded: dict[str, list[NDArray[Any]]] = field(default_factory=dict)


def _reel(episodes: Episodes, concept: str, decoders: Mapping[str, Callable[[Any], Any]]) -> Reel:
    rows, agent = np.flatnonzero(episodes.step_of_row < STEPS), episodes.agent
    policy, recorded, value = episodes.policy, episodes.activations, []
    if agent is not None and policy is not None:
        policy = agent.head.expected(torch.tensor(policy)).numpy()
    if agent is not None and episodes.settings is not None:  # unedited, so a replay repeats them
        value = [s for s in _VALUE_SITES if s in agent.sites and agent.shape(s) in ((), (1,))][:1]
        ticks = [
            f"{s}@{k}" for s in decoders if "@" not in s for k in range(agent.anatomy.calls(s))
        ]
        wiped = episodes.settings["memoryless"]
        fed = replay(agent, episodes, sites=[*ticks, *value], memoryless=wiped)
        recorded = fed.activations | {
            k: x for k, x in recorded.items() if k in decoders and "@" in k
        }
    decoded = {
        site: [
            decode(recorded[key][rows]) for key in recorded if site in (key, key.partition("@")[0])
        ]
        for site, decode in decoders.items()
    }
    return Reel(
        episodes,
        rows,
        frames(
            episodes, episodes.episode_of_row[rows].tolist(), episodes.step_of_row[rows].tolist()
        ),
        None if policy is None else policy[rows],
        fed[value[0]][rows].ravel() if value else None,
        episodes.labels[concept].take(rows) if concept else None,
        decoded,
    )


@dataclass(frozen=True)
class Film:
    """Runs of the same seeds, to be shown side by side under their names."""

    reels: dict[str, Reel]
    concept: str
    #: The environment's own: ``actions`` names them, and ``board`` lines labels up with pictures.
    metadata: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        runs: Mapping[str, Episodes],
        concept: str = "",
        decoders: Mapping[str, Any] | None = None,
    ) -> "Film":
        """``decoders`` turn each site's activations into labels. The first site is shown first."""
        reels = {name: _reel(run[:EPISODES], concept, decoders or {}) for name, run in runs.items()}
        agent, metadata = next(iter(runs.values())).agent, dict[str, Any]()
        if agent is not None and agent.world.make is not None:
            metadata = getattr((env := agent.world.make()).unwrapped, "metadata", {})
            env.close()
        return cls(reels, concept, metadata)

    def save_gif(self, path: PathLike) -> None:
        from rlinterp.report import animation

        animation.save_gif(self, path)


def filming(
    runs: Mapping[str, Episodes], concept: str = "", decoders: Mapping[str, Any] | None = None
) -> list[Callable[[], Film]]:
    """A result's ``films``. A few episodes are kept, and rendered only when they are shown."""
    few = {name: replace(run[:EPISODES], rerun=None) for name, run in runs.items()}
    return [lambda: Film.of(few, concept, decoders)]
