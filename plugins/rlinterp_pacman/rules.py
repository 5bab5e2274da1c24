"""The rules of Bush et al.'s Mini PacMan. A square is ``row * 13 + column``; a game is a `GAME`."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Games = NDArray[Any]

SIZE = 13
SQUARES = SIZE * SIZE
CHANNELS, AGENT_CHANNEL = 14, 13
FOOD_CHANNEL, EATEN_CHANNEL, PILL_CHANNEL = 1, 5, 9
LEVEL_STEPS = 500
FAR = 999
_MAX_GHOSTS = 64
#: (row, column) offsets of no-op, up, down, left and right.
OFFSETS = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
GAME = np.dtype(
    [
        ("wall", np.uint8, SQUARES),
        ("food", np.uint8, SQUARES),
        ("pills", np.int64, SQUARES),
        ("ghosts", np.int64, _MAX_GHOSTS),
        *[(name, np.int64) for name in ("ghost_count", "first_count", "agent", "power")],
        *[(name, np.int64) for name in ("level", "steps")],
        ("chance", np.uint64),
    ],
    align=True,
)


@njit(cache=True)
def _uniform(game: Any) -> float:
    """SplitMix64, so that a game depends on its own seed alone."""
    game.chance += np.uint64(0x9E3779B97F4A7C15)
    x = (game.chance ^ (game.chance >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((x ^ (x >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@njit(cache=True)
def _pick(game: Any, options: Any) -> Any:
    return options[int(_uniform(game) * len(options))]


@njit(cache=True)
def _shifted(square: int, action: int, length: int) -> int:
    row = square // SIZE + length * OFFSETS[action][0]
    column = square % SIZE + length * OFFSETS[action][1]
    return row * SIZE + column if 0 <= row < SIZE and 0 <= column < SIZE else -1


@njit(cache=True)
def destination(wall: Any, square: int, action: int) -> int:
    ahead = _shifted(square, action, 1)
    return square if ahead < 0 or wall[ahead] else ahead


@njit(cache=True)
def distances(wall: Any, sources: Ints) -> Ints:
    """Each square's distance through the maze to the nearest source; `FAR` if there is no way."""
    found, queue = np.full(SQUARES, FAR), list(sources)
    found[sources] = 0
    for square in queue:
        for action in range(1, 5):
            ahead = destination(wall, square, action)
            if found[ahead] == FAR:
                found[ahead] = found[square] + 1
                queue.append(ahead)
    return found


