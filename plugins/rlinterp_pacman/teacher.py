"""Hand-written players: a look-ahead search that the agent imitates, and a plain baseline."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rlinterp_pacman.rules import FAR, Games, Ints, destination, distances

_DEPTH, _DISCOUNT = 14, 0.9
#: What staying alive is worth, in food.
_LIFE = 25.0


@njit(cache=True)
def _reach(speed: float) -> NDArray[np.float64]:
    """[steps, distance]: the chance that a ghost covers at least that distance in those steps."""
    table = np.zeros((_DEPTH + 1, FAR + 1))
    table[:, 0] = 1
    for t in range(1, _DEPTH + 1):
        for d in range(1, t + 1):
            table[t, d] = speed * table[t - 1, d - 1] + (1 - speed) * table[t - 1, d]
    return table


@njit(cache=True)
def _values(game: Any, values: NDArray[np.float64]) -> None:
    """Tries every route of `_DEPTH` steps that turns back only in dead ends.

    Ghosts are not simulated: a route survives unless the nearest could reach a square first.
    """
    ghost = distances(game.wall, game.ghosts[: game.ghost_count])
    food = distances(game.wall, np.flatnonzero(game.food))
    reach, path = _reach(min(0.4 + 0.1 * game.level, 1.0)), np.full(_DEPTH + 1, game.agent)
    # The first action, the depth, the square, power, steps of hunting, gain and the risk of death.
    stack = [
        (a, 1, destination(game.wall, game.agent, a), game.power, 0, 0.0, 0.0) for a in range(5)
    ]
    while len(stack) > 0:
        first, depth, square, power, hunted, gain, risk = stack.pop()
        path[depth], fresh = square, square not in path[1:depth]
        reward = 1.0 * fresh * game.food[square]
        if power == 0:
            danger = reach[hunted, ghost[square]]
            risk = max(risk, danger * 0.97**depth)
        if fresh and game.pills[square]:
            reward, power = reward + 1, 10
        if power == 0:
            hunted += 1
            risk = max(risk, reach[hunted, ghost[square]] * 0.97**depth)
        elif fresh and ghost[square] == 0 and depth < 6:
            reward += 3
        gain += reward * (1 - risk) * _DISCOUNT ** (depth - 1)
        if depth == _DEPTH:
            onward = 0.0 if gain > 0 else _DISCOUNT ** (depth + food[square] - 1)
            values[first] = max(values[first], gain + onward - _LIFE * risk)
            continue
        before = len(stack)
        for action in range(1, 5):
            ahead = destination(game.wall, square, action)
            if ahead != square and ahead != path[depth - 1]:
                stack.append((first, depth + 1, ahead, max(power - 1, 0), hunted, gain, risk))
        if len(stack) == before:
            stack.append((first, depth + 1, path[depth - 1], max(power - 1, 0), hunted, gain, risk))


@njit(cache=True)
def look_ahead(games: Games, slots: Ints) -> NDArray[np.float64]:
    """(slots, 5) values of the actions."""
    values = np.full((len(slots), 5), -np.inf)
    for i in range(len(slots)):
        _values(games[slots[i]], values[i])
    return values


@njit(cache=True)
def nearest_food(games: Games, slots: Ints) -> NDArray[np.float64]:
    """Likewise, for a player who heads for the nearest food and ignores the ghosts."""
    values = np.zeros((len(slots), 5))
    for i in range(len(slots)):
        game = games[slots[i]]
        food = distances(game.wall, np.flatnonzero(game.food))
        for action in range(5):
            values[i, action] = -food[destination(game.wall, game.agent, action)]
    return values
