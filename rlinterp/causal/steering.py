"""`steer`: additions judged in live play, beside no edit and random directions of equal norm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rlinterp.agents.agent import Agent
from rlinterp.causal.controls import randomised
from rlinterp.edits.edit import Edits, per_episode
from rlinterp.intervals import Resampler
from rlinterp.probes.splits import MIN_DISTINCT, VALIDATION, deal
from rlinterp.report.film import filming
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import collect, episode_seeds, without_store
from rlinterp.rollout.episodes import Episode, Episodes, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Steering(Result):
    """``table`` has a row per edit, dose and source ("none", "edit" or "random"), on test episodes.

    Its ``return_change`` is the mean return less that of the same seeds unedited.
    """

    #: Both chosen on validation episodes.
    best_edit: str
    best_dose: float
    #: Whether that choice succeeds clearly more often than no edit and than random directions.
    works: bool

    def row(self, source: str = "edit") -> Any:
        """The table's row at the chosen edit and dose."""
        table = self.table[(self.table.edit == self.best_edit) & (self.table.source == source)]
        return (table if source == "none" else table[table.dose == self.best_dose]).iloc[0]

    @property
    def success(self) -> float:
        return float(self.row().success)

    def summary(self) -> str:
        own = self.row()
        return (
            f"Steering {'works' if self.works else 'is not shown to work'}: "
            f"{self.best_edit} at dose {self.best_dose:g} succeeds in {own.success:.0%} of "
            f"episodes ({own.low:.0%} to {own.high:.0%}), "
            f"against {self.row('random').success:.0%} for random directions and "
            f"{self.row('none').success:.0%} unedited. "
            f"The return changes by {own.return_change:+.3g}."
        )

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        return figures.doses(
            self.table[self.table.edit == self.best_edit], "success", self.best_edit
        )


def steer(
    agent: Agent,
    edits: Edits | Mapping[str, Edits],
    success: Callable[[Episode], bool],
    *,
    doses: Sequence[float] = (0.5, 1, 2, 4),
    episodes: int | Sequence[int] | Ints = 200,
    groups: Sequence[int] | None = None,
    seed: int = 0,
    **options: Any,
) -> Steering:
    """Plays the same seeds unedited, with each dose of the edits, and with random directions.

    Args:
        edits: Additions for all episodes or for each; or a dict of such candidates by name.
        success: Whether an episode reached the intended outcome. ``episode.seed`` says which it is.
        doses: Multiply the edits' strengths. Where there is a choice of dose or candidate, a third
            of the episodes make it, and the rest are reported.
        groups: A number for each episode, shared by those that are not independent, such as the
            rotations of one level. By default, exact duplicates.
        options: Passed to `collect`.
    """
    seeds, rng = episode_seeds(episodes, seed), np.random.default_rng(seed)
    named = edits if isinstance(edits, Mapping) else {"the edit": edits}
    candidates = {name: per_episode(own, len(seeds)) for name, own in named.items()}
    if any(e.operation != "add" for lists in candidates.values() for own in lists for e in own):
        raise ValueError("steer takes additions, which have a norm to match. For swaps, use patch.")
    settings = [(name, float(dose)) for name in candidates for dose in doses]
    if not settings:
        raise ValueError("steer needs at least one edit and one dose.")
    base = collect(agent, seeds, sites=[], **options)
    own_groups = base.groups if base.groups.max() + 1 >= MIN_DISTINCT else np.arange(len(base))
    group = np.unique(own_groups if groups is None else groups, return_inverse=True)[1]
    pattern = np.array([0, VALIDATION, 0] if len(settings) > 1 else [0])
    roles = deal(np.zeros(group.max() + 1, np.int64), pattern, rng)[group]
    validation, test = np.flatnonzero(roles == VALIDATION), np.flatnonzero(roles == 0)
    resampler = Resampler(group[test], seed)

    def wins(played: Episodes) -> Any:
        return np.array([bool(success(episode)) for episode in played])

    def play(chosen: Ints, lists: Sequence[Any], dose: float) -> Episodes:
        scaled = {edit: edit.scaled(dose) for i in chosen for edit in lists[i]}
        own = [[scaled[edit] for edit in lists[i]] for i in chosen]
        force = options.get("force")
        forced: dict[str, Any] = {"force": lambda i: force(chosen[i])} if callable(force) else {}
        return collect(agent, seeds[chosen], sites=[], edits=own, **without_store(options) | forced)

    best = settings[0]
    if len(validation):
        best = max(settings, key=lambda s: wins(play(validation, candidates[s[0]], s[1])).mean())
    rows, rates, shown = [], {}, {"unedited": base[test]}

    def report(name: str, dose: float, source: str, played: Episodes) -> None:
        rates[name, dose, source] = rate = resampler.mean(wins(played))
        if (name, dose) == best and source != "none":
            shown["edited" if source == "edit" else "random direction"] = played
        cost = resampler.mean(played.returns - base.returns[test])
        rows.append(
            {
                "edit": name,
                "dose": dose,
                "source": source,
                **rate.columns("success"),
                **cost.columns("return_change", "return_"),
            }
        )

    for name, lists in candidates.items():
        report(name, 0.0, "none", base[test])
        controls = [[randomised(agent, edit, rng) for edit in own] for own in lists]
        for dose in map(float, doses):
            report(name, dose, "edit", play(test, lists, dose))
            report(name, dose, "random", play(test, controls, dose))
    own, rivals = rates[*best, "edit"], (rates[*best, "random"], rates[best[0], 0.0, "none"])
    return Steering(
        table=pd.DataFrame(rows),
        provenance=provenance(base[test], seed),
        films=filming(shown),
        best_edit=best[0],
        best_dose=best[1],
        works=all(map(own.clearly_above, rivals)),
    )
