"""What this plugin offers. Imports nothing that the ``crafter`` extra installs."""

from rlinterp import AgentEntry, Entry, hookimpl
from rlinterp.plugins import Offers

_OFFER = Offers("rlinterp_crafter", extra="crafter", needs=("crafter",))
_MATERIALS = "water grass stone path sand tree lava coal iron diamond table furnace"
_TOOLS = [f"{made}_{tool}" for tool in ("pickaxe", "sword") for made in ("wood", "stone", "iron")]
_ITEMS = [
    "health",
    "food",
    "drink",
    "energy",
    "sapling",
    "wood",
    "stone",
    "coal",
    "iron",
    "diamond",
]
_CONCEPTS = {
    **{f"sees_{name}": f"whether {name} is in view" for name in _MATERIALS.split()},
    **{f"remembers_{name}": "whether it was, and is not now" for name in _MATERIALS.split()},
    **{f"has_{name}": "how much is in the inventory" for name in _ITEMS + _TOOLS},
}


@hookimpl
def rlinterp_agents() -> list[AgentEntry]:
    summary = "a small DreamerV3 with a symbolic code"
    return [_OFFER.agent("crafter-dreamerv3", "agent:load", summary, train="agent:train")]


@hookimpl
def rlinterp_concepts(agent: str) -> list[Entry] | None:
    return _OFFER.concepts(_CONCEPTS) if agent == "crafter-dreamerv3" else None


@hookimpl
def rlinterp_environments() -> list[Entry]:
    return [_OFFER.entry("rlinterp/Crafter-v0", "env:CrafterEnv")]


@hookimpl
def rlinterp_studies() -> list[Entry]:
    return [
        _OFFER.entry("dreamer-symbols", "study:run", "Saldyt and Zand: symbols in a world model")
    ]
