"""`minimal_patch`: the fewest state units whose patching flips the outcome."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rlinterp.agents.agent import Agent
from rlinterp.circuits.contrasts import Contrasted, Contrasts, Outcome, transplant
from rlinterp.concepts.concept import ConceptLike
from rlinterp.errors import UnknownNameError
from rlinterp.intervals import Resampler
from rlinterp.report.film import EPISODES, filming
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import Sites

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ATTRIBUTED_PAIRS, _RESOLUTION = 32, 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MinimalPatch(Result):
    """``table`` has the share of test pairs that flip, by ``ranking`` and number of ``units``."""

    concept: str
    #: The chosen units of each state leaf, as positions in the flattened leaf.
    units: dict[str, list[int]]
    #: The better of "difference" and "attribution", on validation pairs.
    ranking: str
    #: The number of units that each ranking needs there. None if all together fall short.
    needed: dict[str, int | None]

    @property
    def size(self) -> int:
        return sum(map(len, self.units.values()))

    def row(self, ranking: str | None = None) -> Any:
        table = self.table[self.table.units == self.size]
        return table[table.ranking == (ranking or self.ranking)].iloc[0]

    @property
    def flips(self) -> float:
        return float(self.row().flips)

    def summary(self) -> str:
        own = self.row()
        short = "No patch is enough. " * (self.needed[self.ranking] is None)
        return (
            f"{short}Patching {self.size} of {self.table.units.max()} state units, ranked by "
            f"{self.ranking}, brings the outcome of an episode with another {self.concept} in "
            f"{own.flips:.0%} of test pairs ({own.low:.0%} to {own.high:.0%}), against "
            f"{self.row('random').flips:.0%} for as many random units."
        )

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        title = f"Patching {self.concept} in {self.provenance['agent']}"
        figure = figures.curves(self.table, "units", "ranking", "flips", title, "pairs flipped")
        figure.axes[0].set_xscale("log")
        return figure


def _flat(parts: dict[str, Tensor]) -> Tensor:
    return torch.cat([part.flatten(1) for part in parts.values()], 1)


def _attribution(data: Contrasted, pairs: Contrasts, sites: list[str]) -> Tensor:
    """Integrated gradients of the flipped behaviour, from the recipient's memory to the donor's."""
    agent, (pairs, shown) = data.agent, data.demonstrations(pairs[:_ATTRIBUTED_PAIRS])
    donated, wanted = (
        data.memory(pairs.donors, pairs.steps, sites),
        agent.head.encode(shown.actions),
    )
    total = torch.zeros(())
    for along in (np.arange(_RESOLUTION) + 0.5) / _RESOLUTION:
        shares = {s: torch.full(agent.shape(s), along, requires_grad=True) for s in sites}
        for chosen in np.array_split(np.arange(len(shown)), -(-len(shown) // agent.gradient_batch)):
            values, part = {s: x[chosen] for s, x in donated.items()}, shown.sequences(chosen)
            hooks = transplant(values, pairs.steps[chosen], shares)
            with torch.enable_grad():
                policy, _ = agent.run_with_cache(part, (), hooks, grad=True)
                loss = agent.head.loss(part.unpadded(policy).cpu(), wanted[shown.rows_of(chosen)])
                slopes = torch.autograd.grad(loss.sum(), [*shares.values()], materialize_grads=True)
            total = total - torch.cat([slope.flatten() for slope in slopes])
    return total


def shares_of(agent: Agent, units: dict[str, list[int]]) -> dict[str, Tensor]:
    """For each leaf, ones on these units."""
    shares = {site: torch.zeros(agent.shape(site)) for site in units}
    for site, share in shares.items():
        share.view(-1)[units[site]] = 1
    return shares


def _random(data: Contrasted, sites: list[str], count: int, pairs: int) -> dict[str, Tensor]:
    """Other units for each pair."""
    sizes = [math.prod(data.agent.shape(site)) for site in sites]
    chosen = data.rng.permuted(np.tile(np.arange(sum(sizes)) < count, (pairs, 1)), axis=1)
    parts = zip(sites, torch.tensor(chosen).split(sizes, 1), strict=True)
    return {site: part.reshape(pairs, *data.agent.shape(site)) for site, part in parts}


def search_units(data: Contrasted, sites: list[str], flips: float) -> tuple[Any, dict[str, Any]]:
    """A function from a ranking and a count to units, and the count that each ranking needs."""
    training, validation = data.pairs(data.training), data.pairs(data.validation)
    own, theirs = (
        _flat(data.memory(episodes, training.steps, sites))
        for episodes in (training.recipients, training.donors)
    )
    scores = {
        "difference": (own - theirs).abs().mean(0),
        "attribution": _attribution(data, training, sites),
    }
    orders = {name: score.argsort(descending=True).numpy() for name, score in scores.items()}
    total = own.shape[1]
    starts = np.cumsum([0, *(math.prod(data.agent.shape(site)) for site in sites)])

    def top(ranking: str, count: int) -> dict[str, list[int]]:
        chosen = orders[ranking][:count]
        leaf = np.searchsorted(starts, chosen, "right") - 1
        return {sites[i]: (chosen[leaf == i] - starts[i]).tolist() for i in np.unique(leaf)}

    @cache
    def enough(ranking: str, count: int) -> bool:
        played = data.patched(validation, shares_of(data.agent, top(ranking, count)))
        return bool(data.flipped(validation, played).mean() >= flips)

    def fewest(ranking: str) -> int | None:
        low, high = 0, 1
        while not enough(ranking, high):
            if high == total:
                return None
            low, high = high, min(2 * high, total)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if enough(ranking, middle) else (middle, high)
        return high

    return top, {ranking: fewest(ranking) for ranking in scores}


def minimal_patch(
    agent: Agent,
    concept: ConceptLike,
    *,
    sites: Sites = None,
    outcome: Outcome | None = None,
    step: int | None = None,
    flips: float = 0.9,
    episodes: int = 300,
    seed: int = 0,
    **options: Any,
) -> MinimalPatch:
    """Finds the fewest state units that, patched once from another episode, bring its outcome.

    Units are ranked on a third of the episodes, counted on another, and reported on the last. The
    same units serve every pair.

    Args:
        concept: Classes that are fixed for an episode, labelled from when they can be known.
        sites: The state leaves to look in; by default all.
        outcome: What an Episode came to. By default ``info["outcome"]``, or the last action.
        step: The step after which to patch. By default that of the first label, or halfway
            from it to where the two episodes' actions part: whichever needs fewer units.
        flips: The share of validation pairs that must flip.
        options: Passed to `collect`.
    """
    if not 0 < flips <= 1:
        raise ValueError(f"flips is a share of the pairs, above 0 and up to 1, not {flips}.")
    leaves = agent.state_sites if sites is None else agent.anatomy.select(sites)
    for name in {*leaves} - {*agent.state_sites}:
        raise UnknownNameError("state leaf", name, agent.state_sites)
    data = Contrasted(agent, concept, outcome, step, episodes, seed, options)
    searches = {data.along: search_units(data, leaves, flips)}
    if step is None:
        data.along = 0.0
        with suppress(ValueError):  # a concept that is still in view cannot be patched so early
            searches[data.along] = search_units(data, leaves, flips)
    data.along = min(
        searches, key=lambda along: min(n or math.inf for n in searches[along][1].values())
    )
    top, needed = searches[data.along]
    total, test = sum(map(len, top("difference", None).values())), data.pairs(data.test)
    best = min(needed, key=lambda ranking: needed[ranking] or total + 1)
    counts = {*(4**i for i in range(12) if 4**i < total), total, *filter(None, needed.values())}
    resampler, rows = Resampler(test.recipients, seed), []
    for ranking in (*needed, "random"):
        for count in sorted(counts):
            drawn = ranking == "random"
            shares = (
                _random(data, leaves, count, len(test))
                if drawn
                else shares_of(agent, top(ranking, count))
            )
            flipped = data.flipped(test, data.patched(test, shares))
            rows.append(
                {"ranking": ranking, "units": count, **resampler.mean(flipped).columns("flips")}
            )
    units, few = top(best, needed[best]), test[:EPISODES]
    shown = {
        "unedited": data.played[few.recipients],
        "patched": data.patched(few, shares_of(agent, units)),
    }
    return MinimalPatch(
        table=pd.DataFrame(rows),
        provenance=provenance(data.played, seed),
        concept=data.name,
        units=units,
        films=filming(shown),
        ranking=best,
        needed=needed,
    )
