"""What this plugin offers. Imports nothing that the ``sokoban`` extra installs."""

from functools import partial

from rlinterp import AgentEntry, Entry, hookimpl

_NEEDS = ("numba", "msgpack", "pooch")
_entry = partial(Entry, extra="sokoban", needs=_NEEDS)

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
        AgentEntry(
            "sokoban-drc",
            "rlinterp_sokoban.agent:load",
            "a DRC(3,3) that plays Sokoban",
            extra="sokoban",
            needs=_NEEDS,
            train="rlinterp_sokoban.training:train",
            draw="rlinterp_sokoban.render:draw",
        )
    ]


@hookimpl
def rlinterp_concepts(agent: str) -> list[Entry] | None:
    if agent != "sokoban-drc":
        return None
    return [
        _entry(name, f"rlinterp_sokoban.concepts:{name}", what) for name, what in _CONCEPTS.items()
    ]


@hookimpl
def rlinterp_environments() -> list[Entry]:
    return [_entry("rlinterp/Sokoban-v0", "rlinterp_sokoban.env:SokobanEnv")]


@hookimpl
def rlinterp_studies() -> list[Entry]:
    summary = "Bush et al. (2025): probes, plan formation and steering"
    return [_entry("sokoban-planning", "rlinterp_sokoban.study.run:run", summary)]
