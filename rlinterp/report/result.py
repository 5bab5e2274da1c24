"""The base of every result: a table, a sentence, figures, and where they came from."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlinterp import codec
from rlinterp.errors import UnknownNameError
from rlinterp.storage import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rlinterp.report.film import Film

PICTURES = (".png", ".pdf", ".svg")
_SUFFIXES = (".html", ".safetensors", ".csv", ".gif", *PICTURES)


def check_suffix(path: PathLike, allowed: tuple[str, ...] = _SUFFIXES) -> str:
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise UnknownNameError("file type", suffix, allowed)
    return suffix


def save_figure(figure: "Figure", path: PathLike) -> None:
    check_suffix(path, PICTURES)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=150)


def _as_text(cell: Any) -> Any:
    """Keeps a spreadsheet from reading a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    #: A pandas DataFrame.
    table: Any
    #: The agent's name, hash and mean return; the seed; the versions of the libraries.
    provenance: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    #: Functions that make the episodes of its page's players.
    films: Sequence[Callable[[], "Film"]] = field(default=(), metadata=codec.TRANSIENT)

    @abstractmethod
    def summary(self) -> str:
        """The finding, in a sentence or two."""

    @abstractmethod
    def plot(self) -> "Figure": ...

    def figures(self) -> list["Figure"]:
        return [self.plot()]

    def display_table(self) -> Any:
        return self.table

    def footer(self) -> str:
        facts = self.provenance
        who = f"{facts['agent']} ({facts['weights']}), " if facts["agent"] else ""
        played = f"{facts['episodes']} {facts['mode']} episodes, seed {facts['seed']}"
        return f"{who}mean return {facts['return']:.3g} over {played}."

    def __repr__(self) -> str:
        table = self.display_table().to_string(
            index=False, float_format="{:.3f}".format, na_rep="-", max_rows=200
        )
        ending = [textwrap.fill(line, 100) for line in (self.footer(), *self.notes)]
        return "\n".join([textwrap.fill(self.summary(), 100), "", table, "", *ending])

    def _repr_html_(self) -> str:
        from rlinterp.report import page

        return page.render(self, whole=False)

    def save(self, path: PathLike) -> None:
        """By suffix: a page (.html), the table (.csv), the plot (.png, .pdf, .svg), episodes
        (.gif), or the whole result (.safetensors), which `rlinterp.load_file` reads back.
        """
        from rlinterp.report import page

        suffix = check_suffix(path)
        if suffix == ".safetensors":
            codec.save_file(path, self)
        elif suffix == ".gif":
            if not self.films:
                raise ValueError("This result has no episodes to animate.")
            self.films[0]().save_gif(path)
        elif suffix in PICTURES:
            save_figure(self.plot(), path)
        else:
            text = (
                self.table.map(_as_text).to_csv(index=False)
                if suffix == ".csv"
                else page.render(self)
            )
            with replacing(path) as temporary:
                temporary.write_text(text, encoding="utf-8", newline="")
