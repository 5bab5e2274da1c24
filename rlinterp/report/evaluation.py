"""`evaluate`: how well an agent plays, with episodes to watch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from rlinterp.agents.agent import Agent
from rlinterp.intervals import Resampler
from rlinterp.report.film import filming
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import collect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Result):
    """``table`` has the mean return, length and, if the environment reports it, success."""

    returns: list[float]

    @property
    def means(self) -> dict[str, float]:
        return dict(zip(self.table.measure, self.table["mean"], strict=True))

    def summary(self) -> str:
        success = f", success {self.means['success']:.1%}" if "success" in self.means else ""
        return f"{len(self.returns)} episodes: return {self.means['return']:.3f}{success}"

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        figure, ((axes,),) = figures.panels("Returns", 1, 1, (7, 2.4))
        axes.hist(self.returns, 30, color="#0072B2")
        axes.set(xlabel="return", ylabel="episodes")
        return figure


def evaluate(
    agent: Agent, episodes: int | Sequence[int] = 100, *, seed: int = 0, **options: Any
) -> Evaluation:
    """Plays episodes and reports their means, with intervals. ``options`` go to `collect`."""
    played = collect(agent, episodes, sites=[], seed=seed, **options)
    resampler = Resampler(range(len(played)), seed)
    measures = {"return": played.returns, "success": played.successes, "length": played.lengths}
    rows = [
        {"measure": m, **resampler.mean(x).columns("mean")}
        for m, x in measures.items()
        if x is not None
    ]
    return Evaluation(
        table=pd.DataFrame(rows),
        provenance=provenance(played, seed),
        films=filming({"": played}),
        returns=played.returns.tolist(),
    )
