"""Where levels come from: the generator, files and folders, or a download of Boxoban."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlinterp.storage import PathLike
from rlinterp_sokoban.generator import generate_level
from rlinterp_sokoban.level_files import parse_board, read_levels
from rlinterp_sokoban.rules import SIZE, Boards

#: None for generated levels; a file or folder; ``"boxoban:SET"``; boards; or a list of their texts.
LevelSource = PathLike | Boards | Sequence[str] | None

#: Pinned to a commit. The ``RLINTERP_BOXOBAN_URL`` environment variable names a mirror.
BOXOBAN_URL = "https://raw.githubusercontent.com/google-deepmind/boxoban-levels/78011d8"
#: The number of files in each set. A file holds up to 1,000 levels.
BOXOBAN_FILES = {
    "unfiltered/train": 900,
    "unfiltered/valid": 100,
    "unfiltered/test": 1,
    "medium/train": 450,
    "medium/valid": 50,
    "hard": 4,
}


def download_boxoban(request: str) -> Boards:
    """The levels of a set such as ``"medium/valid"``; ``"medium/valid:5"`` takes its first 5 files.

    Files are kept in the user's cache folder, or under ``RLINTERP_CACHE``.
    """
    import pooch

    name, _, count = request.lower().partition(":")
    if name not in BOXOBAN_FILES:
        raise ValueError(f"Boxoban has no set {name!r}. Its sets are {', '.join(BOXOBAN_FILES)}.")
    if count and not (count.isdecimal() and 0 < int(count) <= BOXOBAN_FILES[name]):
        raise ValueError(f"Boxoban's {name} has 1 to {BOXOBAN_FILES[name]} files, not {count!r}.")
    base = os.environ.get("RLINTERP_BOXOBAN_URL", BOXOBAN_URL).rstrip("/")
    folder = Path(os.environ.get("RLINTERP_CACHE", pooch.os_cache("rlinterp")), "boxoban", name)

    def fetch_and_check(url: str, temporary: str, registry: object) -> None:
        pooch.HTTPDownloader()(url, temporary, registry)
        try:
            read_levels(Path(temporary))  # what is not a level file must not enter the cache
        except ValueError as error:
            raise ValueError(f"{url} did not give a level file: {error}") from None

    files = (f"{index:03}.txt" for index in range(int(count or BOXOBAN_FILES[name])))
    paths = [
        pooch.retrieve(f"{base}/{name}/{file}", None, file, folder, downloader=fetch_and_check)
        for file in files
    ]
    return np.concatenate([read_levels(Path(path)) for path in paths])


class Levels:
    """A level for every seed. A finite set is played in order: seed n gives level n modulo size."""

    def __init__(self, source: LevelSource = None) -> None:
        self.boards: Boards | None
        if source is None:
            self.boards = None
        elif isinstance(source, str) and source.lower().startswith("boxoban:"):
            self.boards = download_boxoban(source.partition(":")[2])
        elif isinstance(source, str | os.PathLike):
            self.boards = read_levels(Path(source).expanduser())
        elif not len(source):
            raise ValueError("The list of levels is empty.")
        elif isinstance(source, np.ndarray):
            if source.shape[1:] != (SIZE, SIZE) or not np.isin(source, range(7)).all():
                raise ValueError("An array of levels holds codes 0 to 6 and has shape (n, 8, 8).")
            self.boards = source.astype(np.uint8)
        else:
            texts = (text.strip("\r\n").splitlines() for text in source)
            self.boards = np.stack([parse_board(t, f"Level {i}") for i, t in enumerate(texts)])

    def get(self, seed: int) -> Boards:
        if self.boards is None:
            return generate_level(np.random.default_rng(seed))
        board: Boards = self.boards[seed % len(self.boards)].copy()
        return board
