"""Pictures of recorded episodes, made by playing their seeds and actions again."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp import trees
from rlinterp.rollout.collecting import collect
from rlinterp.rollout.episodes import Episodes

Frame = NDArray[np.uint8]


def frames(episodes: Episodes, chosen: Iterable[int], steps: Iterable[int]) -> list[Frame] | None:
    """What ``env.render()`` shows at one step of each chosen episode.

    None if there is no environment that renders to an array, or if it does not repeat itself.
    """
    agent, wanted = episodes.agent, list(zip(chosen, steps, strict=True))
    if (
        agent is None
        or (make := agent.world.make) is None
        or episodes.mode == "logged"
        or not wanted
    ):
        return None
    needed = defaultdict(set)
    for episode, step in wanted:
        needed[episode].add(step)
    order, drawn = list(needed), dict[tuple[int, int], Frame]()
    clocks: dict[int, list[int]] = {}

    def rendering() -> Any:
        env = make()
        env.unwrapped.render_mode = "rgb_array"
        return env

    def capture(env: Any) -> None:
        # All episodes start at once, so environments first come here in the episodes' order.
        clock = clocks.setdefault(id(env), [order[len(clocks) % len(order)], 0])
        if clock[1] in needed[clock[0]]:
            drawn[clock[0], clock[1]] = np.array(env.unwrapped.render(), np.uint8)
        clock[1] += 1

    example = make()
    modes = getattr(example.unwrapped, "metadata", {}).get("render_modes", ())
    example.close()
    if "rgb_array" not in modes:
        return None
    size = 1 if agent.gradient_batch == 1 else len(order)
    if size < len(order):
        parts = [frames(episodes, [episode], [step]) for episode, step in wanted]
        return [part[0] for part in parts if part] if all(parts) else None
    longest = max(episodes.clock[episodes.starts[episode] + step] for episode, step in wanted)
    try:
        again = collect(
            agent.in_env(rendering),
            episodes.seeds[order],
            sites=[],
            concepts=[capture],
            force=[list(episodes[episode].actions) for episode in order].__getitem__,
            max_steps=int(longest) + 1,
            batch_size=size,
        )
    except ValueError as error:
        warnings.warn(f"There are no pictures, since rendering failed. {error}", stacklevel=2)
        return None
    rows = episodes.rows_of(np.array(order), np.minimum(again.lengths, episodes.lengths[order]))
    pairs = zip(*(trees.leaves(e.observations).values() for e in (episodes, again)), strict=True)
    same = episodes.mode == "imagined" or all(np.array_equal(old[rows], new) for old, new in pairs)
    return [drawn[moment] for moment in wanted] if same else None
