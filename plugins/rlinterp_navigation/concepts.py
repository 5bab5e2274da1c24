"""Where the animal is, and what the maze is worth."""

from typing import Any

from rlinterp import concept
from rlinterp_navigation.field import OpenField
from rlinterp_navigation.mazes import SIZE


@concept(kind="numbers")
def position(env: Any) -> Any:
    batch = env.unwrapped.batch
    return (
        batch.positions[0] if isinstance(env.unwrapped, OpenField) else divmod(batch.rooms[0], SIZE)
    )


@concept(kind="numbers")
def heading(env: Any) -> float:
    return float(env.unwrapped.batch.headings[0])


@concept(kind="numbers")
def values(env: Any) -> Any:
    return env.unwrapped.batch.mazes[0].values()


@concept(kind="numbers")
def goal_distance(env: Any) -> float:
    batch = env.unwrapped.batch
    return float(batch.mazes[0].distances()[batch.rooms[0]])
