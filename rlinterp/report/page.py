"""A result as one HTML page that needs no other file."""

import base64
import io
import uuid
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from PIL import Image

from rlinterp.report.film import Film, Reel

if TYPE_CHECKING:
    from rlinterp.report.result import Result

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rlinterp.report", "templates"), autoescape=True
)
_LARGEST = (400, 400)


def _address(kind: str, buffer: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _numbers(values: Any, known: Any = True) -> Any:
    """As JSON lists: to three or four figures, with null for what is unknown."""
    if values is None:
        return None
    values = np.asarray(values)
    known = np.reshape(
        known, np.shape(known) + (1,) * (values.ndim - np.ndim(known))
    ) & np.isfinite(values)
    if values.dtype.kind == "f":
        size = np.abs(values[known]).max(initial=1e-9)
        values = values.astype(float).round(3 - int(np.floor(np.log10(size))))
    return np.ma.array(values, mask=~known).tolist()


def _reel(name: str, reel: Reel, pictures: dict[bytes, tuple[int, str]]) -> dict[str, Any]:
    def index(frame: Any) -> int:
        if (key := frame.tobytes()) not in pictures:
            (image := Image.fromarray(frame)).thumbnail(_LARGEST)
            image.save(
                buffer := io.BytesIO(), "webp", lossless=image.getcolors(4096) is not None, method=1
            )
            pictures[key] = len(pictures), _address("webp", buffer)
        return pictures[key][0]

    episodes, rows = reel.episodes, reel.rows
    return {
        "name": name,
        "starts": np.searchsorted(episodes.episode_of_row[rows], range(len(episodes) + 1)).tolist(),
        "seeds": [*map(str, episodes.seeds)],
        "returns": _numbers(episodes.returns),
        "frames": reel.frames and [*map(index, reel.frames)],
        "actions": _numbers(episodes.actions[rows]),
        "rewards": _numbers(episodes.rewards[rows]),
        "policy": _numbers(reel.policy),
        "value": _numbers(reel.value),
        "truth": reel.truth and _numbers(reel.truth.values, reel.truth.known),
        "decoded": [[*map(_numbers, ticks)] for ticks in reel.decoded.values()],
    }


def _film(film: Film) -> dict[str, Any]:
    pictures: dict[bytes, tuple[int, str]] = {}
    reels, first = (
        [_reel(name, reel, pictures) for name, reel in film.reels.items()],
        next(iter(film.reels.values())),
    )
    space = first.episodes.agent and first.episodes.agent.world.action_space
    return {
        "reels": reels,
        "pictures": [address for _, address in pictures.values()],
        "concept": film.concept,
        "classes": first.truth and first.truth.classes and [*map(str, first.truth.classes)],
        "grid": first.truth and first.truth.grid,
        "sites": list(first.decoded),
        "board": dict(film.metadata.get("board", {})),
        "actions": [*map(str, film.metadata.get("actions", ()))],
        "firstAction": int(getattr(space, "start", 0)) if first.episodes.actions.ndim == 1 else 0,
        "chances": space is not None and first.episodes.actions.dtype.kind == "i",
    }


def _cell(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3f}"


def render(result: "Result", whole: bool = True) -> str:
    """The page, or without ``whole`` the fragment that a notebook shows."""
    pictures = []
    for figure in result.figures():
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
        pictures.append(
            (_address("png", buffer), figure.get_suptitle(), round(96 * figure.get_figwidth()))
        )
    table = result.display_table().to_html(index=False, float_format=_cell, na_rep="-", border=0)
    return _TEMPLATES.get_template("page.html").render(
        result=result,
        table=table,
        pictures=pictures,
        films=[_film(make()) for make in result.films],
        whole=whole,
        root=f"rlinterp-{uuid.uuid4().hex}" if not whole else "rlinterp",
    )
