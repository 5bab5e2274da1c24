"""Where the agent and the ghosts go next. No label looks past the end of its level."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp import Concept, Episode, concept, next_event
from rlinterp_pacman.rules import AGENT_CHANNEL, EATEN_CHANNEL, distances, ghosts_seen

DIRECTIONS = ("never", "up", "down", "left", "right")


def _entered(
    name: str, where: Callable[[Any], NDArray[Any]], horizon: int, directed: bool = False
) -> Concept:
    def label(episode: Episode) -> Any:
        seen = np.concatenate([episode.observations, episode.final_observation[None]])
        there, eaten = where(seen), seen[:, EATEN_CHANNEL].sum((1, 2), dtype=int)
        events = (there[1:] & ~there[:-1]) * (episode.actions[:, None, None] if directed else 1)
        ends = np.flatnonzero((eaten[1:] == 0) & (eaten[:-1] > 20))  # the food is back: a new level
        if where is ghosts_seen:
            events[ends] = 0  # they are dealt afresh, which is no move
        levels = filter(len, np.split(events.astype(np.int8), ends + 1))
        return np.ma.concatenate([next_event(x, complete=True, horizon=horizon) for x in levels])

    return concept(label, name=name, classes=DIRECTIONS if directed else ("never", "soon"))


def _agent(seen: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return seen[:, AGENT_CHANNEL] > 0


agent_approach_direction_16 = _entered("agent_approach_direction_16", _agent, 16, directed=True)
agent_approach_16 = _entered("agent_approach_16", _agent, 16)
ghost_approach_8 = _entered("ghost_approach_8", ghosts_seen, 8)


@concept(kind="numbers")
def ghost_distance(env: Any) -> int | None:
    game = env.unwrapped.game
    ghosts = game["ghosts"][: game["ghost_count"]]
    return int(distances(game["wall"], ghosts)[game["agent"]]) if len(ghosts) else None


@concept(kind="numbers")
def edible_steps(env: Any) -> int:
    return int(env.unwrapped.game["power"])
