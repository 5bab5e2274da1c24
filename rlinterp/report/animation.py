"""A film as a GIF."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from rlinterp.report import figures
from rlinterp.report.film import Film, Reel
from rlinterp.storage import PathLike, replacing

#: The first steps are shown tick by tick.
_SLOW_STEPS, _MILLISECONDS = 3, 220


def _with_labels(film: Film, reel: Reel, pictures: list[Any]) -> Iterator[Any]:
    """The first episode, with the first site's reading beside the truth."""
    assert reel.truth is not None
    (site, ticks), board = next(iter(reel.decoded.items())), film.metadata.get("board", {})
    figure, (pair,) = figures.panels(film.concept, 1, 2, (3.2, 3.2))
    canvas, truth = FigureCanvasAgg(figure), reel.truth.values * reel.truth.known
    for step in range(min(len(pictures), reel.episodes.lengths[0])):
        for tick in range(len(ticks))[0 if step < _SLOW_STEPS else -1 :]:
            shown = {f"{site}: step {step}, tick {tick}": ticks[tick][step], "truth": truth[step]}
            for axes, (title, labels) in zip(pair, shown.items(), strict=True):
                axes.clear()
                labels = labels.T if board.get("transposed") else labels
                figures.draw_moves(
                    axes, pictures[step], labels, film.concept, board.get("border", 0)
                )
                axes.set_title(figures.plain(title), fontsize=10)
            canvas.draw()
            figure.set_layout_engine("none")  # or the panels would shift as titles change
            yield np.array(canvas.buffer_rgba())[..., :3]


def _side_by_side(reels: list[Reel]) -> Iterator[Any]:
    for episode in range(min(len(reel.episodes) for reel in reels)):
        own = [np.flatnonzero(reel.episodes.episode_of_row[reel.rows] == episode) for reel in reels]
        for step in range(max(map(len, own))):
            shown = zip(reels, own, strict=True)
            yield np.hstack(
                [(reel.frames or [])[rows[min(step, len(rows) - 1)]] for reel, rows in shown]
            )


def save_gif(film: Film, path: PathLike) -> None:
    reels = list(film.reels.values())
    if not (pictures := reels[0].frames) or not all(reel.frames for reel in reels):
        raise ValueError('A GIF needs an agent whose environment renders to "rgb_array".')
    squares = reels[0].truth is not None and reels[0].truth.grid and reels[0].truth.classes
    first, *rest = map(
        Image.fromarray, _with_labels(film, reels[0], pictures) if squares else _side_by_side(reels)
    )
    with replacing(path) as temporary:
        first.save(temporary, save_all=True, append_images=rest, duration=_MILLISECONDS, loop=0)
