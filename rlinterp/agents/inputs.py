"""The optional inputs of a step, which it asks for by naming them as parameters."""

import inspect
from collections.abc import Callable
from typing import Any

#: Accepted parameter names, and what each receives.
EXTRAS = {
    **dict.fromkeys(("previous_action", "prev_action", "last_action"), "previous_action"),
    **dict.fromkeys(("previous_reward", "prev_reward", "last_reward"), "previous_reward"),
    **dict.fromkeys(("first", "is_first", "episode_start"), "first"),
    "step_number": "step",
    "episode_seed": "seed",
    "noise_key": "noise_key",
}


def requested(function: Callable[..., Any]) -> dict[str, str]:
    return {name: EXTRAS[name] for name in inspect.signature(function).parameters if name in EXTRAS}
