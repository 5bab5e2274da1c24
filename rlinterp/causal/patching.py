"""`patch`: does swapping a concept's subspace move behaviour towards the donor's, in live play?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp.agents.agent import Agent
from rlinterp.causal.controls import turned_aside
from rlinterp.causal.directions import Direction
from rlinterp.causal.finding import METHODS, find
from rlinterp.causal.pairs import Pairs, Swap, behaviour, make_pairs
from rlinterp.concepts.concept import ConceptLike
from rlinterp.edits.edit import Edit
from rlinterp.edits.editor import project
from rlinterp.hooks.sites import Site
from rlinterp.intervals import Resampler
from rlinterp.probes.gathering import gather
from rlinterp.probes.problem import Problem
from rlinterp.probes.splits import VALIDATION
from rlinterp.report.film import EPISODES, filming
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import Sites, collect
from rlinterp.rollout.episodes import Episodes, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VALIDATION_PAIRS = 40
#: A learned subspace is not looked for once a simpler one has this effect on validation data.
_GOOD_ENOUGH = 0.9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Patching(Result):
    """``table`` has a row per dose and source, on test episodes.

    ``effect`` is the share of the distance to the donor's behaviour that the edit closes. Sources:
    "none", "swap", "random" (changes of equal norm outside the subspace) and "alike" (the same swap
    from a donor whose concept agrees).
    """

    #: Its site and method were chosen on validation episodes.
    direction: Direction
    #: For each site and method, on validation data: a probe's score on the subspace alone, and, if
    #: that was high enough, the effect of swapping it.
    tried: Any
    #: Whether the full swap's effect is clearly above zero and above each control's.
    used: bool

    def row(self, source: str = "swap") -> Any:
        return self.table[self.table.source == source].iloc[-1]

    @property
    def effect(self) -> float:
        return float(self.row().effect)

    def summary(self) -> str:
        own, found = self.row(), self.direction
        names = {"random": "random directions", "alike": "a donor that agrees"}
        controls = [
            f"{self.row(s).effect:z.0%} for {n}"
            for s, n in names.items()
            if s in {*self.table.source}
        ]
        return (
            f"{found.concept} is {'' if self.used else 'not shown to be '}used: "
            f"swapping its subspace at {found.site} ({found.method}, rank {len(found.subspace)}) "
            f"moves behaviour {own.effect:z.0%} "
            f"({own.low:z.0%} to {own.high:z.0%}) of the way to the donor's"
            f"{', against ' * bool(controls)}{' and '.join(controls)}. "
            f"The return changes by {own.return_change:+.3g}."
        )

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        return figures.doses(
            self.table, "effect", f"Swapping {self.direction.concept} at {self.direction.site}"
        )


@dataclass(frozen=True)
class _Outcome:
    """Per pair: the distance to the donor's behaviour, unedited and edited, and what it cost."""

    before: NDArray[Any]
    after: NDArray[Any]
    return_change: NDArray[Any]
    played: Episodes


class _Interchange:
    """Plays some recipients again under edits, and compares them with their donors step by step."""

    def __init__(
        self, agent: Agent, problem: Problem, pairs: Pairs, options: dict[str, Any]
    ) -> None:
        self.agent, self.problem, self.pairs, self.options = agent, problem, pairs, options
        self._acts = behaviour(agent, problem.episodes)

    def _play(self, edits: list[Edit], donors: Ints, hooks: Sequence[Any] = ()) -> _Outcome:
        base, recipients = self.problem.episodes, self.pairs.recipients
        own = [[edit] for edit in edits]
        played = collect(
            self.agent, base.seeds[recipients], sites=[], edits=own, hooks=hooks, **self.options
        )
        lengths = np.minimum(
            played.lengths, np.minimum(base.lengths[recipients], base.lengths[donors])
        )
        target, pair = (
            self._acts[base.rows_of(donors, lengths)],
            np.repeat(np.arange(len(edits)), lengths),
        )
        edited = behaviour(self.agent, played)[played.rows_of(np.arange(len(edits)), lengths)]
        before, after = (
            np.bincount(pair, (acts - target).abs().sum(1).numpy(), len(edits))
            for acts in (self._acts[base.rows_of(recipients, lengths)], edited)
        )
        return _Outcome(before, after, played.returns - base.returns[recipients], played)

    def _swaps(self, found: Direction, key: str, donors: Ints, dose: float) -> list[Edit]:
        swap = Swap(self.agent, self.problem, key)
        return [
            swap.edit(found, r, d, dose) for r, d in zip(self.pairs.recipients, donors, strict=True)
        ]

    def swap(self, found: Direction, key: str, donors: Ints, dose: float = 1.0) -> _Outcome:
        return self._play(self._swaps(found, key, donors, dose), donors)

    def with_controls(
        self, found: Direction, key: str, dose: float, seed: int
    ) -> dict[str, _Outcome]:
        donors, last = self.pairs.donors, found.layout.channels_last
        edits = self._swaps(found, key, donors, dose)
        changes = [torch.zeros_like(edit.value) for edit in edits]

        def note_change(tensor: Tensor, site: Site) -> None:
            for row, episode, step in zip(tensor.cpu(), site.episode, site.step, strict=True):
                if step < len(changes[episode]):
                    changes[episode][step] = edits[episode].value[step] - row

        outcomes = {"swap": self._play(edits, donors, [(edits[0].site, note_change)])}
        if len(found.subspace) < found.subspace.shape[1]:
            rng = np.random.default_rng(seed)
            aside = [
                turned_aside(project(c, found.subspace, last), found.subspace, last, rng)
                for c in changes
            ]
            additions = [
                replace(e, operation="add", value=v, subspace=None)
                for e, v in zip(edits, aside, strict=True)
            ]
            outcomes["random"] = self._play(additions, donors)
        if self.pairs.has_alike:
            outcomes["alike"] = self.swap(found, key, self.pairs.alike, dose)
        return outcomes


