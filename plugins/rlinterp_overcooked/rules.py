"""ZSC-Eval's rules, action mask and observation. A square is ``x * height + y``."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rlinterp_overcooked.layouts import COUNTER, DISHES, FLOOR, HATCH, ONIONS, POT

Ints = NDArray[np.int64]

STEPS, COOKING, CHANNELS = 400, 20, 20
STAY, INTERACT = 4, 5
#: Things to hold. Each one's channel is `ITEM_CHANNEL` plus its code.
NOTHING, SOUP, DISH, ONION = range(4)
ITEM_CHANNEL = 16
#: (x, y) offsets of north, south, east and west.
HEADINGS = ((0, -1), (0, 1), (1, 0), (-1, 0))


def game_type(squares: int) -> np.dtype[Any]:
    each = [(name, np.int64, 2) for name in ("place", "facing", "held", "shaped", "put")]
    board = [(name, np.int64, squares) for name in ("items", "onions", "timer")]
    return np.dtype([*each, *board, ("steps", np.int64), ("score", np.int64)])


@njit(cache=True)
def _ahead(terrain: Ints, square: int, heading: int) -> int:
    return square + HEADINGS[heading][0] * terrain.shape[1] + HEADINGS[heading][1]


@njit(cache=True)
def _interact(terrain: Ints, game: Any, player: int, pots_in_use: Any) -> int:
    """Returns the team's reward, and sets the player's shaped one."""
    at = _ahead(terrain, game.place[player], game.facing[player])
    kind, held = terrain.ravel()[at], game.held[player]
    if kind == COUNTER and (held == NOTHING) != (game["items"][at] == NOTHING):
        game.held[player], game["items"][at] = game["items"][at], held
        game.put[player] = -1 if held == NOTHING else at
    elif kind == ONIONS and held == NOTHING:
        game.held[player] = ONION
    elif kind == DISHES and held == NOTHING:
        useful = not (game["items"] == DISH).any() and pots_in_use > (game.held == DISH).sum()
        game.held[player], game.shaped[player] = DISH, 3 * useful
    elif kind == POT and held == ONION and game.onions[at] < 3:
        game.onions[at] += 1
        game.held[player], game.shaped[player] = NOTHING, 3
    elif kind == POT and held == DISH and game.timer[at] == COOKING:
        game.onions[at] = game.timer[at] = 0
        game.held[player], game.shaped[player] = SOUP, 5
    elif kind == HATCH and held == SOUP:
        game.held[player] = NOTHING
        return 20
    return 0


@njit(cache=True)
def play(terrain: Ints, games: Any, slots: Ints, actions: Ints) -> NDArray[np.float64]:
    """One step of each slot: interactions, then moves, then cooking. Returns the team's rewards."""
    rewards = np.zeros(len(slots))
    for i in range(len(slots)):
        game = games[slots[i]]
        game.shaped[:], game.put[:] = 0, -1
        pots_in_use, to = np.count_nonzero(game.onions), game.place.copy()
        for player in range(2):
            action = actions[i, player]
            if action == INTERACT:
                rewards[i] += _interact(terrain, game, player, pots_in_use)
            elif action != STAY:
                game.facing[player], ahead = action, _ahead(terrain, to[player], action)
                to[player] = ahead if terrain.ravel()[ahead] == FLOOR else to[player]
        if to[0] != to[1] and not (to[0] == game.place[1] and to[1] == game.place[0]):
            game.place[:] = to
        for at in range(terrain.size):
            game.timer[at] += game.onions[at] == 3 and game.timer[at] < COOKING
        game.steps += 1
        game.score += int(rewards[i])
    return rewards


@njit(cache=True)
def legal(terrain: Ints, games: Any, slots: Ints) -> NDArray[np.bool_]:
    allowed = np.ones((len(slots), 2, 6), np.bool_)
    for i in range(len(slots)):
        game = games[slots[i]]
        for player in range(2):
            at = _ahead(terrain, game.place[player], game.facing[player])
            kind, held = terrain.ravel()[at], game.held[player]
            allowed[i, player, game.facing[player]] = kind == FLOOR
            allowed[i, player, INTERACT] = (
                (kind == COUNTER and (held == NOTHING) != (game["items"][at] == NOTHING))
                or (kind in (ONIONS, DISHES) and held == NOTHING)
                or (kind == POT and held in (ONION, DISH))
                or (kind == HATCH and held == SOUP)
            )
    return allowed


@njit(cache=True)
def observe(terrain: Ints, games: Any, slots: Ints, lossy: bool = True) -> NDArray[np.uint8]:
    """(slots, players, x, y, 20). If ``lossy``, as in ZSC-Eval, a held item hides its kind."""
    seen = np.zeros((len(slots), 2, terrain.size, CHANNELS), np.uint8)
    for i in range(len(slots)):
        game, planes = games[slots[i]], seen[i, 0]
        for at, kind in enumerate(terrain.ravel()):
            if kind != FLOOR:
                planes[at, 9 + kind] = 1
            item = SOUP if kind == POT else game["items"][at]
            if item != NOTHING and not (lossy and item in (game.held[0], game.held[1])):
                planes[at, 15], planes[at, 16] = game.onions[at], game.timer[at]
                planes[at, ITEM_CHANNEL + item] = kind != POT
        for player in range(2):
            if game.held[player] != NOTHING:
                planes[game.place[player], ITEM_CHANNEL + game.held[player]] = 1
        seen[i, 1] = planes
        for viewer in range(2):
            for player in range(2):
                other, square = int(player != viewer), seen[i, viewer, game.place[player]]
                square[other] = square[2 + 4 * other + game.facing[player]] = 1
    return seen.reshape(len(slots), 2, terrain.shape[0], terrain.shape[1], CHANNELS)