@njit(cache=True)
def _carve(game: Any) -> None:
    """Prim's algorithm on the even squares; then some walls between two passages are opened."""
    wall = game.wall
    wall[:] = True
    start = 2 * SIZE * int(_uniform(game) * 7) + 2 * int(_uniform(game) * 7)
    candidates = [(start, start)]
    while len(candidates) > 0:
        square, parent = candidate = _pick(game, candidates)
        candidates.remove(candidate)
        if wall[square]:
            wall[square] = wall[(square + parent) // 2] = False
            for action in range(1, 5):
                beyond = _shifted(square, action, 2)
                if beyond >= 0 and wall[beyond]:
                    candidates.append((beyond, square))
    for row in range(1, SIZE - 1):
        for at in range(row * SIZE + 1, (row + 1) * SIZE - 1):
            above, left = wall[at - SIZE], wall[at - 1]
            between = above == wall[at + SIZE] and left == wall[at + 1] and above != left
            if wall[at] and between and _uniform(game) < 0.3:
                wall[at] = False


@njit(cache=True)
def _next_level(game: Any) -> None:
    game.level += 1
    game.power = game.steps = 0
    game.food[:] = game.wall == 0
    game.food[game.agent] = False
    game.pills[:] = 0
    floor = np.flatnonzero(game.wall == 0)
    for _ in range(4):
        game.pills[_pick(game, floor)] += 1
    growth = (0.25 + 2 * _uniform(game)) * (game.level - 1)
    game.ghost_count = min(int(game.first_count + growth), _MAX_GHOSTS)
    apart = (floor // SIZE - game.agent // SIZE) ** 2 + (floor % SIZE - game.agent % SIZE) ** 2
    for i in range(game.ghost_count):
        game.ghosts[i] = _pick(game, floor[apart >= 25])


@njit(cache=True)
def reset(games: Games, slots: Ints, seeds: Ints) -> None:
    for i in range(len(slots)):
        game = games[slots[i]]
        game.chance, game.level, game.first_count = np.uint64(seeds[i]), 0, 1
        _carve(game)
        product = _uniform(game)
        while product > np.exp(-1.0):  # Knuth's Poisson sampler
            game.first_count += 1
            product *= _uniform(game)
        game.agent = _pick(game, np.flatnonzero(game.wall == 0))
        _next_level(game)


@njit(cache=True)
def _manhattan(a: int, b: int) -> int:
    return abs(a // SIZE - b // SIZE) + abs(a % SIZE - b % SIZE)


@njit(cache=True)
def _chase(blocked: Any, start: int, goal: int) -> int:
    """The first square of the A* path, with the reference's order of ties; -1 if there is none."""
    cost, first = np.full(SQUARES, FAR), np.full(SQUARES, start)
    cost[start], queue = 0, [(0, 0, start)]
    while len(queue) > 0:
        best = min(queue)
        queue.remove(best)
        square = best[2]
        if square == goal:
            return first[goal]
        for action in range(1, 5):
            ahead = destination(blocked, square, action)
            if cost[square] + 1 < cost[ahead]:
                cost[ahead] = cost[square] + 1
                first[ahead] = ahead if square == start else first[square]
                queue.append((cost[ahead] + _manhattan(ahead, goal), cost[ahead], ahead))
    return -1


@njit(cache=True)
def _ghost_move(game: Any, ghost: int) -> int:
    here, blocked = game.ghosts[ghost], game.wall.copy()
    blocked[game.ghosts[: game.ghost_count]] = True
    moves = np.array([destination(blocked, here, action) for action in range(1, 5)])
    moves = moves[moves != here]
    if len(moves) == 0:
        return here
    if _uniform(game) >= 0.05:
        if game.power > 0:
            return moves[np.argmax(np.array([_manhattan(move, game.agent) for move in moves]))]
        move = _chase(blocked, here, game.agent)
        if move >= 0:
            return move
    return _pick(game, moves)


@njit(cache=True)
def _ghost_on(game: Any, square: int) -> int:
    for ghost in range(game.ghost_count):
        if game.ghosts[ghost] == square:
            return ghost
    return -1


@njit(cache=True)
def _eat_ghost(game: Any, ghost: int) -> float:
    game.ghosts[ghost:-1] = game.ghosts[ghost + 1 :].copy()
    game.ghost_count -= 1
    return 5.0


@njit(cache=True)
def ghost_speed(game: Any) -> float:
    """The chance that a ghost moves on the coming step."""
    return (0.4 + 0.1 * game.level) / (2 if game.power > 0 else 1)


@njit(cache=True)
def _step(game: Any, action: int) -> tuple[float, bool]:
    game.steps += 1
    speed, reward = ghost_speed(game), 0.0
    ahead = destination(game.wall, game.agent, action)
    died = game.power == 0 and _ghost_on(game, ahead) >= 0
    if not died:
        game.agent = ahead
        reward += game.food[ahead]
        game.food[ahead] = False
        if game.pills[ahead]:
            game.pills[ahead] -= 1
            reward, game.power = reward + 2, 10
        met = _ghost_on(game, ahead)
        if met >= 0:
            reward += _eat_ghost(game, met)
    for ghost in range(game.ghost_count):
        if _uniform(game) < speed:
            game.ghosts[ghost] = _ghost_move(game, ghost)
            if game.ghosts[ghost] == game.agent and game.power > 0:
                reward += _eat_ghost(game, ghost)
                break
            died |= game.ghosts[ghost] == game.agent
    game.power = max(game.power - 1, 0)
    if not game.food.any():
        _next_level(game)
    return reward, died


@njit(cache=True)
def play(games: Games, slots: Ints, actions: Ints) -> tuple[Any, Any]:
    """One step of each slot. Returns the rewards, and who died."""
    rewards, died = np.zeros(len(slots)), np.zeros(len(slots), np.bool_)
    for i in range(len(slots)):
        rewards[i], died[i] = _step(games[slots[i]], actions[i])
    return rewards, died


@njit(cache=True)
def observe(games: Games, slots: Ints) -> NDArray[np.uint8]:
    seen = np.zeros((len(slots), CHANNELS, SQUARES), np.uint8)
    for i in range(len(slots)):
        game, planes = games[slots[i]], seen[i]
        planes[0], planes[PILL_CHANNEL] = game.wall, game.pills > 0
        planes[FOOD_CHANNEL] = game.food & (game.pills == 0)
        planes[EATEN_CHANNEL] = (game.wall | game.food) == 0
        planes[FOOD_CHANNEL, game.agent] = planes[EATEN_CHANNEL, game.agent] = 0
        planes[AGENT_CHANNEL, game.agent] = 1
        mood = 1 if game.power == 0 else 2 if game.power < 3 else 3
        for square in game.ghosts[: game.ghost_count]:
            for ground in (FOOD_CHANNEL, EATEN_CHANNEL, PILL_CHANNEL):
                if planes[ground, square]:
                    planes[ground, square], planes[ground + mood, square] = 0, 1
                    break
    return seen.reshape(len(slots), CHANNELS, SIZE, SIZE)


def ghosts_seen(observations: NDArray[Any], moods: tuple[int, ...] = (1, 2, 3)) -> Any:
    """(..., 13, 13): where observations show a ghost. Mood 1 hunts; 2 and 3 are edible."""
    grounds = (FOOD_CHANNEL, EATEN_CHANNEL, PILL_CHANNEL)
    return observations[..., [g + mood for g in grounds for mood in moods], :, :].any(-3)
