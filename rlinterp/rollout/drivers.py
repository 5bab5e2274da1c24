"""What the rollout loop steps: plain environments, a natively batched one, or a recording."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.envs import observations
from rlinterp.envs.factory import BatchedEnv, Slots, native_batch
from rlinterp.envs.games import Ending, Game, Player, View, make_game
from rlinterp.envs.world import World
from rlinterp.rollout.episodes import Episodes


@dataclass(frozen=True)
class Turn:
    """One player's move in some slots. ``actions`` is set where a recording has decided them."""

    player: Player
    slots: Slots
    observation: Any
    legal: NDArray[np.bool_] | None = None
    actions: NDArray[Any] | None = None


Moves = list[tuple[Turn, NDArray[Any]]]
#: Each player's reward in each of the slots that were stepped.
Rewards = dict[Player, NDArray[Any]]


class Driver(ABC):
    """Holds an episode in each slot. The loop resets slots itself, so nothing autoresets."""

    @abstractmethod
    def start(self, slots: Slots, episodes: Slots, seeds: Slots) -> None: ...

    @abstractmethod
    def turns(self, slots: Slots) -> list[Turn]: ...

    @abstractmethod
    def step(self, slots: Slots, moves: Moves) -> tuple[Rewards, NDArray[np.bool_]]:
        """The rewards, and in which slots the studied player's episode is over."""

    @abstractmethod
    def ending(self, slot: int) -> Ending:
        """How an episode ended. One that has not ended counts as truncated."""

    def env(self, slot: int) -> Any:
        raise ValueError("This needs a live environment, and these episodes are replayed.")

    def close(self) -> None:  # noqa: B027
        pass


class GamesDriver(Driver):
    def __init__(self, games: list[Game], player: Player) -> None:
        self._games, self._player = games, player

    def start(self, slots: Slots, episodes: Slots, seeds: Slots) -> None:
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self._games[slot].reset(seed)

    def turns(self, slots: Slots) -> list[Turn]:
        waiting = defaultdict(list)
        for slot in slots.tolist():
            for player, view in self._games[slot].waiting.items():
                waiting[player].append((slot, *view))
        turns = []
        for player, rows in waiting.items():
            own, seen, masks, _ = zip(*rows, strict=True)
            given = [None if mask is None else np.hstack(mask).astype(bool) for mask in masks]
            example = next((mask for mask in given if mask is not None), None)
            legal = None
            if example is not None:
                legal = np.stack([np.ones_like(example) if m is None else m for m in given])
            turns.append(Turn(player, np.array(own), observations.stack(list(seen)), legal))
        return turns

    def step(self, slots: Slots, moves: Moves) -> tuple[Rewards, NDArray[np.bool_]]:
        chosen: dict[int, dict[Player, Any]] = defaultdict(dict)
        for turn, actions in moves:
            own = (
                actions.tolist()
                if actions.ndim == 1 and actions.dtype.kind == "i"
                else actions.copy()
            )
            for slot, action in zip(turn.slots.tolist(), own, strict=True):
                chosen[slot][turn.player] = action
        rewards: Rewards = defaultdict(lambda: np.zeros(len(slots)))
        over = np.zeros(len(slots), bool)
        for row, slot in enumerate(slots.tolist()):
            game = self._games[slot]
            for player, reward in game.step(chosen[slot]).items():
                rewards[player][row] = reward
            over[row] = self._player in game.endings or not game.waiting
        return rewards, over

    def ending(self, slot: int) -> Ending:
        game = self._games[slot]
        view = game.waiting.get(self._player, View(None, None, {}))
        return game.endings.get(self._player, Ending(False, True, view.observation, view.info))

    def env(self, slot: int) -> Any:
        return self._games[slot].env

    def close(self) -> None:
        for game in self._games:
            game.env.close()


