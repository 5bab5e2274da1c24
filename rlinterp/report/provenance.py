"""What every result records about where it came from."""

from importlib.metadata import version
from typing import Any

from rlinterp.rollout.episodes import Episodes


def provenance(episodes: Episodes, seed: int) -> dict[str, Any]:
    agent = episodes.agent
    return {
        "agent": agent and agent.name,
        "weights": agent and agent.fingerprint(),
        "return": float(episodes.returns.mean()),
        "episodes": len(episodes),
        "mode": episodes.mode,
        "seed": int(seed),
        "versions": {name: version(name) for name in ("rlinterp", "torch", "numpy", "gymnasium")},
    }
