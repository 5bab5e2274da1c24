"""Runs the study's parts and gathers their claims."""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from pathlib import Path

import rlinterp
from rlinterp.storage import PathLike
from rlinterp_sokoban.study import probing, steering, thinking
from rlinterp_sokoban.study.lab import FULL, Lab, Sizes

PARTS: dict[str, Callable[[Lab], None]] = {
    "probes": probing.probes,
    "refinement": thinking.refinement,
    "thinking": thinking.thinking,
    "agent_shortcut": steering.agent_shortcut,
    "box_shortcut": steering.box_shortcut,
    "cutoff": steering.cutoff,
    "corridors": thinking.corridors,
    "unfamiliar": thinking.unfamiliar,
    "emergence": probing.emergence,
}


def run(
    full: bool = False,
    data: PathLike | None = None,
    checkpoint: PathLike | None = None,
    parts: Sequence[str] = tuple(PARTS),
    scale: float = 1.0,
) -> rlinterp.Study:
    """``data`` holds ``boxoban/`` and ``sokoban/`` test levels, or they are generated.

    ``scale`` multiplies every number of episodes and levels.
    """
    for folder in [Path(data, name) for name in ("boxoban", "sokoban")] if data else []:
        if not folder.is_dir():
            raise FileNotFoundError(f"The study's data has no folder {folder}.")
    agent = rlinterp.load("sokoban-drc", checkpoint=checkpoint)
    paths = (Path(path) if path else None for path in (data, checkpoint))
    sizes = Sizes(*(max(round(scale * size), 2) for size in astuple(FULL if full else Sizes())))
    lab = Lab(agent, sizes, *paths)  # type: ignore[arg-type]
    lab.run(PARTS, parts)
    if not lab.rows:
        raise ValueError("The emergence part needs a training folder as its checkpoint.")
    tested = "Boxoban and the authors' levels" if data else "generated levels"
    return lab.study(
        f"Planning in Sokoban (Bush et al., 2025), tested on {tested}.", lab.training, 1
    )
