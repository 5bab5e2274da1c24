"""One episode of a Gymnasium, PettingZoo parallel or turn-based environment, seen alike."""

import random
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

#: A PettingZoo agent id; None in a Gymnasium environment.
Player = Hashable


class View(NamedTuple):
    """What a player has when it must act. ``legal`` is the action mask, if there is one."""

    observation: Any
    legal: Any
    info: Mapping[str, Any]


class Ending(NamedTuple):
    terminated: bool
    truncated: bool
    observation: Any
    info: Mapping[str, Any]


def _view(observation: Any, info: Mapping[str, Any]) -> View:
    if isinstance(observation, Mapping) and "action_mask" in observation:
        return View(observation, observation["action_mask"], info)
    return View(observation, info.get("action_mask"), info)


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seeds NumPy's and Python's global generators, and puts them back afterwards."""
    saved = np.random.get_state(), random.getstate()
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(saved[0])
        random.setstate(saved[1])


class Game(ABC):
    """``waiting`` holds the players who act next; ``endings``, those who are done.

    With ``own_globals``, an environment that draws from the global generators gets them seeded
    by episode and step, so that it too depends on its seed alone.
    """

    def __init__(self, env: Any, own_globals: bool) -> None:
        self.env, self._own_globals = env, own_globals
        self.waiting: dict[Player, View] = {}
        self.endings: dict[Player, Ending] = {}
        self._draw = 0

    def _randomness(self) -> Any:
        self._draw += 1
        return seeded_globals(self._draw) if self._own_globals else nullcontext()

    def reset(self, seed: int) -> None:
        self.endings, self._draw = {}, hash((seed, 0)) % 2**62
        with self._randomness():
            self._reset(seed)

    def step(self, actions: Mapping[Player, Any]) -> Mapping[Player, float]:
        """Plays one action for each waiting player, and returns the rewards."""
        with self._randomness():
            return self._step(actions)

    def action_space(self, player: Player) -> gym.Space[Any]:
        return self.env.action_space(player)

    @abstractmethod
    def _reset(self, seed: int) -> None: ...

    @abstractmethod
    def _step(self, actions: Mapping[Player, Any]) -> Mapping[Player, float]: ...


class _Solo(Game):
    def action_space(self, player: Player) -> gym.Space[Any]:
        return self.env.action_space

    def _wait(self, observation: Any, info: Mapping[str, Any]) -> None:
        view = _view(observation, info)
        if view.legal is None and self._masks:
            view = view._replace(legal=self._masks())
        self.waiting = {None: view}

    def _reset(self, seed: int) -> None:
        masked = self.env.has_wrapper_attr("action_masks")  # sb3-contrib's convention
        self._masks = self.env.get_wrapper_attr("action_masks") if masked else None
        self._wait(*self.env.reset(seed=seed))

    def _step(self, actions: Mapping[Player, Any]) -> Mapping[Player, float]:
        observation, reward, terminated, truncated, info = self.env.step(actions[None])
        if terminated or truncated:
            self.waiting = {}
            self.endings[None] = Ending(bool(terminated), bool(truncated), observation, info)
        else:
            self._wait(observation, info)
        return {None: reward}


class _Parallel(Game):
    def _wait(self, observations: Any, infos: Any) -> None:
        self.waiting = {
            player: _view(observations[player], infos.get(player, {}))
            for player in self.env.agents
            if player not in self.endings
        }

    def _reset(self, seed: int) -> None:
        self._wait(*self.env.reset(seed=seed))

    def _step(self, actions: Mapping[Player, Any]) -> Mapping[Player, float]:
        observations, rewards, terminated, truncated, infos = self.env.step(dict(actions))
        for player in actions:
            ends = bool(terminated.get(player)), bool(truncated.get(player))
            if any(ends):
                self.endings[player] = Ending(
                    *ends, observations.get(player), infos.get(player, {})
                )
        self._wait(observations, infos)
        return rewards


class _TurnBased(Game):
    def _advance(self) -> None:
        self.waiting = {}
        while self.env.agents and not self.waiting:
            player = self.env.agent_selection
            observation, _, terminated, truncated, info = self.env.last()
            if terminated or truncated:
                self.endings[player] = Ending(bool(terminated), bool(truncated), observation, info)
                self.env.step(None)
            else:
                self.waiting = {player: _view(observation, info)}

    def _reset(self, seed: int) -> None:
        self.env.reset(seed=seed)
        self._advance()

    def _step(self, actions: Mapping[Player, Any]) -> Mapping[Player, float]:
        self.env.step(actions[self.env.agent_selection])
        rewards = dict(self.env.rewards)  # stepping a finished player clears them
        self._advance()
        return rewards


def make_game(env: Any, own_globals: bool = False) -> Game:
    if isinstance(env, gym.Env):
        return _Solo(env, own_globals)
    from pettingzoo import AECEnv, ParallelEnv

    if isinstance(env, ParallelEnv | AECEnv):
        return (_Parallel if isinstance(env, ParallelEnv) else _TurnBased)(env, own_globals)
    raise TypeError(f"{type(env).__name__} is neither a Gymnasium nor a PettingZoo environment.")
