"""A concept over training: probes refitted at each checkpoint, on that checkpoint's own play."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from rlinterp.agents.agent import Agent
from rlinterp.concepts.concept import ConceptLike
from rlinterp.probes.probing import probe
from rlinterp.report.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sweep(Result):
    """``table`` has a row per checkpoint and source, at that checkpoint's best site."""

    concept: str

    def summary(self) -> str:
        found = self.table[self.table.represented].checkpoint
        if found.empty:
            return f"{self.concept} is not shown to be represented at any checkpoint."
        return f"{self.concept} is first represented at checkpoint {found.iloc[0]}."

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        return figures.curves(
            self.table, "checkpoint", "source", "score", self.concept, self.table.metric[0]
        )


def sweep(checkpoints: Mapping[Any, Agent], concept: ConceptLike, **options: Any) -> Sweep:
    """Probes each of ``{training step: agent}``. ``options`` go to `probe`."""
    if not checkpoints:
        raise ValueError("There are no checkpoints to sweep.")
    tables = []
    for checkpoint, agent in checkpoints.items():
        result = probe(agent, concept, **{"controls": "basic", **options})
        table = result.table[result.table.site == result.best_site].copy()
        table.insert(0, "checkpoint", checkpoint)
        facts = {key: result.provenance[key] for key in ("return", "weights")}
        tables.append(table.assign(represented=result.represented, **facts))
    return Sweep(
        table=pd.concat(tables, ignore_index=True),
        provenance=result.provenance,
        concept=result.concept,
    )
