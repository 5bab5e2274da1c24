"""What this plugin offers. Imports nothing that the ``sokoban`` extra installs."""

from rlinterp import AgentEntry, Entry, hookimpl
from rlinterp.plugins import Offers

_OFFER = Offers("rlinterp_sokoban", extra="sokoban", needs=("numba", "msgpack", "pooch"))

_CONCEPTS = {
    "box_push_direction": "the direction in which a box next leaves each square",
    "agent_approach_direction": "the direction in which the agent next enters each square",
    "box_approach_direction": "the direction in which a box next enters each square",
    "agent_exit_direction": "the direction in which the agent next leaves each square",
    "box_push": "whether a box will leave each square",
    "agent_approach": "whether the agent will enter each square",
    **{f"action_in_{n}": f"the action {n} step(s) from now" for n in range(1, 11)},
}


@hookimpl
def rlinterp_agents() -> list[AgentEntry]:
    return [
        _OFFER.agent(
            "sokoban-drc",
            "agent:load",
            "a DRC(3,3) that plays Sokoban",
            train="training:train",
            draw="render:draw",
        )
    ]


@hookimpl
def rlinterp_concepts(agent: str) -> list[Entry] | None:
    return _OFFER.concepts(_CONCEPTS) if agent == "sokoban-drc" else None


@hookimpl
def rlinterp_environments() -> list[Entry]:
    return [_OFFER.entry("rlinterp/Sokoban-v0", "env:SokobanEnv")]


@hookimpl
def rlinterp_studies() -> list[Entry]:
    summary = "Bush et al. (2025): probes, plan formation and steering"
    return [_OFFER.entry("sokoban-planning", "study.run:run", summary)]
