"""The few kinds of figure that results are drawn with. No pyplot, so no global state."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlinterp.envs.observations import take

#: Okabe and Ito's colours, each with a marker, so that no series is told apart by colour alone.
_STYLES = list(
    zip(
        ("#0072B2", "#D55E00", "#009E73", "#777777", "#CC79A7", "#E69F00", "#56B4E9"),
        "osD^vPX",
        strict=True,
    )
)
_METRICS = {"macro_f1": "macro F1", "r2": "R²"}


def plain(text: object) -> str:
    """Keeps matplotlib from reading a user's name as mathematics."""
    return str(text).replace("$", r"\$")


def panels(title: str, rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    """A figure and its (rows, columns) axes, each of ``size`` inches."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    figure.suptitle(plain(title))
    axes = figure.subplots(rows, columns, squeeze=False)
    for one in axes.flat:
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _series(table: Any, by: str) -> Any:
    return zip(table.groupby(by, sort=False), cycle(_STYLES), strict=False)


def draw_intervals(axes: Axes, table: Any, category: str, series: str, value: str) -> None:
    """A point and its interval (``low``, ``high``) for each series, in a row for each category."""
    names, count = list(table[category].unique()), table[series].nunique()
    for i, ((name, own), (colour, marker)) in enumerate(_series(table, series)):
        y = np.array([names.index(n) for n in own[category]]) + 0.7 * ((i + 0.5) / count - 0.5)
        axes.hlines(y, own.low, own.high, colour, linewidth=1.2)
        axes.plot(own[value], y, marker, color=colour, markersize=5, label=plain(name))
    for row in range(1, len(names), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#0000000d", linewidth=0)
    axes.set_yticks(range(len(names)), [plain(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def draw_curves(axes: Axes, table: Any, x: str, series: str, value: str) -> None:
    """A line with a band (``low``, ``high``) for each series."""
    for (name, own), (colour, marker) in _series(table, series):
        axes.plot(
            own[x], own[value], color=colour, marker=marker, markersize=3.5, label=plain(name)
        )
        axes.fill_between(own[x], own.low, own.high, color=colour, alpha=0.15, linewidth=0)
    if table[x].dtype.kind == "i":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel(plain(x))


def intervals(table: Any, category: str, series: str, value: str, title: str, label: str) -> Figure:
    height = 0.9 + table[category].nunique() * (0.15 + 0.08 * table[series].nunique())
    figure, ((axes,),) = panels(title, 1, 1, (7, max(height, 2)))
    draw_intervals(axes, table, category, series, value)
    axes.set_xlabel(_METRICS.get(label, label))
    if table[series].nunique() > 1:
        figure.legend(loc="outside right center", frameon=False)
    return figure


def curves(table: Any, x: str, series: str, value: str, title: str, label: str) -> Figure:
    figure, ((axes,),) = panels(title, 1, 1, (7, 3.2))
    draw_curves(axes, table, x, series, value)
    axes.set_ylabel(_METRICS.get(label, label))
    figure.legend(loc="outside right center", frameon=False)
    return figure


def doses(table: Any, value: str, title: str) -> Figure:
    """A curve over ``dose`` for each source, each starting from the row of the source "none"."""
    start, rest = table[table.source == "none"], table[table.source != "none"]
    starts = [start.assign(source=source) for source in rest.source.unique()]
    return curves(
        pd.concat([*starts, rest]).sort_values("dose", kind="stable"),
        "dose",
        "source",
        value,
        title,
        value,
    )


def boards(
    examples: dict[str, Any], concept: str, site: str, draw: Callable[..., None] | None
) -> Figure:
    """Decoded labels above true ones: on the board if there is a renderer, else as heat maps."""
    figure, axes = panels(
        f"{concept}, decoded from {site} on test episodes", 2, len(examples["steps"]), (2.4, 2.5)
    )
    low, high = examples["truth"].min(), examples["truth"].max()
    for row, kind in zip(axes, ("decoded", "truth"), strict=True):
        for i, (one, labels) in enumerate(zip(row, examples[kind], strict=True)):
            if draw is None:
                one.imshow(labels, cmap="cividis", vmin=low, vmax=high)
            else:
                draw(one, take(examples["observations"], i), labels, concept)
            one.set_title(f"{kind}, step {examples['steps'][i]}", fontsize=10)
            one.set_axis_off()
    return figure
