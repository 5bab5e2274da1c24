"""What this plugin offers."""

from rlinterp import AgentEntry, Entry, hookimpl
from rlinterp.plugins import Offers

_OFFER = Offers("rlinterp_navigation")
_CONCEPTS = {
    "position": "two coordinates",
    "heading": "the angle of travel, in the open field",
    "values": "each room's value, by exact value iteration",
    "goal_distance": "the steps to the goal",
}


@hookimpl
def rlinterp_agents() -> list[AgentEntry]:
    summary = "a GRU that may simulate, an attractor network, and planners"
    return [_OFFER.agent("navigation", "agent:load", summary, train="agent:train")]


@hookimpl
def rlinterp_concepts(agent: str) -> list[Entry] | None:
    return _OFFER.concepts(_CONCEPTS) if agent == "navigation" else None


@hookimpl
def rlinterp_environments() -> list[Entry]:
    return [
        _OFFER.entry("rlinterp/Maze-v0", "env:MazeEnv"),
        _OFFER.entry("rlinterp/OpenField-v0", "field:OpenField"),
    ]


@hookimpl
def rlinterp_studies() -> list[Entry]:
    return [
        _OFFER.entry(
            "navigation", "study:run", "grid cells, value iteration, detours and simulation"
        )
    ]
