"""A study's result: measured figures beside the published ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from rlinterp import codec
from rlinterp.intervals import Estimate
from rlinterp.report.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def claim(name: str, estimate: Estimate, published: float | None = None) -> dict[str, Any]:
    """One row of a study's table. ``n`` counts the episodes, or sets of duplicates, resampled."""
    return {
        "claim": name,
        "published": published,
        **estimate.columns("measured"),
        "n": estimate.groups,
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study(Result):
    """``table`` has the columns claim, published, measured, low, high and n."""

    title: str
    #: Functions that draw the study's own figures.
    drawings: Sequence[Callable[[], "Figure"]] = field(default=(), metadata=codec.TRANSIENT)

    def summary(self) -> str:
        return self.title

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        both = self.table.dropna(subset="published")
        both = self.table if both.empty else both
        printed = both.assign(source="published", measured=both.published, low=None, high=None)
        table = pd.concat([both.assign(source="measured"), printed]).astype(
            {"low": float, "high": float, "measured": float}
        )
        return figures.intervals(table, "claim", "source", "measured", self.title, "")

    def figures(self) -> list["Figure"]:
        return [self.plot(), *(draw() for draw in self.drawings)]
