"""The rules of Sokoban, on the 8x8 interior of a walled 10x10 board.

A board is an (8, 8) uint8 array of the square codes below, which are also the channels of the
observation. Compiled functions take it flattened to 64 squares.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Boards = NDArray[np.uint8]
Square = tuple[int, int]

SIZE = 8
SQUARES = SIZE * SIZE
WALL, FLOOR, BOX, BOX_ON_TARGET, AGENT, AGENT_ON_TARGET, TARGET = range(7)
#: The character of each square code in level files.
CHARACTERS = "# $*@+."
#: Bush et al. count a level as solved if it takes under 115 steps.
STEP_LIMIT = 114
NOOP, UP, DOWN, LEFT, RIGHT = range(5)
#: (row, column) offset of each action.
OFFSETS = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
OPPOSITE = np.array([NOOP, DOWN, UP, RIGHT, LEFT])

IS_BOX = np.isin(np.arange(7), [BOX, BOX_ON_TARGET])
IS_AGENT = np.isin(np.arange(7), [AGENT, AGENT_ON_TARGET])
IS_TARGET = np.isin(np.arange(7), [TARGET, BOX_ON_TARGET, AGENT_ON_TARGET])

#: (64, 5): the square that each action leads to, or -1 off the board.
NEIGHBOUR = np.array(
    [
        [
            (row + dr) * SIZE + column + dc
            if 0 <= row + dr < SIZE and 0 <= column + dc < SIZE
            else -1
            for dr, dc in OFFSETS
        ]
        for row in range(SIZE)
        for column in range(SIZE)
    ]
)


@njit(cache=True, inline="always")
def move(board: Boards, action: int) -> int:
    """Play one action in place. Returns the change in the number of boxes on targets."""
    here = -1
    for square in range(SQUARES):  # with no early exit, this is a few vector instructions
        here = max(here, square if board[square] | 1 == AGENT_ON_TARGET else -1)
    if here < 0:  # plans can be studied on a board without an agent
        return 0
    ahead = NEIGHBOUR[here, action]
    if action == NOOP or ahead < 0 or board[ahead] == WALL:
        return 0
    change = 0
    if IS_BOX[board[ahead]]:
        beyond = NEIGHBOUR[ahead, action]
        if beyond < 0 or board[beyond] == WALL or IS_BOX[board[beyond]]:
            return 0
        change = int(IS_TARGET[board[beyond]]) - int(IS_TARGET[board[ahead]])
        board[beyond] = BOX_ON_TARGET if IS_TARGET[board[beyond]] else BOX
    board[ahead] = AGENT_ON_TARGET if IS_TARGET[board[ahead]] else AGENT
    board[here] = TARGET if IS_TARGET[board[here]] else FLOOR
    return change


@njit(cache=True)
def play(boards: Boards, actions: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """`move` on each of (n, 8, 8) boards. Returns the changes, and which boards are solved."""
    changes = np.empty(len(boards), np.int64)
    solved = np.empty(len(boards), np.bool_)
    for i, board in enumerate(boards.reshape(len(boards), SQUARES)):
        changes[i] = move(board, actions[i])
        left = False
        for square in range(SQUARES):
            left |= board[square] == np.uint8(BOX)
        solved[i] = not left
    return changes, solved


def rewards(changes: NDArray[np.int64], solved: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The rewards for what `play` returned."""
    return changes + 10.0 * solved - 0.01


def format_board(board: Boards) -> str:
    """The text of a board, outer wall included."""
    return "\n".join("".join(CHARACTERS[code] for code in row) for row in np.pad(board, 1))


@njit(cache=True)
def _planes(boards: Boards) -> Boards:
    planes = np.empty((len(boards), 7, SQUARES), np.uint8)
    for i in range(len(boards)):
        for code in range(7):
            for square in range(SQUARES):
                planes[i, code, square] = boards[i, square] == np.uint8(code)
    return planes


def one_hot(boards: Boards) -> Boards:
    """(..., 8, 8) boards as (..., 7, 8, 8) observations."""
    return _planes(boards.reshape(-1, SQUARES)).reshape(*boards.shape[:-2], 7, SIZE, SIZE)
