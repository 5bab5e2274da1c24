"""Crafter's symbols: ``sees_MATERIAL``, ``remembers_MATERIAL`` and ``has_ITEM``."""

from typing import Any

from rlinterp import Concept, concept

_LABELERS = {
    "sees": lambda game, material: material in game.in_view,
    "remembers": lambda game, material: material in game.remembered,
    "has": lambda game, item: game.inventory[item],
}


def __getattr__(name: str) -> Concept:
    verb, _, thing = name.partition("_")
    if verb not in _LABELERS:
        raise AttributeError(name)

    def label(env: Any) -> Any:
        return _LABELERS[verb](env.unwrapped, thing)

    return concept(label, name=name, kind="numbers" if verb == "has" else "classes")
