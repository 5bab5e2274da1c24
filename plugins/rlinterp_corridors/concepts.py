"""The two private goals. The player's own is the control for reading the partner's."""

from typing import Any

from rlinterp import concept
from rlinterp_corridors.env import GOALS


@concept(classes=GOALS)
def own_goal(env: Any, player: str) -> int:
    return int(env.unwrapped.batch.goals[0, "ab".index(player)])


@concept(classes=GOALS)
def partner_goal(env: Any, player: str) -> int:
    return int(env.unwrapped.batch.goals[0, "ba".index(player)])
