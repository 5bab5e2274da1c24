"""`investigate`: is it represented, when does it form, and is it used?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from rlinterp.agents.agent import Agent
from rlinterp.causal.patching import Patching, patch
from rlinterp.concepts.concept import ConceptLike
from rlinterp.probes.formation import Formation, formation
from rlinterp.probes.gathering import gather
from rlinterp.probes.probing import probe
from rlinterp.probes.result import ProbeResult
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import Sites
from rlinterp.rollout.episodes import Episodes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Verdict(Result):
    """``table`` has the figures behind each answer. The three parts hold the rest."""

    probe: ProbeResult
    #: Both None if the concept is not represented: there is then nothing to follow or to swap.
    formation: Formation | None
    patching: Patching | None

    @property
    def represented(self) -> bool:
        return self.probe.represented

    @property
    def forms_at(self) -> int | None:
        """The step by which it has formed."""
        return None if self.formation is None else self.formation.step

    @property
    def used(self) -> bool:
        return self.patching is not None and self.patching.used

    def _parts(self) -> list[Result]:
        return [part for part in (self.probe, self.formation, self.patching) if part is not None]

    def summary(self) -> str:
        return " ".join(part.summary() for part in self._parts())

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        table = self.table.assign(question=self.table.question + "? " + self.table.source, kind="")
        return figures.intervals(
            table,
            "question",
            "kind",
            "score",
            self.probe.concept,
            "probe score, or effect of the swap",
        )

    def figures(self) -> list["Figure"]:
        return [figure for part in self._parts() for figure in part.figures()]


def investigate(
    subject: Agent | Episodes,
    concept: ConceptLike,
    *,
    sites: Sites = None,
    episodes: int | Sequence[int] = 500,
    seed: int = 0,
    **options: Any,
) -> Verdict:
    """Runs `probe`, `formation` and `patch` on one set of episodes. ``options`` go to `collect`."""
    played, name, keys = gather(subject, concept, sites, episodes, seed=seed, **options)
    read = probe(played, name, sites=list(keys), seed=seed)
    tables = [read.table[read.table.site == read.best_site].assign(question="represented")]
    formed = patched = None
    if read.represented:
        formed = formation(played, name, sites=read.best_site, seed=seed)
        patched = patch(played, name, sites=list(keys), doses=(), seed=seed)
        effects = patched.table[patched.table.dose == 1].rename(columns={"effect": "score"})
        tables.append(effects.assign(question="used", site=patched.direction.site, metric="effect"))
    columns = ["question", "site", "source", "metric", "score", "low", "high"]
    table = pd.concat(tables, ignore_index=True)[columns]
    return Verdict(
        table=table,
        provenance=read.provenance,
        notes=read.notes + (patched.notes if patched else []),
        films=[*read.films, *(patched.films if patched else ())],
        probe=read,
        formation=formed,
        patching=patched,
    )
