"""`direction`: a concept's direction by any of the three methods."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rlinterp.agents.agent import Agent
from rlinterp.causal.directions import Direction, read_off
from rlinterp.causal.learning import learn_subspace
from rlinterp.concepts.concept import ConceptLike
from rlinterp.errors import UnknownNameError
from rlinterp.probes.gathering import gather
from rlinterp.probes.problem import Problem
from rlinterp.rollout.collecting import Sites
from rlinterp.rollout.episodes import Episodes

METHODS = ("means", "probe", "learned")


def find(
    problem: Problem,
    concept: str,
    site: str,
    key: str,
    method: str,
    rank: int | None = None,
    seed: int = 0,
) -> Direction:
    if method not in METHODS:
        raise UnknownNameError("method", method, METHODS)
    found = read_off(problem, concept, site, key, "probe" if method == "probe" else "means")
    if method != "learned":
        return found
    if problem.episodes.agent is None:
        raise ValueError(
            "Learning a direction needs the agent: use rlinterp.replay(agent, episodes)."
        )
    return learn_subspace(problem.episodes.agent, problem, key, found, rank, seed=seed)


def direction(
    subject: Agent | Episodes,
    concept: ConceptLike,
    *,
    sites: Sites = None,
    method: str = "means",
    rank: int | None = None,
    episodes: int | Sequence[int] = 500,
    seed: int = 0,
    **options: Any,
) -> Direction:
    """A concept's direction, at whichever of ``sites`` a probe reads best on validation data.

    A state leaf that cannot be changed within a step is edited on its way into the next one.

    Args:
        method: "means" (centred class means), "probe" (a linear probe's weights), or "learned" (a
            subspace found by interchange training, with the means projected into it).
        rank: Of a learned subspace. By default that of the means.
        options: Passed to `collect`.
    """
    played, name, keys = gather(subject, concept, sites, episodes, seed=seed, **options)
    problem = Problem(played, name, seed, cross_fit=False)
    site = next(iter(keys)) if len(keys) == 1 else problem.best(keys)[0]
    found = find(problem, name, site, keys[site], method, rank, seed)
    late = played.agent is not None and played.agent.edit_site(site) == f"prev_{site}"
    return replace(found, site=f"prev_{site}") if late else found
