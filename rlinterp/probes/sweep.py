"""A concept over training: probes refitted at each checkpoint, on that checkpoint's own play."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from rlinterp.agents.agent import Agent
from rlinterp.concepts.concept import ConceptLike
from rlinterp.probes.probing import probe
from rlinterp.report.result import Result
from rlinterp.workers import Workers, spread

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


def sweep(
    checkpoints: Mapping[Any, Agent],
    concept: ConceptLike,
    *,
    workers: Workers = None,
    **options: Any,
) -> Sweep:
    """Probes each of ``{training step: agent}``, on ``workers`` as in `rlinterp.spread`.

    ``options`` go to `probe`.
    """
    if not checkpoints:
        raise ValueError("There are no checkpoints to sweep.")

    def one(item: tuple[Any, Agent]) -> tuple[Any, dict[str, Any], str]:
        result = probe(item[1], concept, **{"controls": "basic", **options})
        table = result.table[result.table.site == result.best_site].copy()
        table.insert(0, "checkpoint", item[0])
        facts = {key: result.provenance[key] for key in ("return", "weights")}
        return (
            table.assign(represented=result.represented, **facts),
            result.provenance,
            result.concept,
        )

    tables, facts, names = zip(*spread(one, checkpoints.items(), workers), strict=True)
    return Sweep(
        table=pd.concat(tables, ignore_index=True), provenance=facts[-1], concept=names[-1]
    )
