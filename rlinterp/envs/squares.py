"""The moves that grid worlds share."""

MOVE_NAMES = ("stay", "up", "down", "left", "right")
#: The (row, column) offset of each.
MOVES = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
