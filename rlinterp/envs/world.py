"""What an agent needs to know of its environment before it has played."""

import copy
import random
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rlinterp import trees
from rlinterp.envs import observations
from rlinterp.envs.factory import EnvFactory, env_factory
from rlinterp.envs.games import Game, Player, make_game, seeded_globals

_SAMPLES, _PATIENCE = 16, 2000


@dataclass(frozen=True)
class World:
    """An environment from one player's side. ``make`` is None for logged episodes."""

    make: EnvFactory | None
    player: Player
    action_space: gym.Space[Any]
    #: A batch of real observations, on which the agent's sites are found.
    samples: Any
    uses_global_generators: bool = False

    def sample(self, step: int, size: int) -> Any:
        count = len(next(iter(trees.leaves(self.samples).values())))
        return observations.take(self.samples, (step * size + np.arange(size)) % count)


def _random_actions(game: Game, rng: np.random.Generator) -> dict[Player, Any]:
    actions = {}
    for player, (_, legal, _) in game.waiting.items():
        space = copy.deepcopy(game.action_space(player))
        space.seed(int(rng.integers(2**31)))
        if legal is not None and isinstance(space, gym.spaces.Discrete):
            actions[player] = space.sample(np.asarray(legal, np.int8))
        elif legal is not None and isinstance(space, gym.spaces.MultiDiscrete):
            parts = np.split(np.hstack(legal).astype(np.int8), np.cumsum(space.nvec)[:-1])
            actions[player] = space.sample(tuple(parts))
        else:
            actions[player] = space.sample()
    return actions


def explore(make: EnvFactory, player: Player) -> World:
    """Plays at random until the player has seen a few observations. None means the first player."""
    env, other = make(), make()
    if env is other:
        return explore(env_factory(env), player)  # the function always returns one: copy that
    game, rng, seen, met = make_game(env), np.random.default_rng(0), [], set[Player]()
    other.close()
    with seeded_globals(0):
        before = np.random.get_state(), random.getstate()
        for step in range(_PATIENCE):
            if not game.waiting:
                game.reset(step)
            met.update(game.waiting)
            if player is None:
                player = next(iter(game.waiting))
            if player in game.waiting:
                seen.append(copy.deepcopy(game.waiting[player].observation))
                space = game.action_space(player)
                if len(seen) == _SAMPLES:
                    break
            game.step(_random_actions(game, rng))
        after = np.random.get_state(), random.getstate()
    env.close()
    if not seen:
        raise ValueError(f"Player {player!r} never had a turn. These did: {sorted(map(str, met))}.")
    same = all(map(np.array_equal, before[0], after[0])) and before[1] == after[1]
    return World(make, player, space, observations.stack(seen), not same)
