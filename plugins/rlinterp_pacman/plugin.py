"""What this plugin offers. Imports nothing that the ``pacman`` extra installs."""

from rlinterp import AgentEntry, Entry, hookimpl
from rlinterp.plugins import Offers

_OFFER = Offers("rlinterp_pacman", extra="pacman", needs=("numba",))
_CONCEPTS = {
    "agent_approach_direction_16": "the direction in which it enters each square within 16 steps",
    "agent_approach_16": "whether it enters each square within 16 steps",
    "ghost_approach_8": "whether a ghost enters each square within 8 steps",
    "ghost_distance": "the steps to the nearest ghost",
    "edible_steps": "how long the ghosts stay edible",
}


@hookimpl
def rlinterp_agents() -> list[AgentEntry]:
    summary = "a DRC(3,3) that plays Mini PacMan"
    return [
        _OFFER.agent(
            "pacman-drc", "agent:load", summary, train="training:train", draw="render:draw"
        )
    ]


@hookimpl
def rlinterp_concepts(agent: str) -> list[Entry] | None:
    return _OFFER.concepts(_CONCEPTS) if agent == "pacman-drc" else None


@hookimpl
def rlinterp_environments() -> list[Entry]:
    return [_OFFER.entry("rlinterp/PacMan-v0", "env:PacManEnv")]


@hookimpl
def rlinterp_studies() -> list[Entry]:
    return [
        _OFFER.entry("pacman-planning", "study:run", "Bush et al. (2025), Appendix H, and steering")
    ]
