"""Makes Shortcut and Cutoff levels at random, and keeps those that the solver proves to be such."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from rlinterp_sokoban.rules import (
    AGENT,
    BOX,
    DOWN,
    FLOOR,
    IS_AGENT,
    IS_BOX,
    OFFSETS,
    SIZE,
    TARGET,
    UP,
    WALL,
    Boards,
    Square,
    move,
)
from rlinterp_sokoban.solver import solve
from rlinterp_sokoban.study.puzzles import Puzzle

_DETOUR, _LONGEST = 4, 60


def _step(square: Square, action: int, times: int = 1) -> Square:
    return square[0] + times * OFFSETS[action][0], square[1] + times * OFFSETS[action][1]


def _code(board: Boards, square: Square) -> int | None:
    return int(board[square]) if min(square) >= 0 and max(square) < SIZE else None


def _pick(rng: Generator, allowed: np.ndarray) -> Square:
    row, column = rng.choice(np.argwhere(allowed)).tolist()
    return row, column


def _room(rng: Generator, rows: slice, widths: tuple[int, int]) -> Boards:
    board, width = np.full((SIZE, SIZE), WALL, np.uint8), rng.integers(widths[0], widths[1] + 1)
    left = rng.integers(SIZE - width + 1)
    board[rows, left : left + width] = FLOOR
    return board


def _add_easy_boxes(rng: Generator, board: Boards, free: np.ndarray, count: int) -> bool:
    """Boxes on ``free`` squares that are one push from a target."""
    for _ in range(60):
        box, action = _pick(rng, free), int(rng.integers(1, 5))
        line = [_step(box, action, times) for times in (-1, 0, 1)]
        if all(_code(board, square) == FLOOR for square in line) and free[line[2]]:
            board[box], board[line[2]] = BOX, TARGET
            if not (count := count - 1):
                return True
    return False


def _dig(
    rng: Generator, board: Boards, start: Square, limit: int, goal: np.ndarray | None = None
) -> list[Square]:
    """Carves a corridor that touches nothing, for ``limit`` squares or until it meets ``goal``.

    Returns its squares, or none if it got stuck.
    """
    path, heading = [start], 0
    while len(path) <= limit:
        for action in [heading] * (rng.random() < 0.6) + rng.permutation([1, 2, 3, 4]).tolist():
            ahead = _step(path[-1], action)
            around = [_step(ahead, side) for side in range(1, 5)]
            touched = [s for s in around if s != path[-1] and _code(board, s) not in (WALL, None)]
            if _code(board, ahead) == WALL and all(goal is not None and goal[s] for s in touched):
                break
        else:
            return []
        board[ahead], heading = FLOOR, action
        path.append(ahead)
        if touched:
            return path[1:]
    return path[1:] if goal is None else []


def _positions(board: Boards, actions: list[int]) -> Boards:
    boards = np.repeat(board[None], len(actions) + 1, 0)
    for t, action in enumerate(actions):
        boards[t + 1] = boards[t]
        move(boards[t + 1].reshape(-1), action)
    return boards


def _first_push(board: Boards, actions: list[int], box: Square) -> int:
    return actions[np.argmin(IS_BOX[_positions(board, actions)[1:, *box]])]


def _is_detour(short: list[int] | None, long: list[int] | None) -> bool:
    return bool(short and long and len(short) + _DETOUR <= len(long) <= _LONGEST)


def agent_shortcut(rng: Generator) -> Puzzle | None:
    """Two corridors lead from a fork to a room of easy boxes."""
    board = _room(rng, slice(rng.integers(3, 5)), (4, 7))
    room = board == FLOOR
    fork = int(rng.integers(room.any(1).sum() + 1, SIZE)), int(rng.integers(SIZE))
    board[fork] = FLOOR
    short, long = sorted((_dig(rng, board, fork, 14, room) for _ in range(2)), key=len)
    stub = _dig(rng, board, fork, int(rng.integers(3)))
    if not 2 <= len(short) <= len(long) - _DETOUR or not _add_easy_boxes(rng, board, room, 4):
        return None
    board[stub[-1] if stub else fork] = AGENT
    blocked = board.copy()
    blocked[short[-1]] = WALL
    if not _is_detour(solve(board), solution := solve(blocked)) or solution is None:
        return None
    arrival = solution[np.argmax(IS_AGENT[_positions(board, solution)[1:, *long[0]]])]
    return Puzzle(board, (long[0], arrival), None, tuple(short[-3:]), short[-1], tuple(solution))


def box_shortcut(rng: Generator) -> Puzzle | None:
    """One box can go straight to its target, or round a wall. The other three are easy."""
    board = _room(rng, slice(rng.integers(6, 8)), (6, 8))
    board[rng.random(board.shape) < 0.1] = WALL
    box, distance, side = (
        _pick(rng, board == FLOOR),
        int(rng.integers(2, 5)),
        int(rng.integers(3, 5)),
    )
    *route, target = (_step(box, UP, times) for times in range(1, distance + 1))
    beside = [_step(square, side) for square in route]
    if any(_code(board, square) != FLOOR for square in (*route, *beside, target, _step(box, DOWN))):
        return None
    board[box], board[target] = BOX, TARGET
    free = board == FLOOR
    for square, wall in zip(route, beside, strict=True):
        free[square], free[wall], board[wall] = False, False, WALL
    board[_pick(rng, free)] = AGENT

    def detour() -> list[int]:
        long = solve(board, route[-1]) or []
        boxes = IS_BOX[_positions(board, long)]
        clean = not any(boxes[:, *square].any() for square in route)
        return long if long and clean and _is_detour(solve(board), long) else []

    # With one box the solver is a hundred times quicker, so most rooms are rejected that way.
    if not (detour() and _add_easy_boxes(rng, board, free, 3) and (solution := detour())):
        return None
    hint = box, _first_push(board, solution, box)
    return Puzzle(board, None, hint, tuple(route), route[-1], tuple(solution))


def cutoff(rng: Generator, length: int | None = None) -> Puzzle | None:
    """The obvious push seals a corridor that has a box at its end."""
    board = _room(rng, slice(4, SIZE), (4, 6))
    room = board == FLOOR
    column = int(rng.choice(np.flatnonzero(room[4])[1:-1]))
    entrance, box = (3, column), (4, column)
    board[entrance], board[box], board[5, column] = TARGET, BOX, AGENT
    corridor = _dig(rng, board, entrance, (length or int(rng.integers(2, 13))) + 2)
    if not corridor or not _add_easy_boxes(rng, board, room, 2):
        return None
    board[corridor[-2]], board[corridor[-1]] = BOX, TARGET
    if (solution := solve(board)) is None or solve(_positions(board, [UP])[1]) is not None:
        return None
    hint = box, _first_push(board, solution, box)
    return Puzzle(board, (entrance, UP), hint, solution=tuple(solution))


def generate(attempt: Callable[[Generator], Puzzle | None], count: int, seed: int) -> list[Puzzle]:
    rng = np.random.default_rng(seed)
    puzzles: list[Puzzle] = []
    while len(puzzles) < count:
        if puzzle := attempt(rng):
            puzzles.append(replace(puzzle, layout=len(puzzles)).image(int(rng.integers(8))))
    return puzzles
