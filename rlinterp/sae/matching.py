"""`match`: which single unit or feature tracks each symbol, by F1, correlation and information."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp.concepts.concept import ConceptLike
from rlinterp.concepts.labels import Labels
from rlinterp.probes.features import Layout
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import Sites, with_labels, with_sites
from rlinterp.rollout.episodes import Episodes, Ints
from rlinterp.sae.model import SAE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METRICS = ("f1", "correlation", "nmi")
#: Thresholds are these quantiles of a unit. The tails let one unit catch a rare symbol.
_QUANTILES = torch.tensor(
    [0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.995]
)
#: Each half of the episodes gives at most this many samples, and a symbol needs this many of them.
_SAMPLES, _RAREST = 20_000, 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Matching(Result):
    """``table`` has a row per source and symbol: the best unit by each metric, and its test score.

    ``nmi`` is the mutual information over the symbol's entropy. Units are chosen on other episodes.
    """

    #: ``matrices[source]["correlation"]`` and ``["nmi"]`` are (units, symbols), on test episodes.
    matrices: dict[str, dict[str, NDArray[Any]]]

    def recovered(self, f1: float = 0.8) -> dict[str, int]:
        """How many symbols each source has a single unit for."""
        return (self.table.f1 >= f1).groupby(self.table.source, sort=False).sum().to_dict()

    def summary(self) -> str:
        counts = ", ".join(f"{n} for {source}" for source, n in self.recovered().items())
        return (
            f"Of {self.table.symbol.nunique()} symbols, one unit reaches an F1 of 0.8 on {counts}."
        )

    def display_table(self) -> Any:
        scores = self.table.assign(correlation=self.table.correlation.abs())
        return scores.groupby("source", sort=False)[[*METRICS]].mean().reset_index()

    def plot(self, metric: str = "nmi", title: str = "Each symbol's best unit") -> "Figure":
        """For each symbol, a row for the unit that has most information on it."""
        from rlinterp.report import figures

        shown = {}
        for source, own in self.table.groupby("source", sort=False):
            best = np.sort(np.argsort(-own.nmi.to_numpy())[:30])
            matrix = self.matrices[source][metric][own.nmi_unit.to_numpy()[best]][:, best]
            shown[source] = pd.DataFrame(matrix, own.nmi_unit.iloc[best], own.symbol.iloc[best])
        return figures.matrices(shown, f"{title}: {metric}", signed=metric != "nmi")

    def figures(self) -> list["Figure"]:
        return [self.plot(), self.plot("correlation")]


def _symbols(name: str, labels: Labels, local: bool) -> dict[str, NDArray[Any]]:
    """Each class, or each number, as a column that is NaN where unknown; by square if not local."""
    count = labels.known.size if local else len(labels.known)
    values, known = labels.values.reshape(count, -1), labels.known.reshape(count, -1)
    parts = [""] if values.shape[1] == 1 else [f" {i}" for i in range(values.shape[1])]
    if labels.grid and not local:
        parts = [f" at {square}" for square in np.ndindex(labels.grid)]
    if labels.classes is None:
        planes = {name: values}
    else:  # a square's first class means that nothing is there
        classes = [*enumerate(labels.classes)][
            labels.grid is not None or len(labels.classes) == 2 :
        ]
        planes = {f"{name}={label}": values == i for i, label in classes}
    return {
        symbol + part: column
        for symbol, plane in planes.items()
        for part, column in zip(parts, np.where(known, plane, np.float32("nan")).T, strict=True)
    }


def _entropy(counts: Tensor) -> Tensor:
    return torch.special.entr(counts / counts.sum(0).clamp(min=1)).sum(0)


def _scores(x: Tensor, y: Tensor, cuts: Tensor, edges: Tensor) -> dict[str, Tensor]:
    """(units, symbols) scores. F1 has a first axis for each threshold, and each side of it."""
    known, true = (~y.isnan()).float(), (y > cuts).float()
    both = torch.cat([true, known - true], 1)
    above = torch.stack([(x > edge).float().T @ both for edge in edges])
    total = both.sum(0).expand_as(above[:1])
    hits, misses = torch.cat([above, total - above]).chunk(2, -1)
    bins = torch.stack((-torch.cat([total, above, 0 * total]).diff(dim=0)).chunk(2, -1))
    symbol = _entropy(bins.sum(1))
    information = symbol + _entropy(bins.sum(0)) - _entropy(bins.flatten(0, 1))
    x, y, n = x - x.mean(0), (y - y.nanmean(0)).nan_to_num(), known.sum(0)
    variance = x.square().T @ known - (x.T @ known).square() / n
    return {
        "f1": 2 * hits / (hits + misses + true.sum(0)),
        "correlation": x.T @ y / (variance * y.square().sum(0)).sqrt().clamp(min=1e-12),
        "nmi": information / symbol,
    }


def _compare(halves: list[Tensor], truths: list[Tensor], cuts: Tensor) -> tuple[Any, Any]:
    lowest = halves[0].amin(0)  # a sparse unit's quantiles are those of where it is active
    edges = (
        halves[0][:4096]
        .masked_fill(halves[0][:4096] == lowest, torch.nan)
        .nanquantile(_QUANTILES, 0)
    )
    edges[0] = lowest
    edges = torch.where(edges.isnan(), lowest, edges)
    chosen, test = (_scores(x, y, cuts, edges) for x, y in zip(halves, truths, strict=True))
    columns, units = {}, edges.shape[1]
    for metric in METRICS:
        best = chosen[metric].flatten(0, -2).abs().argmax(0, keepdim=True)
        columns[metric] = test[metric].flatten(0, -2).gather(0, best)[0].numpy()
        columns[f"{metric}_unit"] = (best[0] % units).numpy()
    return columns, {metric: test[metric].numpy() for metric in METRICS[1:]}


def match(
    episodes: Episodes,
    concepts: Iterable[ConceptLike] | ConceptLike,
    *,
    sites: Sites = None,
    saes: Mapping[str, SAE] | None = None,
    seed: int = 0,
) -> Matching:
    """Finds the single unit of each site, and feature of each SAE, that best tracks each symbol.

    A symbol is a class of a concept, or a number being above its median. A per-square concept has
    a symbol for each square if the sites are flat, and is matched square by square if they are not.
    Half of the episodes choose units and thresholds, and the others score them.

    Args:
        sites: Sites whose raw units to try; by default those recorded.
        saes: Each under the name that it is to have in the table.
    """
    names = []
    for concept in [concepts] if isinstance(concepts, str) or callable(concepts) else concepts:
        episodes, name = with_labels(episodes, concept)
        names.append(name)
    raw = episodes.sites if sites is None else [sites] if isinstance(sites, str) else sites
    sources: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {s: (s, lambda x: x) for s in raw}
    sources |= {name: (sae.recorded_as, sae.encode) for name, sae in (saes or {}).items()}
    if not sources or not names:
        raise ValueError("There is nothing to match: name a concept, and a site or an SAE.")
    episodes = with_sites(
        episodes, [s for s, _ in sources.values() if s.partition("@")[0] not in episodes.sites]
    )
    grids = {episodes.labels[name].grid for name in names}
    grid = grids.pop() if len(grids) == 1 else None
    layouts = {site: Layout.of(episodes[site].shape[1:], grid) for site, _ in sources.values()}
    local = all(layout.border is not None for layout in layouts.values())
    symbols = {k: v for n in names for k, v in _symbols(n, episodes.labels[n], local).items()}
    rng, per_row = (
        np.random.default_rng(seed),
        len(next(iter(symbols.values()))) // len(episodes.actions),
    )
    side = (rng.permutation(episodes.groups.max() + 1) % 2)[episodes.groups][
        episodes.episode_of_row
    ]
    samples: list[Ints] = [
        np.sort(rng.permutation(np.flatnonzero(np.repeat(side == half, per_row)))[:_SAMPLES])
        for half in (0, 1)
    ]
    if not len(samples[1]):
        raise ValueError("Matching needs at least two distinct episodes.")
    truths = [
        torch.tensor(np.stack([v[part] for v in symbols.values()], 1)).float() for part in samples
    ]
    cuts = truths[0].nanmedian(0).values
    cuts -= 1e-3 * ~(truths[0] > cuts).any(0)
    counts = [side.sum(0) for y in truths for side in (y > cuts, y <= cuts)]
    if not (common := torch.stack(counts).amin(0) >= _RAREST).any():
        raise ValueError(
            f"No symbol is both true and false {_RAREST} times in each half of the episodes."
        )
    tables, matrices, order = [], {}, rng.permutation(len(samples[0]))
    truths = [truths[0][order][:, common], truths[1][:, common]]
    for source, (site, encode) in sources.items():
        layout, at = (layouts[site], grid) if local else (Layout(), None)
        halves = [
            encode(torch.tensor(layout.read(episodes[site], part, at))).flatten(1).float()
            for part in samples
        ]
        columns, matrices[source] = _compare([halves[0][order], halves[1]], truths, cuts[common])
        tables.append(
            pd.DataFrame(
                {"source": source, "symbol": np.array([*symbols])[common.numpy()], **columns}
            )
        )
    return Matching(
        table=pd.concat(tables, ignore_index=True),
        provenance=provenance(episodes, seed),
        matrices=matrices,
    )
