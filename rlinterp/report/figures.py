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
from rlinterp.envs.squares import MOVES

#: Okabe and Ito's colours, each with a marker, so that no series is told apart by colour alone.
_STYLES = list(
    zip(
        ("#0072B2", "#D55E00", "#009E73", "#777777", "#CC79A7", "#E69F00", "#56B4E9"),
        "osD^vPX",
        strict=True,
    )
)
_INK = "#0B3C8C"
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


def graph(counts: dict[str, tuple[int, int]], edges: list[tuple[str, str]], title: str) -> Figure:
    """Layers from top to bottom, with what each keeps. An arc runs from a layer to one it feeds."""
    order = dict.fromkeys([*(layer for edge in edges for layer in edge), *counts])
    layers = [layer for layer in order if counts[layer][0]] or list(order)
    figure, ((wires, bars),) = panels(title, 1, 2, (3.6, 0.9 + 0.27 * len(layers)))
    for source, target in edges:
        if source in layers and target in layers:
            start, end = layers.index(source), layers.index(target)
            turn = np.linspace(0, np.pi if start != end else 2 * np.pi, 40)
            radius = (end - start) / 2 or -0.3
            x = np.sign(radius) * abs(radius) ** 0.5 * np.sin(turn / (1 + (start == end)))
            y = start + radius * (1 - np.cos(turn) if start != end else np.sin(turn))
            wires.plot(x, y, "-" if end > start else "--", color=_STYLES[end <= start][0], lw=1)
    kept, places = np.array([counts[layer][0] for layer in layers]), range(len(layers))
    wires.scatter([0] * len(layers), places, 20 + 120 * kept / max(kept.max(), 1), "#222", zorder=3)
    wires.set_axis_off()
    wires.set_title("dashed: to the next step; solid: onward", fontsize=9)
    labels = [f"{counts[layer][0]:,} of {counts[layer][1]:,}" for layer in layers]
    bars.bar_label(bars.barh(places, kept, color=_STYLES[0][0]), labels, padding=3, fontsize=8)
    bars.set_yticks(places, [plain(layer) for layer in layers])
    bars.set(xlim=(0, 1.6 * max(kept.max(), 1)), xlabel="kept")
    for axes in (wires, bars):
        axes.set_ylim(len(layers) - 0.4, -0.6)
    return figure


def matrices(tables: dict[str, Any], title: str, signed: bool) -> Figure:
    """A heat map of each DataFrame, from 0 or from -1 to 1."""
    columns = min(len(tables), 2)
    figure, axes = panels(title, -(-len(tables) // columns), columns, (5.4, 5.2))
    for one in axes.flat[len(tables) :]:
        one.set_axis_off()
    for one, (name, table) in zip(axes.flat, tables.items(), strict=False):
        scale = {"cmap": "RdBu_r", "vmin": -1} if signed else {"cmap": "cividis", "vmin": 0}
        image = one.imshow(table.T, vmax=1, aspect="auto", **scale)
        one.set_xticks(range(len(table)), map(plain, table.index), rotation=90, fontsize=7)
        one.set_yticks(range(table.shape[1]), map(plain, table.columns), fontsize=7)
        one.set(title=plain(name), xlabel="unit")
    figure.colorbar(image, ax=axes, shrink=0.5)
    return figure


def gallery(rows: dict[str, list[tuple[Any, str]]], title: str) -> Figure:
    """Named rows of pictures, or of heat maps, each with a caption."""
    figure, axes = panels(title, len(rows), max(map(len, rows.values())), (1.7, 1.8))
    for one in axes.flat:
        one.set(xticks=[], yticks=[], frame_on=False)
    for line, (name, pictures) in zip(axes, rows.items(), strict=True):
        line[0].set_ylabel(plain(name))
        for one, (picture, caption) in zip(line, pictures, strict=False):
            if picture is not None:
                one.imshow(picture, cmap="cividis")
            one.set_title(plain(caption), fontsize=8)
    return figure


def draw_moves(axes: Any, picture: Any, labels: Any, concept: str, border: int = 0) -> None:
    """Draws labels on matplotlib axes: as arrows if the concept is a direction, else as dots.

    Zero is left blank. ``border`` is the number of squares that the picture has round the labels.
    """
    bottom, right = (side + border - 0.5 for side in labels.shape)
    axes.imshow(picture, extent=(-border - 0.5, right, bottom, -border - 0.5))
    rows, columns = np.nonzero(labels)
    if "direction" not in concept:
        axes.plot(columns, rows, "o", color=_INK, markersize=4)
    elif len(rows):
        down, across = 0.7 * np.array(MOVES)[labels[rows, columns] % len(MOVES)].T
        style = {"width": 0.011, "headwidth": 3.5, "headlength": 3.2, "headaxislength": 3}
        in_squares = {"angles": "xy", "scale_units": "xy", "scale": 1, "pivot": "middle"}
        axes.quiver(columns, rows, across, down, color=_INK, **in_squares, **style)
    axes.set_axis_off()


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
