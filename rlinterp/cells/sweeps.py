"""`look_ahead`: does the position that a site codes for run ahead of the agent?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from rlinterp.agents.agent import Agent
from rlinterp.cells.maps import Places, binned
from rlinterp.concepts.concept import ConceptLike
from rlinterp.errors import require_count
from rlinterp.intervals import Resampler
from rlinterp.probes.gathering import gather
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import with_labels, with_sites
from rlinterp.rollout.episodes import Episodes, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LookAhead(Result):
    """``table`` has a row for each ``tick`` (or imagined step) and source, on test episodes.

    ``lead`` is how many steps ahead, on the path that the agent went on to take, it is nearest to
    the decoded position, and ``error`` is that distance. "shifted" decodes other moments' activity.
    """

    site: str

    def summary(self) -> str:
        own, null = (self.table[self.table.source == s] for s in ("agent", "shifted"))
        return (
            f"The position decoded from {self.site} goes from {own.lead.iloc[0]:.1f} to "
            f"{own.lead.iloc[-1]:.1f} steps ahead over {len(own)} ticks. It stays "
            f"{own.error.mean():.2g} from the coming path, against {null.error.mean():.2g} "
            "when shifted in time."
        )

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        return figures.curves(
            self.table, "tick", "source", "lead", f"Sweeps in {self.site}", "steps ahead"
        )


def _paths(episodes: Episodes, name: str, anchors: Ints, horizon: int) -> NDArray[Any]:
    """(anchors, horizon + 1, 2) positions from each row on. Infinite where unknown."""
    labels, ends = episodes.labels[name], episodes.starts[episodes.episode_of_row[anchors] + 1]
    rows = np.minimum(anchors[:, None] + np.arange(horizon + 1), ends[:, None] - 1)
    return np.where(labels.known[rows][..., None], labels.values[rows], np.inf)


def look_ahead(
    subject: Agent | Episodes,
    position: ConceptLike,
    *,
    site: str,
    imagined: Episodes | None = None,
    context: int = 1,
    horizon: int = 10,
    bins: int = 20,
    episodes: int | Sequence[int] = 100,
    seed: int = 0,
    **options: Any,
) -> LookAhead:
    """Decodes position, as the bin whose mean activity is nearest, at each of a site's ticks.

    The bins' means come from half of the episodes, at the site's first tick, or that of ``site@k``.

    Args:
        imagined: Episodes of other seeds, in which the agent saw only ``context`` observations.
            Their steps then take the place of ticks.
        horizon: How many steps of the coming path to compare with.
        options: Passed to `collect`.
    """
    require_count("horizon", horizon, 10_000)
    played, name, keys = gather(subject, position, site, episodes, seed=seed, **options)
    base = next(iter(keys)).partition("@")[0]
    calls = played.agent.anatomy.calls(base) if played.agent and imagined is None else 1
    ticks = [f"{base}@{tick}" for tick in range(calls)] if calls > 1 else [*keys.values()][:1]
    played = with_sites(played, ticks)
    places, known = (
        Places.of(played.labels[name], name, bins),
        np.flatnonzero(played.labels[name].known),
    )
    fitted = played.episode_of_row[known] % 2 == 0
    if fitted.all() or not fitted.any():
        raise ValueError("Decoding needs at least two episodes with a position.")

    def flat(source: Episodes, key: str, rows: Ints) -> torch.Tensor:
        return torch.from_numpy(source[key][rows].reshape(len(rows), -1)).float()

    present = flat(played, site if "@" in site else ticks[0], known[fitted])
    means, time = binned(present, places.index[fitted], len(places.centres))
    source, moments = played, [(key, known[~fitted], known[~fitted]) for key in ticks]
    if imagined is not None:
        source, name = with_labels(imagined, position)
        steps, first = source.step_of_row, context - 1
        later = (np.flatnonzero(steps == step) for step in range(first, steps.max() + 1))
        moments = [(base, rows, rows - steps[rows] + first) for rows in later][: horizon + 1]
    rows = []
    for tick, (key, read, anchors) in enumerate(moments):
        nearest = torch.cdist(flat(source, key, read), means.T[time > 0]).argmin(1)
        decoded, paths = (
            places.centres[time > 0][nearest.numpy()],
            _paths(source, name, anchors, horizon),
        )
        resampler = Resampler(source.episode_of_row[read], seed)
        for kind, guess in (
            ("agent", decoded),
            ("shifted", np.roll(decoded, len(read) // 2 + 1, 0)),
        ):
            distances = np.linalg.norm(paths - guess[:, None], axis=2)
            lead = resampler.mean(distances.argmin(1)).columns("lead")
            rows.append({"tick": tick, "source": kind, **lead, "error": distances.min(1).mean()})
    return LookAhead(table=pd.DataFrame(rows), provenance=provenance(played, seed), site=base)
