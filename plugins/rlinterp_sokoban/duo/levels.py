"""Two-player levels: their rules, an exact solver, and a generator."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from rlinterp.errors import require_count
from rlinterp_sokoban import rules
from rlinterp_sokoban.generator import carve_room
from rlinterp_sokoban.rules import AGENT, FLOOR, IS_BOX, IS_TARGET, NEIGHBOUR, TARGET, WALL, Boards
from rlinterp_sokoban.solver import UNSOLVABLE, Solver

MAX_BOXES = 3


class Level(NamedTuple):
    """A board without players, and the square of each: ``row * 8 + column``."""

    board: Boards
    players: tuple[int, int]

    def alone(self, player: int) -> Boards:
        """The ordinary board on which only this player stands."""
        board, square = self.board.copy(), self.players[player]
        board.flat[square] = AGENT + IS_TARGET[board.flat[square]]
        return board

    def moved(self, player: int, action: int) -> "Level":
        """One move, to which the other player is a wall."""
        board, other = self.alone(player).reshape(-1), self.players[1 - player]
        board[other] = WALL
        rules.move(board, action)
        here = int(rules.IS_AGENT[board].argmax())
        board[here] = TARGET if IS_TARGET[board[here]] else FLOOR
        board[other] = self.board.flat[other]
        return Level(board.reshape(self.board.shape), (other, here) if player else (here, other))


@njit(cache=True)
def _distances(room: Boards) -> Any:
    """Single moves to the goal, for each (set of boxes, lower square, higher square) with a way.

    The search runs backwards from the solved positions, pulling boxes.
    """
    goal: Any = 0
    for square in np.flatnonzero(IS_TARGET[room]):
        goal |= 1 << square
    floor = np.flatnonzero(room == FLOOR)
    queue = [(goal, a, b) for a in floor for b in floor if a < b]
    found = {position: 0 for position in queue}  # noqa: C420
    for position in queue:
        boxes, first, second = position
        for here, other in ((first, second), (second, first)):
            for action in range(1, 5):
                back, ahead = NEIGHBOUR[here, action], NEIGHBOUR[here, rules.OPPOSITE[action]]
                if back < 0 or back == other or room[back] == WALL or boxes >> back & 1:
                    continue
                pulled = (
                    boxes ^ 1 << ahead ^ 1 << here if ahead >= 0 and boxes >> ahead & 1 else boxes
                )
                for before in (boxes, pulled):
                    earlier = (before, min(back, other), max(back, other))
                    if earlier not in found:
                        found[earlier] = found[position] + 1
                        queue.append(earlier)
    return found, np.array(queue)


def _room(board: Boards) -> Boards:
    return np.where(IS_TARGET[board], TARGET, np.where(board == WALL, WALL, FLOOR)).astype(np.uint8)


def solve(level: Level) -> list[tuple[int, int]] | None:
    """Joint actions that solve the level with the fewest moves, one player at a time."""
    require_count("The number of boxes", IS_BOX[level.board].sum(), MAX_BOXES)
    table, actions = _distances(_room(level.board).ravel())[0], []

    def distance(at: Level) -> float:
        boxes = np.packbits(IS_BOX[at.board], bitorder="little").view("<i8")[0]
        position = boxes, *sorted(at.players)
        return table[position] if position in table else np.inf  # noqa: SIM401

    while 0 < distance(level) < np.inf:
        player, action = min(np.ndindex(2, 5), key=lambda move: distance(level.moved(*move)))
        level = level.moved(player, action)
        actions.append((0, action) if player else (action, 0))
    return None if distance(level) else actions


def generate(rng: np.random.Generator, boxes: int = 2) -> Level:
    """A level that two can solve, and that neither could even with the other off the board."""
    require_count("boxes", boxes, MAX_BOXES, least=2)
    while True:
        room = carve_room(rng, 5 * boxes)
        if len(floor := np.flatnonzero(room == FLOOR)) < 6 * boxes:
            continue
        room.flat[rng.choice(floor, boxes, replace=False)] = TARGET
        single, starts = Solver(room), _distances(room.ravel())[1]
        for placed, *players in rng.permutation(starts[len(starts) // 2 :])[:200].tolist():
            there = (placed >> np.arange(rules.SQUARES) & 1).reshape(room.shape) > 0
            if (there & IS_TARGET[room]).any():
                continue
            first, second = rng.permutation(players).tolist()
            level = Level(np.where(there, np.uint8(rules.BOX), room), (first, second))
            if all(single.look_ahead(level.alone(player))[0] == UNSOLVABLE for player in (0, 1)):
                return level
