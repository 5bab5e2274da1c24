"""When a concept forms: one probe's score by step and by tick."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rlinterp.agents.agent import Agent
from rlinterp.concepts.concept import ConceptLike
from rlinterp.probes.controls import observation_arrays
from rlinterp.probes.gathering import gather
from rlinterp.probes.problem import Problem, finite
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import Sites, with_sites
from rlinterp.rollout.episodes import Episodes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Formation(Result):
    """``table`` has a row per step, tick and source ("agent" or "observation").

    It leaves out late steps that under a quarter of the episodes reach.
    """

    concept: str
    site: str
    #: The first moment that is clearly above chance and halfway to the overall score, if any.
    step: int | None
    tick: int | None

    def summary(self) -> str:
        if self.step is None:
            return f"{self.concept} is not clearly readable from {self.site} at any one step."
        tick = f", tick {self.tick}" if self.table.tick.max() > 0 else ""
        return f"{self.concept} forms in {self.site} at step {self.step}{tick}."

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        ticks = self.table.tick.max() + 1
        table = self.table.assign(step=self.table.step - (ticks - 1 - self.table.tick) / ticks)
        return figures.curves(
            table, "step", "source", "score", f"{self.concept} at {self.site}", table.metric[0]
        )


def _ticks(episodes: Episodes, key: str) -> list[str]:
    """The recorded key of each of the site's calls in a step."""
    site = key.partition("@")[0]
    if episodes.agent is None or episodes.agent.anatomy.calls(site) == 1:
        return [k for k in episodes.activations if k.startswith(f"{site}@")] or [key]
    earlier = [f"{site}@{call}" for call in range(episodes.agent.anatomy.calls(site))]
    return [*earlier[:-1], key] if key == site else earlier


def formation(
    subject: Agent | Episodes,
    concept: ConceptLike,
    *,
    sites: Sites = None,
    episodes: int | Sequence[int] = 500,
    seed: int = 0,
    size: int = 1,
    steps: int = 100,
    **options: Any,
) -> Formation:
    """Fits a probe at the best of ``sites``, and scores each tick of the first ``steps`` steps.

    It is one probe throughout, fitted on the last tick of all steps. ``options`` go to `collect`:
    ``force=[noop] * 5`` shows a plan forming over thinking steps.
    """
    played, name, keys = gather(subject, concept, sites, episodes, seed=seed, **options)
    problem = Problem(played, name, seed, size)
    site, fit = problem.best(keys)
    ticks = _ticks(played, keys[site])
    played = with_sites(played, ticks)
    seen = observation_arrays(played, problem.labels.grid)
    guesses = {("agent", i): problem.predict(fit, [finite(played, k)]) for i, k in enumerate(ticks)}
    overall = problem.score(guesses["agent", len(ticks) - 1]).overall.value
    guesses["observation", len(ticks) - 1] = problem.predict(problem.fit(seen), seen)
    step_of_sample, formed = played.step_of_row[problem.rows[problem.test]], []
    rows: list[dict[str, Any]] = []
    for step in np.unique(step_of_sample[step_of_sample < steps]).tolist():
        among = np.flatnonzero(step_of_sample == step)
        for (source, tick), guess in guesses.items():
            score = problem.score(guess, among=among)
            if rows and score.overall.groups < min(
                max(5, rows[0]["episodes"] / 4), rows[0]["episodes"]
            ):
                continue
            where = {"step": step, "tick": tick, "source": source, "metric": problem.metric}
            rows.append({**where, **score.overall.columns(), "episodes": score.overall.groups})
            halfway = 2 * score.overall.value >= overall + score.chance.value
            if source == "agent" and halfway and score.overall.clearly_above(score.chance):
                formed.append((step, tick))
    first = formed[0] if formed else (None, None)
    return Formation(
        table=pd.DataFrame(rows),
        provenance=provenance(played, seed),
        films=problem.films(name, {site: fit.decoders[0]}),
        concept=name,
        site=site,
        step=first[0],
        tick=first[1],
    )