def _choose(
    trial: _Interchange, name: str, keys: dict[str, str], methods: Sequence[str], seed: int
) -> tuple[Direction, bool, Any]:
    """The subspace with the largest validation effect, whether it holds the concept, and the table.

    A subspace holds the concept if a probe on it alone gets halfway from chance to the best site's
    score. One that merely carries the action moves behaviour too, and proves nothing.
    """
    problem = trial.problem
    needed = (
        problem.best(keys)[1].validation + (1 / problem.classes if problem.classes else 0)
    ) / 2
    tried: dict[Direction, dict[str, Any]] = {}

    def attempt(site: str, method: str) -> None:
        found = find(problem, name, site, keys[site], method, seed=seed)
        score, effect = -np.inf, np.nan
        if len(found.subspace):
            score = problem.fit([found.coordinates(problem.episodes[keys[site]])]).validation
        if score >= needed:
            outcome = trial.swap(found, keys[site], trial.pairs.donors)
            effect = (outcome.before - outcome.after).sum() / max(outcome.before.sum(), 1e-12)
        tried[found] = {"site": site, "method": method, "score": score, "effect": effect}

    def rank(found: Direction) -> tuple[float, float]:
        return np.nan_to_num(tried[found]["effect"], nan=-np.inf), tried[found]["score"]

    for site in keys:
        for method in [m for m in methods if m != "learned"] or methods:
            attempt(site, method)
    best = max(tried, key=rank)
    if "learned" in methods and best.method != "learned" and rank(best)[0] < _GOOD_ENOUGH:
        attempt(best.site, "learned")
    best = max(tried, key=rank)
    return best, bool(tried[best]["score"] >= needed), pd.DataFrame(tried.values())


def patch(
    subject: Agent | Episodes,
    concept: ConceptLike,
    *,
    sites: Sites = None,
    methods: Sequence[str] = METHODS,
    doses: Sequence[float] = (0.5,),
    episodes: int | Sequence[int] = 500,
    pairs: int = 150,
    seed: int = 0,
    **options: Any,
) -> Patching:
    """Holds a concept's subspace at another episode's value, and sees whose behaviour results.

    Args:
        subject: An agent, or live, unedited Episodes of one.
        sites: Candidates; by default the state leaves.
        methods: Candidate kinds of `direction`. "learned" is tried at the best site of the others.
        doses: Partial swaps to report beside the full one.
        pairs: At most this many test episodes receive a swap.
        options: Passed to `collect`.
    """
    played, name, keys = gather(subject, concept, sites, episodes, seed=seed, **options)
    if played.agent is None or played.settings is None:
        raise ValueError(
            "patch judges live play: pass an agent, or unedited Episodes that it played."
        )
    problem, methods = (
        Problem(played, name, seed, cross_fit=False),
        [methods] if isinstance(methods, str) else methods,
    )
    validation, test = (
        _Interchange(played.agent, problem, make_pairs(problem, role, limit, seed), played.settings)
        for role, limit in ((VALIDATION, _VALIDATION_PAIRS), (0, pairs))
    )
    found, holds, tried = _choose(validation, name, keys, methods, seed)
    resampler = Resampler(problem.split.group[test.pairs.recipients], seed)
    nothing = resampler.mean(np.zeros(len(test.pairs.recipients)))
    rows = [
        {
            "dose": 0.0,
            "source": "none",
            **nothing.columns("effect"),
            **nothing.columns("return_change", "return_"),
        }
    ]
    for dose in [*sorted({*doses} - {1}), 1.0]:
        outcomes = test.with_controls(found, keys[found.site], dose, seed)
        # An agreeing donor may behave as the recipient does, so its distance is no yardstick.
        effects = {
            source: resampler.ratio(
                o.before - o.after, outcomes["swap" if source == "alike" else source].before
            )
            for source, o in outcomes.items()
        }
        for source, outcome in outcomes.items():
            cost = resampler.mean(outcome.return_change).columns("return_change", "return_")
            rows.append(
                {"dose": dose, "source": source, **effects[source].columns("effect"), **cost}
            )
    own = effects.pop("swap")
    used = holds and all(map(own.clearly_above, (nothing, *effects.values())))
    notes = [] if holds else ["No subspace that was tried holds the concept well enough."]
    if found.grid and not used:
        notes.append("A donor's squares may mean little on another board. Test them with steer.")
    return Patching(
        table=pd.DataFrame(rows),
        provenance=provenance(played, seed),
        films=filming(
            {
                "unedited": played[test.pairs.recipients[:EPISODES]],
                "swapped": outcomes["swap"].played,
                "donor": played[test.pairs.donors[:EPISODES]],
            }
        ),
        direction=found,
        tried=tried,
        notes=notes,
        used=used,
    )
