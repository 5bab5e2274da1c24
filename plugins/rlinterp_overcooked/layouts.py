"""The six kitchens. X counter, P pot, O onions, D dishes, S hatch; 1 and 2 are the players."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlinterp.errors import UnknownNameError

#: Terrain codes. From `POT` on, they are in the order of the observation's channels.
FLOOR, POT, COUNTER, ONIONS, DISHES, HATCH = range(6)

LAYOUTS = {
    "random0": "XXXPX O.X1P O2X.X D.X.X XXXSX",
    "random1": "XXXPX X.1.P D2X.X O...X XOSXX",
    "random3": "XXXPPXXX X..2...X D.XXXX.S X..1...X XXXOOXXX",
    "random0_medium": "XXXXXXXX X...O..P P..X..2S X1.X...X XDXXXXXX",
    "unident_s": "XXXXXXXXX O.XSXOX.S X...P.1.X X2..P...X XXXDXDXXX",
    "small_corridor": "XXXXXOXDXXXXX X..1..X..2..X X..XXXXXXX..X X...........X XSXXXXXXXXPPX",
}


class Kitchen(NamedTuple):
    #: Codes, indexed [x, y].
    terrain: NDArray[np.int64]
    #: Each player's square, as ``x * height + y``.
    starts: NDArray[np.int64]


def kitchen(layout: str) -> Kitchen:
    if layout not in LAYOUTS:
        raise UnknownNameError("layout", layout, LAYOUTS)
    letters = np.array([[*row] for row in LAYOUTS[layout].split()]).T
    terrain = sum(code * (letters == letter) for code, letter in enumerate(".PXODS"))
    return Kitchen(np.ascontiguousarray(terrain), np.array([(letters == p).argmax() for p in "12"]))
