"""`tuning`: each unit's rate map and scores, against the same unit shifted in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp.agents.agent import Agent
from rlinterp.cells import maps
from rlinterp.concepts.concept import ConceptLike
from rlinterp.errors import require_count
from rlinterp.probes.gathering import gather
from rlinterp.probes.problem import finite
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import Sites, with_labels
from rlinterp.rollout.episodes import Episodes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNITS_AT_ONCE = 512


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tuning(Result):
    """``table`` has a row per site, unit and measure: "information", "grid" or "heading".

    ``shuffled`` is the mean ``score`` over the time shifts. A unit is ``tuned`` if its score is
    above all of them, which happens by chance once in ``shifts + 1`` times.
    """

    #: For each site, (units, bins, bins) mean activations: NaN where the agent never went.
    maps: dict[str, NDArray[np.float32]]
    shifts: int

    def display_table(self) -> Any:
        groups = self.table.groupby(["site", "measure"], sort=False)
        means = groups[["score", "shuffled", "tuned"]].mean().assign(best=groups.score.max())
        return means.reset_index()

    def summary(self) -> str:
        shares = self.table.groupby("measure", sort=False).tuned.mean()
        listed = ", ".join(f"{share:.0%} on {measure}" for measure, share in shares.items())
        units = sum(map(len, self.maps.values()))
        return (
            f"Of {units:,} units, these beat all their time shifts: {listed}. "
            f"Chance is {1 / (self.shifts + 1):.0%}."
        )

    def plot(self) -> "Figure":
        """The rate maps of the units that are furthest above their shifts."""
        from rlinterp.report import figures

        table, rows = self.table.assign(gain=self.table.score - self.table.shuffled), {}
        for measure, own in table.groupby("measure", sort=False):
            best = own.nlargest(6, "gain").itertuples()
            rows[measure] = [
                (self.maps[r.site][r.unit], f"{r.site}[{r.unit}]: {r.score:.2f}") for r in best
            ]
        return figures.gallery(rows, "Rate maps of the best-tuned units")


def _angles(episodes: Episodes, name: str, rows: NDArray[np.int64]) -> Tensor:
    labels = episodes.labels[name]
    if labels.values.ndim != 1 or not labels.known[rows].all():
        raise ValueError(f"{name!r} must give one angle or class wherever there is a position.")
    step = 1.0 if labels.classes is None else 2 * np.pi / len(labels.classes)
    return torch.tensor(labels.values[rows] * step).float()


def tuning(
    subject: Agent | Episodes,
    position: ConceptLike,
    heading: ConceptLike | None = None,
    *,
    sites: Sites = None,
    bins: int = 20,
    shifts: int = 19,
    episodes: int | Sequence[int] = 100,
    seed: int = 0,
    **options: Any,
) -> Tuning:
    """Rate maps, spatial information, grid scores and heading tuning, for every unit of some sites.

    A unit's rate is its activation less its minimum. Grid scores need a map of 8 bins or more.

    Args:
        position: Two numbers.
        heading: An angle in radians, or classes that go evenly round the circle in their order.
        bins: Along the longer side of the map.
        shifts: How many times the activity is shifted against the path, for the null.
        options: Passed to `collect`.
    """
    require_count("bins", bins, 256, least=2)
    require_count("shifts", shifts, 10_000)
    played, name, keys = gather(subject, position, sites, episodes, seed=seed, **options)
    places, rows = (
        maps.Places.of(played.labels[name], name, bins),
        np.flatnonzero(played.labels[name].known),
    )
    angles = None if heading is None else _angles(*with_labels(played, heading), rows)
    offsets = (np.random.default_rng(seed).uniform(0.05, 0.95, shifts) * len(rows)).astype(int)

    def measure(rates: Tensor, shift: int) -> dict[str, Tensor]:
        means, time = maps.binned(rates, places.index.roll(shift), len(places.centres))
        grid = maps.grid_scores(means.view(-1, *places.shape), time.view(places.shape) > 0)
        scores = {"information": maps.information(means, time), "grid": grid}
        return scores | (
            {} if angles is None else {"heading": maps.heading_strength(rates, angles.roll(shift))}
        )

    tables, drawn = [], {}
    for site, key in keys.items():
        activity = torch.from_numpy(finite(played, key)[rows].reshape(len(rows), -1)).float()
        means, time = maps.binned(activity, places.index, len(places.centres))
        drawn[site] = means.masked_fill(time == 0, torch.nan).reshape(-1, *places.shape).numpy()
        for units in torch.arange(activity.shape[1]).split(_UNITS_AT_ONCE):
            rates = activity[:, units] - activity[:, units].amin(0)
            real, *nulls = (measure(rates, shift) for shift in (0, *offsets.tolist()))
            for kind, score in real.items():
                null = torch.stack([each[kind] for each in nulls])
                columns = {
                    "unit": units,
                    "score": score,
                    "shuffled": null.mean(0),
                    "tuned": score > null.amax(0),
                }
                tables.append(pd.DataFrame({"site": site, "measure": kind, **columns}).dropna())
    table = pd.concat(tables, ignore_index=True)
    return Tuning(table=table, provenance=provenance(played, seed), maps=drawn, shifts=shifts)
