"""What this plugin offers. Imports nothing that the ``overcooked`` extra installs."""

from rlinterp import AgentEntry, Entry, hookimpl
from rlinterp.plugins import Offers

_OFFER = Offers("rlinterp_overcooked", extra="overcooked", needs=("numba",))
_EACH = {
    "held": "what {} holds",
    "position": "whether {} is on each square",
    "next_interaction": "what {} does next",
    "next_square": "whether each square is where {} next interacts",
}
_CONCEPTS = {
    **{name: what.format("the agent") for name, what in _EACH.items()},
    **{f"partner_{name}": what.format("the partner") for name, what in _EACH.items()},
    "items": "what lies on each square",
    "pot_state": "how far each pot has got",
    "partner_type": "the counter that the partner likes to use",
}


@hookimpl
def rlinterp_agents() -> list[AgentEntry]:
    summary = "a GRU that cooks with a population of partners"
    return [
        _OFFER.agent(
            "overcooked-gru", "agent:load", summary, train="training:train", draw="render:draw"
        )
    ]


@hookimpl
def rlinterp_concepts(agent: str) -> list[Entry] | None:
    return _OFFER.concepts(_CONCEPTS) if agent == "overcooked-gru" else None


@hookimpl
def rlinterp_studies() -> list[Entry]:
    return [
        _OFFER.entry("overcooked", "study:run", "a flat GRU, read square by square with an SAE")
    ]
