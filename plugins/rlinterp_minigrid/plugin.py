"""What this plugin offers. Imports nothing that the ``minigrid`` extra installs."""

from rlinterp import AgentEntry, Entry, hookimpl
from rlinterp.plugins import Offers

_OFFER = Offers("rlinterp_minigrid", extra="minigrid", needs=("minigrid",))
_CONCEPTS = {
    "cue_shape": "the cue's shape, once it is out of view",
    "cue_colour": "the cue's colour, once it is out of view",
    "rule": "whether to match shape or colour, once the tile is out of view",
    "correct_side": "which way to go, once that can be known",
    "position": "(x, y)",
    "heading": "the direction that the agent faces",
}


@hookimpl
def rlinterp_agents() -> list[AgentEntry]:
    return [
        _OFFER.agent(
            "minigrid-dreamerv3",
            "agent:dreamer",
            "a DreamerV3 that plays Memory or Switching-Memory",
            train="training:train_dreamer",
        ),
        _OFFER.agent(
            "minigrid-lstm", "agent:lstm", "its PPO-LSTM baseline", train="training:train_lstm"
        ),
    ]


@hookimpl
def rlinterp_concepts(agent: str) -> list[Entry] | None:
    return _OFFER.concepts(_CONCEPTS) if agent in ("minigrid-dreamerv3", "minigrid-lstm") else None


@hookimpl
def rlinterp_environments() -> list[Entry]:
    return [
        _OFFER.entry(f"rlinterp/MiniGrid-{name}-v0", f"env:{name}")
        for name in ("Memory", "SwitchingMemory")
    ]


@hookimpl
def rlinterp_studies() -> list[Entry]:
    summary = "Sobotka et al. (2025): memory units, circuits and weight edits"
    return [_OFFER.entry("dreamer-memory", "study:run", summary)]
