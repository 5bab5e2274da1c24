"""An exact solver: the distance to the goal of every position of a level.

Breadth-first search runs backwards from the solved positions, pulling boxes. Its table is dense,
indexed by the rank of the set of boxes and by the agent's square. Only squares from which a box
can reach a target count towards the rank, which keeps a Boxoban table to about a megabyte.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rlinterp_sokoban.rules import (
    AGENT,
    BOX,
    FLOOR,
    IS_AGENT,
    IS_BOX,
    IS_TARGET,
    NEIGHBOUR,
    OPPOSITE,
    SIZE,
    SQUARES,
    TARGET,
    WALL,
    Boards,
    Square,
    move,
)

Ints = NDArray[np.int64]
Table = NDArray[np.int16]

UNSOLVABLE = -1
#: The largest table that the solver builds. Every level with up to five boxes fits.
MAX_POSITIONS = 250_000_000
_CHOOSE = np.array([[math.comb(n, k) for k in range(SQUARES + 1)] for n in range(SQUARES + 1)])


@njit(cache=True)
def _live_squares(board: Boards, barred: int) -> Ints:
    """Numbers the squares from which a lone box can reach a target; -1 for the others."""
    live = np.full(SQUARES, -1)
    found = np.empty(SQUARES, np.int64)
    count = 0
    for square in range(SQUARES):
        if IS_TARGET[board[square]]:
            live[square], found[count] = count, square
            count += 1
    done = 0
    while done < count:
        for action in range(1, 5):
            to = NEIGHBOUR[found[done], action]
            if to < 0 or to == barred or board[to] == WALL or live[to] >= 0:
                continue
            stand = NEIGHBOUR[to, action]
            if stand >= 0 and board[stand] != WALL:
                live[to], found[count] = count, to
                count += 1
        done += 1
    return live


@njit(cache=True, inline="always")
def _rank(boxes: int) -> int:
    """The position of a bit set among all sets of its size."""
    rank, seen, bit = 0, 0, 0
    while boxes:
        if boxes & 1:
            seen += 1
            rank += _CHOOSE[bit, seen]
        boxes = (boxes >> 1) & 0x7FFFFFFFFFFFFFFF
        bit += 1
    return rank


@njit(cache=True)
def _search(board: Boards, live: Ints, count: int, sets: int) -> tuple[Table, Ints]:
    """The (sets, 64) table of distances, and the box set of each of its rows."""
    table = np.full((sets, SQUARES), UNSOLVABLE, np.int16)
    box_sets = np.zeros(sets, np.int64)
    queue = np.empty(sets * SQUARES, np.int32)
    bits = np.zeros(SQUARES, np.int64)
    for square in range(SQUARES):
        if live[square] >= 0:
            bits[square] = 1 << live[square]
    box_sets[0] = (1 << count) - 1  # targets are numbered first
    head, tail = 0, 0
    for square in range(SQUARES):
        if board[square] != WALL and not IS_TARGET[board[square]]:
            table[0, square] = 0
            queue[tail] = square
            tail += 1
    while head < tail:
        row, here = queue[head] // SQUARES, queue[head] % SQUARES
        head += 1
        boxes, distance = box_sets[row], table[row, here] + 1
        for action in range(1, 5):
            back = NEIGHBOUR[here, action]
            if back < 0 or board[back] == WALL or boxes & bits[back]:
                continue
            if table[row, back] == UNSOLVABLE:
                table[row, back] = distance
                queue[tail] = row * SQUARES + back
                tail += 1
            front = NEIGHBOUR[here, OPPOSITE[action]]
            if front >= 0 and boxes & bits[front] and bits[here]:
                pulled = boxes ^ bits[front] ^ bits[here]
                to = _rank(pulled)
                if table[to, back] == UNSOLVABLE:
                    table[to, back] = distance
                    box_sets[to] = pulled
                    queue[tail] = to * SQUARES + back
                    tail += 1
    return table, box_sets


@njit(cache=True)
def _look_up(table: Table, live: Ints, board: Boards) -> int:
    boxes, here = 0, 0
    for square in range(SQUARES):
        if IS_BOX[board[square]]:
            if live[square] < 0:
                return UNSOLVABLE
            boxes |= 1 << live[square]
        elif IS_AGENT[board[square]]:
            here = square
    return int(table[_rank(boxes), here])


@njit(cache=True)
def _look_ahead(table: Table, live: Ints, board: Boards) -> Ints:
    distances = np.empty(5, np.int64)
    for action in range(5):
        after = board.copy()
        move(after, action)
        distances[action] = _look_up(table, live, after)
    return distances


class Solver:
    """Exact distances for every position with the walls and targets of one (8, 8) board.

    No box may stand on the square ``barred``, which must not be a target.
    """

    def __init__(self, board: Boards, barred: Square | None = None) -> None:
        self._board = board.flatten()
        self._live = _live_squares(self._board, barred[0] * SIZE + barred[1] if barred else -1)
        self._boxes = int(IS_TARGET[board].sum())
        sets = math.comb(int(self._live.max()) + 1, self._boxes)
        if sets * SQUARES > MAX_POSITIONS:
            raise ValueError(
                f"This level's {self._boxes} boxes give {sets * SQUARES:,} positions; "
                f"the exact solver stops at {MAX_POSITIONS:,}."
            )
        self._table, self._box_sets = _search(self._board, self._live, self._boxes, sets)

    def look_ahead(self, board: Boards) -> Ints:
        """Steps left after each action, or `UNSOLVABLE`. The no-op's entry is the board's own."""
        return _look_ahead(self._table, self._live, board.ravel())

    def random_start(self, rng: np.random.Generator, hard: bool = False) -> Boards | None:
        """A solvable position with nothing on a target, or None. ``hard`` takes the farthest."""
        targets = IS_TARGET[self._board]
        rows = np.flatnonzero((self._box_sets != 0) & (self._box_sets % (1 << self._boxes) == 0))
        distances = np.where(targets, UNSOLVABLE, self._table[rows])
        starts = np.argwhere(distances >= (distances.max(initial=1) if hard else 1))
        if not len(starts):
            return None
        row, agent = starts[rng.integers(len(starts))]
        boxes = (self._live >= 0) & ((self._box_sets[rows[row]] >> self._live.clip(0)) & 1 == 1)
        board = np.where(self._board == WALL, WALL, np.where(targets, TARGET, FLOOR))
        board[boxes], board[agent] = BOX, AGENT
        return board.astype(np.uint8).reshape(SIZE, SIZE)


def solve(board: Boards, barred: Square | None = None) -> list[int] | None:
    """The actions of a shortest solution, or None if the board has none."""
    solver, board, actions = Solver(board, barred), board.flatten(), []
    while (ahead := solver.look_ahead(board))[0] > 0:
        actions.append(int(np.argmax(ahead == ahead[0] - 1)))
        move(board, actions[-1])
    return actions if ahead[0] == 0 else None
