"""What this plugin offers."""

from rlinterp import AgentEntry, Entry, hookimpl
from rlinterp.plugins import Offers

_OFFER = Offers("rlinterp_corridors")
_CONCEPTS = {"partner_goal": "the partner's corridor", "own_goal": "the agent's own corridor"}


@hookimpl
def rlinterp_agents() -> list[AgentEntry]:
    summary = "a GRU or DRC that must infer its partner's goal"
    return [_OFFER.agent("corridors", "agent:load", summary, train="agent:train")]


@hookimpl
def rlinterp_concepts(agent: str) -> list[Entry] | None:
    return _OFFER.concepts(_CONCEPTS) if agent == "corridors" else None


@hookimpl
def rlinterp_studies() -> list[Entry]:
    return [_OFFER.entry("partner-intent", "study:run", "reading and steering a partner's goal")]