class BatchedDriver(Driver):
    def __init__(self, batch: BatchedEnv, capacity: int) -> None:
        self._batch = batch
        self._terminated, self._truncated = np.zeros((2, capacity), bool)

    def start(self, slots: Slots, episodes: Slots, seeds: Slots) -> None:
        self._batch.reset(slots, seeds)

    def turns(self, slots: Slots) -> list[Turn]:
        return [Turn(None, slots, self._batch.observe(slots))]

    def step(self, slots: Slots, moves: Moves) -> tuple[Rewards, NDArray[np.bool_]]:
        rewards, terminated, truncated = self._batch.step(slots, moves[0][1])
        self._terminated[slots], self._truncated[slots] = terminated, truncated
        return {None: rewards}, terminated | truncated

    def ending(self, slot: int) -> Ending:
        last = observations.take(self._batch.observe(np.array([slot])), 0)
        terminated = bool(self._terminated[slot])
        return Ending(
            terminated, self._truncated[slot] or not terminated, last, self._batch.info(slot)
        )


class ParallelDriver(BatchedDriver):
    """A `BatchedParallelEnv`."""

    def __init__(self, batch: Any, capacity: int, player: Player) -> None:
        super().__init__(batch, capacity)
        self._players, self._legal = batch.players, batch.legal
        self._studied = batch.players.index(player)

    def turns(self, slots: Slots) -> list[Turn]:
        seen, legal = self._batch.observe(slots), self._legal(slots)
        return [
            Turn(
                player,
                slots,
                observations.take(seen, np.s_[:, i]),
                None if legal is None else legal[:, i],
            )
            for i, player in enumerate(self._players)
        ]

    def step(self, slots: Slots, moves: Moves) -> tuple[Rewards, NDArray[np.bool_]]:
        joint = np.stack([actions for _, actions in moves], 1)
        rewards, over = super().step(slots, [(moves[0][0], joint)])
        return dict(zip(self._players, rewards[None].T, strict=True)), over

    def ending(self, slot: int) -> Ending:
        joint = super().ending(slot)
        return joint._replace(observation=observations.take(joint.observation, self._studied))


class ReplayDriver(Driver):
    def __init__(self, recording: Episodes, player: Player, capacity: int) -> None:
        self._recording, self._player = recording, player
        self._episode, self._row = np.zeros((2, capacity), np.int64)

    def start(self, slots: Slots, episodes: Slots, seeds: Slots) -> None:
        self._episode[slots], self._row[slots] = episodes, self._recording.starts[episodes]

    def _going(self, slots: Slots) -> NDArray[np.bool_]:
        return self._row[slots] < self._recording.starts[self._episode[slots] + 1]

    def turns(self, slots: Slots) -> list[Turn]:
        slots, recording = slots[self._going(slots)], self._recording  # an episode may be empty
        rows = self._row[slots]
        legal = None if recording.legal is None else recording.legal[rows]
        seen = observations.take(recording.observations, rows)
        return (
            [Turn(self._player, slots, seen, legal, recording.actions[rows])] if len(rows) else []
        )

    def step(self, slots: Slots, moves: Moves) -> tuple[Rewards, NDArray[np.bool_]]:
        rewards = self._recording.rewards.take(self._row[slots], mode="clip") * self._going(slots)
        self._row[slots] += 1
        return {self._player: rewards}, ~self._going(slots)

    def ending(self, slot: int) -> Ending:
        episode = self._recording[int(self._episode[slot])]
        return Ending(
            episode.terminated, episode.truncated, episode.final_observation, episode.info
        )


def live_driver(world: World, capacity: int, needs_env: bool) -> Driver:
    """The batched form if there is one, unless labelers or conditions must read plain envs."""
    if world.make is None:
        raise ValueError("This agent was wrapped without an environment, so it can only replay.")
    envs = [world.make()]
    if not needs_env and (batch := native_batch(envs[0], capacity)) is not None:
        envs[0].close()
        if hasattr(batch, "players"):
            return ParallelDriver(batch, capacity, world.player)
        return BatchedDriver(batch, capacity)
    envs += [world.make() for _ in range(capacity - 1)]
    return GamesDriver([make_game(env, world.uses_global_generators) for env in envs], world.player)
