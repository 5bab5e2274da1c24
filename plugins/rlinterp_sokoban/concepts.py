"""Bush et al.'s concepts. A class is the direction of travel: entering from the left is "right"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp import Concept, Episode, concept, next_event, steps_ahead
from rlinterp_sokoban.rules import IS_AGENT, IS_BOX

DIRECTIONS = ("never", "up", "down", "left", "right")


def boards_of(episode: Episode) -> NDArray[np.int64]:
    """(steps + 1, 8, 8) square codes: before each action, and after the last."""
    if episode.final_observation is None:
        raise ValueError("Sokoban's concepts need the observation after the last action.")
    return np.concatenate([episode.observations, episode.final_observation[None]]).argmax(1)


def _next_move(
    name: str, occupant: NDArray[np.bool_], entering: bool, directed: bool = True
) -> Concept:
    def label(episode: Episode) -> Any:
        there = occupant[boards_of(episode)]
        moved = there[1:] & ~there[:-1] if entering else there[:-1] & ~there[1:]
        events = moved * episode.actions[:, None, None] if directed else moved
        # As in the paper, the time limit is part of the game: "never" means within the episode.
        return next_event(events.astype(np.int8), complete=True)

    return concept(label, name=name, classes=DIRECTIONS if directed else ("never", "again"))


box_push_direction = _next_move("box_push_direction", IS_BOX, entering=False)
box_approach_direction = _next_move("box_approach_direction", IS_BOX, entering=True)
agent_approach_direction = _next_move("agent_approach_direction", IS_AGENT, entering=True)
agent_exit_direction = _next_move("agent_exit_direction", IS_AGENT, entering=False)
box_push = _next_move("box_push", IS_BOX, entering=False, directed=False)
agent_approach = _next_move("agent_approach", IS_AGENT, entering=True, directed=False)


def action_in(steps: int) -> Concept:
    """The action that the agent takes ``steps`` steps from now."""
    return concept(
        lambda episode: steps_ahead(episode.actions, steps),
        name=f"action_in_{steps}",
        classes=("no-op", *DIRECTIONS[1:]),
    )


def __getattr__(name: str) -> Concept:
    if (steps := name.removeprefix("action_in_")).isdecimal():
        return action_in(int(steps))
    raise AttributeError(name)
