"""A study's result: measured figures beside the published ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from rlinterp import codec
from rlinterp.errors import UnknownNameError
from rlinterp.intervals import Estimate, Resampler
from rlinterp.report.film import Film, filming
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.episodes import Episodes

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
        table = pd.concat([both.assign(source="measured"), printed], ignore_index=True).astype(
            {"low": float, "high": float, "measured": float}
        )
        large = table.claim.isin(table.claim[table.measured.abs() > 1.5])  # counts, not shares
        parts = [part for part in (table[~large], table[large]) if len(part)]
        sizes = [0.6 + 0.3 * part.claim.nunique() for part in parts]
        figure, axes = figures.panels(
            self.title, len(parts), 1, (7.5, 0.2 + sum(sizes) / len(parts))
        )
        axes[0, 0].get_gridspec().set_height_ratios(sizes)
        for (one,), part in zip(axes, parts, strict=True):
            figures.draw_intervals(
                one, part.dropna(subset="measured"), "claim", "source", "measured"
            )
            if part.measured.max() > 50 * part.measured.min() > 0 and part.measured.max() > 50:
                one.set_xscale("log")
        if table.published.notna().any():
            legend = axes[0, 0].get_legend_handles_labels()
            figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
        return figure

    def figures(self) -> list["Figure"]:
        own = [draw() for draw in self.drawings]
        return own if own and self.table.published.isna().all() else [self.plot(), *own]


@dataclass(kw_only=True)
class Findings:
    """What the parts of a study add to as they run."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    drawings: list[Callable[[], "Figure"]] = field(default_factory=list)
    films: list[Callable[[], Film]] = field(default_factory=list)

    def report(
        self, name: str, estimate: Estimate, published: float | None = None
    ) -> dict[str, Any]:
        self.rows.append(claim(name, estimate, published))
        return self.rows[-1]

    def mean(self, name: str, values: Any, published: float | None = None) -> Estimate:
        """Reports the mean of independent values, such as one for each episode."""
        self.report(name, estimate := Resampler(np.arange(len(values))).mean(values), published)
        return estimate

    def copy(
        self, name: str, row: Any, column: str, n: int, published: float | None = None
    ) -> None:
        """Reports a figure of an engine's table, with its interval."""
        figure = {"measured": row[column], "low": row["low"], "high": row["high"], "n": n}
        self.rows.append({"claim": name, "published": published, **figure})

    def probe(
        self, name: str, result: Any, controls: Sequence[str] = (), published: float | None = None
    ) -> None:
        """Reports a probe's score at its best site, and those of some controls."""
        rows = result.table[result.table.site == result.best_site].set_index("source")
        self.copy(name, rows.loc["agent"], "score", result.test_episodes, published)
        for control in controls:
            self.copy(f"{name}_{control}", rows.loc[control], "score", result.test_episodes)

    def spread(self, name: str, values: Any, published: float | None = None) -> None:
        """Reports the mean of too few values to resample, such as one for each training seed.

        ``low`` and ``high`` are then the least and the greatest.
        """
        row = {"mean": float(np.mean(values)), "low": np.min(values), "high": np.max(values)}
        self.copy(name, row, "mean", np.size(values), published)

    def run(self, known: Mapping[str, Callable[[Self], None]], parts: Sequence[str] | None) -> None:
        for part in {*(parts or ())} - known.keys():
            raise UnknownNameError("part of the study called", part, known)
        for part in parts or known:
            known[part](self)

    def study(self, title: str, episodes: Episodes, seed: int = 0) -> Study:
        """``episodes`` stand for the study in its record of where it came from."""
        table = pd.DataFrame(self.rows).astype(dict.fromkeys(("published", "low", "high"), float))
        facts = provenance(episodes, seed)
        return Study(
            table=table,
            provenance=facts,
            notes=self.notes,
            title=title,
            drawings=self.drawings,
            films=self.films or filming({"": episodes}),
        )
