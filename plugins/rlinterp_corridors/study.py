"""``rlinterp study partner-intent``: is the partner's goal read, and does writing it steer?"""

from itertools import product
from typing import Any

import numpy as np

import rlinterp
from rlinterp import Agent, Edit, Episode, concept
from rlinterp.probes.problem import Problem
from rlinterp.report.study import Findings
from rlinterp_corridors.agent import NETWORKS, name_of
from rlinterp_corridors.concepts import partner_goal
from rlinterp_corridors.env import ENTRANCE, GOALS, VARIANTS

_CONTROLS = ("observation", "time", "shuffled", "untrained", "memoryless")


def _when(name: str, due: Any) -> rlinterp.Concept:
    def label(env: Any, player: str) -> Any:
        return partner_goal(env, player) if due(env.unwrapped.batch) else None

    return concept(label, name=name, classes=GOALS)


_AT_STEP_5 = _when("partner_goal_at_step_5", lambda batch: batch.steps[0] == 5)
_AT_ENTRANCE = _when("partner_goal_at_entrance", lambda batch: batch.rows[0, 0] == ENTRANCE)


def _steer(agent: Agent, count: int) -> Any:
    """One edit, at the corridor's entrance, from the partner's true goal to another."""
    base = rlinterp.collect(agent, count, sites=[], concepts=[_AT_ENTRANCE, "own_goal"], seed=2)
    plans = {}
    for episode in base:
        if len(steps := np.flatnonzero(~episode.labels[_AT_ENTRANCE.name].mask)):
            true = GOALS.index(episode.labels[_AT_ENTRANCE.name][steps[0]])
            plans[episode.seed] = int(steps[0]), true, (true + 1 + episode.seed % 2) % 3
    played, candidates = rlinterp.collect(agent, count, concepts=[_AT_ENTRANCE], seed=1), {}
    for method in ("means", "probe"):
        found = [
            rlinterp.direction(played, _AT_ENTRANCE.name, sites=s, method=method)
            for s in played.sites
        ]
        candidates[method] = [
            [
                Edit.add(f"{d.site}@-1", d.vectors[0, target] - d.vectors[0, true], steps=step)
                for d in found
            ]
            for step, true, target in plans.values()
        ]

    def went(episode: Episode) -> bool:
        return bool(episode.info["bay_a"] == plans[episode.seed][2])

    return rlinterp.steer(agent, candidates, went, doses=(1, 1.5, 2), episodes=[*plans])


def run(
    full: bool = False, episodes: int | None = None, networks: Any = tuple(NETWORKS)
) -> rlinterp.Study:
    """The plain claims are those of the "pays" variant, with GRUs that share no weights."""
    found, count = Findings(), episodes or (2000 if full else 600)
    for variant, network, shared in product(VARIANTS, networks, (False, True)):
        agent = rlinterp.load("corridors", variant=variant, network=network, shared=shared)
        main, post = not found.rows, variant == "post" and network == "drc" and shared
        prefix = "" if main else name_of(variant, network, shared).replace("-", "_") + "_"
        played = rlinterp.collect(
            agent, count, concepts=[_AT_STEP_5, "own_goal", "partner_goal"], seed=1
        )
        found.mean(f"{prefix}success", played.successes)
        read = rlinterp.probe(played, _AT_STEP_5.name)
        controls = _CONTROLS if main or post else ("observation", "untrained")
        found.probe(f"{prefix}intent_f1", read, controls, 0.903 if main or post else None)
        steered = _steer(agent, count)
        for name, source in (
            ("intent_steering", "edit"),
            ("random_steering", "random"),
            ("no_steering", "none"),
        ):
            published = 0.0 if source == "edit" and (main or post) else None
            found.copy(
                prefix + name,
                steered.row(source),
                "success",
                steered.provenance["episodes"],
                published,
            )
        if main:
            own = np.eye(3)[played.labels["own_goal"].values]
            problem = Problem(played, _AT_STEP_5.name)
            found.report("intent_f1_own_goal", problem.evaluate([own])[1].overall)
            first, found.films = played, [*steered.films]
        if main or post:
            formed = rlinterp.formation(played, "partner_goal")
            found.drawings += [read.plot, formed.plot, steered.plot]
    found.notes.append(
        "Steering succeeds if the agent ends in the bay of the goal that was written. In the "
        "post's variant that bay may be its own, so compare with no_steering there."
    )
    return found.study("Reading and steering a partner's intent.", first, 1)
