"""`check_agent`: the contract that every engine relies on, one invariant at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import nn

from rlinterp import trees
from rlinterp.agents.agent import Agent
from rlinterp.concepts.concept import concept
from rlinterp.rollout.collecting import collect, replay
from rlinterp.rollout.episodes import Episodes

_SEEDS, _STEPS = [0, 1, 2, 3, 4], 40


def _close(first: object, second: object) -> bool:
    pairs = zip(trees.leaves(first).values(), trees.leaves(second).values(), strict=True)
    return all(
        a.shape == b.shape
        and (np.allclose(a, b, 1e-3, 1e-4, True) if a.dtype.kind == "f" else (a == b).all())
        for a, b in pairs
    )


def _computed(episodes: Episodes) -> object:
    return episodes.policy, episodes.activations


def _seeds_fix_the_environment(agent: Agent, alone: Episodes) -> str:
    def follow(**options: Any) -> object:
        played = collect(
            agent,
            _SEEDS,
            sites=[],
            max_steps=_STEPS,
            force=lambda i: list(alone[i].actions),
            **options,
        )
        return played.lengths, played.observations, played.rewards

    # A concept of the environment makes the rollout use plain environments.
    plain = follow(concepts=[concept(lambda env: None)], batch_size=2)
    if not _close(plain, follow(concepts=[concept(lambda env: None)], batch_size=1)):
        raise ValueError(
            "The same seed and actions gave different episodes. reset(seed=) must fix all chance "
            "(use self.np_random), and nothing may carry over from the episode before."
        )
    if not _close(plain, follow(batch_size=2)):
        raise ValueError(
            "env.batched() plays differently from the plain environment on the same seeds."
        )
    return "a seed and the actions fix an episode"


def _resets_are_complete(agent: Agent, alone: Episodes) -> str:
    backwards = replay(agent, alone[::-1], batch_size=1)[::-1]
    if not _close(_computed(alone), _computed(backwards)):
        raise ValueError(
            "The same observations gave another policy after a different episode. Something is "
            "remembered outside the state, or is drawn from a generator other than torch's. "
            "Return every memory from step() as part of the state."
        )
    return "nothing outlives an episode"


def _batches_agree(agent: Agent, alone: Episodes) -> str:
    if not _close(_computed(alone), _computed(replay(agent, alone, batch_size=3))):
        raise ValueError(
            "An episode gives another policy in a batch than alone. Look for a mean, a "
            "normalisation or a reshape across the batch, or an RNN without batch_first."
        )
    return "batched and single runs agree"


def _memory_is_carried(agent: Agent, alone: Episodes) -> str:
    if not agent.state_sites:
        if any(isinstance(module, nn.RNNBase | nn.RNNCellBase) for module in agent.net.modules()):
            raise ValueError(
                "The network has a recurrent layer, but step() returns no state, so it plays "
                "without memory. Pass the state into the layer, and return the new one."
            )
        return "the agent has no memory"
    if _close(alone.activations, replay(agent, alone, memoryless=True).activations):
        raise ValueError(
            "The state does not depend on earlier steps: wiping it changes nothing. step() must "
            "pass its state argument to the network, and return the network's new state."
        )
    return "memory is carried from step to step"


_CHECKS: list[Callable[[Agent, Episodes], str]] = [
    _resets_are_complete,
    _batches_agree,
    _memory_is_carried,
    _seeds_fix_the_environment,
]


def check_agent(agent: Agent) -> list[str]:
    """Plays a few short episodes. Returns what holds, or raises ValueError saying what to fix."""
    before = agent.fingerprint()
    alone = collect(agent, _SEEDS, batch_size=1, max_steps=_STEPS)
    passed = [check(agent, alone) for check in _CHECKS]
    if agent.fingerprint() != before:
        raise ValueError(
            "Playing changed the network's weights or buffers. Freeze them in eval mode."
        )
    return [*passed, "playing leaves the weights alone"]
