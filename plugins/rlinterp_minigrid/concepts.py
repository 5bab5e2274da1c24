"""What there is to remember, labelled only when the agent has seen it and no longer does."""

from typing import Any

from rlinterp import concept
from rlinterp_minigrid.env import CHOICES, COLOURS, CUE, RULES, SHAPES, TILE, SwitchingMemory


def _remembered(env: Any, place: tuple[int, int]) -> bool:
    return place in env.unwrapped.seen - env.unwrapped.visible


@concept(classes=SHAPES)
def cue_shape(env: Any) -> str | None:
    return env.unwrapped.shape if _remembered(env, CUE) else None


@concept(classes=COLOURS)
def cue_colour(env: Any) -> str | None:
    return env.unwrapped.colour if _remembered(env, CUE) else None


@concept(classes=RULES)
def rule(env: Any) -> str | None:
    return env.unwrapped.rule if _remembered(env, TILE) else None


@concept(classes=("top", "bottom"))
def correct_side(env: Any) -> int | None:
    """Known once the cue, the rule if there is one, and either choice have been seen."""
    game = env.unwrapped
    needed = {CUE, TILE} if isinstance(game, SwitchingMemory) else {CUE}
    return game.side if needed <= game.seen and game.seen & {*CHOICES} else None


@concept(kind="numbers")
def position(env: Any) -> tuple[int, int]:
    return env.unwrapped.agent_pos


@concept(classes=("east", "south", "west", "north"))
def heading(env: Any) -> int:
    return int(env.unwrapped.agent_dir)
