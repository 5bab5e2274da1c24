"""Reads Sokoban level files as people save them: any line ends, titles, comments, ragged rows."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numba import njit

from rlinterp_sokoban.rules import (
    BOX,
    CHARACTERS,
    IS_AGENT,
    IS_BOX,
    IS_TARGET,
    NEIGHBOUR,
    SIZE,
    SQUARES,
    WALL,
    Boards,
)

SUFFIXES = (".txt", ".xsb", ".sok")
MAX_FILE_BYTES = 256 * 2**20

_FULL = SIZE + 2
# ``-`` and ``_`` also mean floor.
_CODES = bytes.maketrans(f"{CHARACTERS}-_".encode(), bytes([*range(7), 1, 1]))
# A row is made of board characters, or starts and ends with a wall and has no word in it: the
# second form catches a mistyped row, which must not pass for a title.
_ROW = re.compile(r"[ _\-$*@+.]*#[ _\-$*@+.#]*|[ _\-]*#(?!.*[^\W_]{2}).*#")
_STRAY = re.compile(r"[^ _\-$*@+.#]")
_PROBLEMS = (
    "",
    "does not have exactly one agent (@ or +)",
    "is not closed by walls",
    "needs as many targets as boxes, and at least one",
    "is already solved",
)


@njit(cache=True)
def _close(full: Boards, board: Boards) -> int:
    """Fills ``board`` from a 10x10 grid, walling in the outside. Returns a `_PROBLEMS` index."""
    codes = full.ravel()
    if IS_AGENT[codes].sum() != 1:
        return 1
    if IS_BOX[codes].sum() != IS_TARGET[codes].sum() or not IS_BOX[codes].any():
        return 3
    # The outside is whatever the edge of the grid reaches without crossing a wall.
    edge = np.ones((_FULL, _FULL), np.bool_)
    edge[1:-1, 1:-1] = False
    if (edge.ravel() & (codes > 1)).any():
        return 2
    board[:] = full[1:-1, 1:-1].ravel()
    stack = []
    for i in range(SIZE):
        for outer, square in (
            (full[0, i + 1], i),
            (full[-1, i + 1], SQUARES - SIZE + i),
            (full[i + 1, 0], i * SIZE),
            (full[i + 1, -1], i * SIZE + SIZE - 1),
        ):
            if outer != WALL:
                stack.append(square)
    while stack:
        square = stack.pop()
        if square < 0 or board[square] == WALL:
            continue
        if board[square] > 1:
            return 2
        board[square] = WALL
        for action in range(1, 5):
            stack.append(NEIGHBOUR[square, action])
    return 0 if (board == BOX).any() else 4


def parse_board(rows: Sequence[str], where: str = "The board") -> Boards:
    """One board from its rows of text, outer wall included. Small boards are padded with walls."""
    indent = min(len(row) - len(row.lstrip(" _-")) for row in rows)
    rows = [row[indent:].rstrip(" _-") for row in rows]
    width = max(map(len, rows))
    if len(rows) > _FULL or width > _FULL:
        raise ValueError(
            f"{where} has {len(rows)} rows and {width} columns; "
            f"the limit is {_FULL}x{_FULL}, outer wall included."
        )
    text = "".join(row.ljust(_FULL) for row in rows).ljust(_FULL * _FULL)
    if stray := _STRAY.search(text):
        raise ValueError(
            f"{where} has the unknown character {stray[0]!r} in its row "
            f"{stray.start() // _FULL + 1}; boards are made of {CHARACTERS!r}."
        )
    full = np.frombuffer(text.encode().translate(_CODES), np.uint8).reshape(_FULL, _FULL)
    board = np.empty(SQUARES, np.uint8)
    if problem := _close(full, board):
        raise ValueError(f"{where} {_PROBLEMS[problem]}.")
    return board.reshape(SIZE, SIZE)


def _boards_in(runs: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """The boards among runs of rows that only blank lines separate. One agent means one board."""
    rows = [row for _, run in runs for row in run]
    agents = sum(row.count("@") + row.count("+") for row in rows)
    walled = [run for _, run in runs if run[2:] and {*run[0].strip(), *run[-1].strip()} == {"#"}]
    if len(rows) <= _FULL and agents == 1 and len(walled) < 2:
        return [(runs[0][0], rows)]
    # A lone row with nothing on it is a rule or an empty comment.
    return [(line, run) for line, run in runs if run[1:] or "@" in run[0] or "$" in run[0]]


def _board_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each board's first line number and rows."""
    runs: list[tuple[int, list[str]]] = []
    for number, line in enumerate([*text.splitlines(), ";"], 1):
        row = line.partition(";")[0].expandtabs().rstrip()
        if _ROW.fullmatch(row):
            if not runs or runs[-1][0] + len(runs[-1][1]) < number:
                runs.append((number, []))
            runs[-1][1].append(row)
        elif line.strip():
            yield from _boards_in(runs)
            runs = []


def read_levels(path: Path) -> Boards:
    """The (n, 8, 8) boards of a file, or of all level files below a folder in order of name."""
    files = [path]
    if path.is_dir():
        files = sorted(
            file
            for file in path.rglob("*")
            if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")
        )
    boards = []
    for file in files:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{file} is over the limit of {MAX_FILE_BYTES >> 20} MiB a file.")
        # Boards are ASCII, so the encoding of titles and comments does not matter.
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        for line, rows in _board_rows(text):
            boards.append(parse_board(rows, f"{file}, line {line}: the board"))
    if not boards:
        raise ValueError(f"{path} holds no Sokoban level: expected UTF-8 rows of {CHARACTERS!r}.")
    return np.stack(boards)
