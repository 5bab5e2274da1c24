"""`collect` and `replay`: the two ways to run an agent over whole episodes."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlinterp import trees
from rlinterp.agents.agent import Agent
from rlinterp.concepts.concept import ConceptLike, as_concept
from rlinterp.edits.edit import Edits
from rlinterp.edits.editor import Editor
from rlinterp.errors import require_count
from rlinterp.hooks.dispatch import on_a_copy
from rlinterp.hooks.sites import Hook
from rlinterp.rollout.drivers import ReplayDriver, live_driver
from rlinterp.rollout.episodes import Episodes, Ints
from rlinterp.rollout.loop import Plan, run
from rlinterp.rollout.recorder import label_episodes
from rlinterp.rollout.sharding import in_spans
from rlinterp.storage import PathLike
from rlinterp.workers import Workers, worker_count

MAX_EPISODES = 1_000_000

Sites = str | Iterable[str] | None


def episode_seeds(episodes: int | Sequence[int] | Ints, seed: int) -> Ints:
    """Consecutive seeds, from a start that puts different values of ``seed`` far apart.

    Being consecutive, n episodes visit each of n levels once. Seed 0 gives 0, 1, 2, ...
    """
    if isinstance(episodes, Sequence | np.ndarray):
        require_count("The number of episode seeds", len(episodes), MAX_EPISODES)
        return np.array(episodes, np.int64)
    require_count("episodes", episodes, MAX_EPISODES)
    require_count("seed", seed, 2**63 - 1, least=0)
    return (int(seed) * 1_327_217_885 % 2**31 + np.arange(episodes)) % 2**31  # 2**31 / golden ratio


def _plan(
    agent: Agent,
    seeds: Ints,
    sites: Sites,
    concepts: Iterable[ConceptLike],
    edits: Edits,
    hooks: Iterable[tuple[str, Hook]],
    batch_size: int,
) -> tuple[Plan, Editor]:
    require_count("batch_size", batch_size, MAX_EPISODES)
    labelers = [as_concept(concept, agent.concepts) for concept in concepts]
    if len({concept.name for concept in labelers}) < len(labelers):
        raise ValueError("Two concepts share a name: set one with rlinterp.concept(f, name=...).")
    serial = any(member.noise and member.noise.serial for member in (agent, *agent.team.values()))
    editor = Editor(agent, edits, len(seeds))
    writers = [(site, on_a_copy(hook)) for site, hook in hooks] + editor.hooks
    names = agent.state_sites if sites is None else agent.anatomy.select(sites)
    return Plan(
        seeds,
        range(len(seeds)),
        1 if serial else min(batch_size, len(seeds)),
        names,
        labelers,
        writers,
    ), editor


def without_store(options: dict[str, Any]) -> dict[str, Any]:
    """An engine's first collection may be kept. Its later ones are other episodes."""
    return {name: value for name, value in options.items() if name != "store"}


def _identity(agent: Agent, plan: Plan, edits: Edits) -> dict[str, Any]:
    """What must be the same for two collections to share a store."""
    digest, everyone = hashlib.sha256(), (agent, *agent.team.values())
    scripts = [list(plan.force(i)) for i in range(min(len(plan.seeds), 8))] if plan.force else []
    for leaf in trees.leaves((edits, scripts)).values():
        if isinstance(leaf, Tensor | np.ndarray):
            digest.update(torch.as_tensor(leaf).detach().cpu().numpy().tobytes())
        elif not callable(leaf):
            digest.update(repr(sorted(leaf) if isinstance(leaf, set) else leaf).encode())
    return {
        "weights": [member.fingerprint() for member in everyone],
        "player or sampling": [repr(agent.world.player), *(member.greedy for member in everyone)],
        "sites": list(plan.sites),
        "concepts": {concept.name: concept.kind for concept in plan.concepts},
        "edits or forced actions": digest.hexdigest(),
        "memoryless or max_steps": [plan.memoryless, plan.max_steps and int(plan.max_steps)],
    }


def collect(
    agent: Agent,
    episodes: int | Sequence[int] | Ints = 100,
    *,
    sites: Sites = None,
    concepts: Iterable[ConceptLike] = (),
    seed: int = 0,
    edits: Edits = (),
    hooks: Sequence[tuple[str, Hook]] = (),
    force: Sequence[Any] | Callable[[int], Sequence[Any]] | None = None,
    memoryless: bool = False,
    max_steps: int | None = None,
    batch_size: int = 64,
    store: PathLike | None = None,
    workers: Workers = None,
) -> Episodes:
    """Plays whole episodes live. Each depends on its own seed, and not on the batch.

    Args:
        episodes: How many, or the environment seed of each.
        sites: Names or globs to record; by default the state leaves. Every call is kept.
        concepts: Labelers or their names. Their labels are kept in ``Episodes.labels``.
        edits: Edits for all episodes, or a list of edits for each.
        hooks: ``(site, hook)`` pairs. They run before the edits.
        force: Actions that replace the agent's on its first steps (None leaves a step free), or a
            function from the episode's index to such a list. No-ops make thinking steps.
        memoryless: Start every step from the initial state.
        max_steps: Cut episodes off here. By default at 10,000, with a warning.
        store: A folder to keep the episodes in. Run the same call again to resume or to reopen.
            Without one, activations beyond 1 GiB go to temporary files.
        workers: A number of local processes; "ray" for the running Ray cluster; or its address.
    """
    seeds = episode_seeds(episodes, seed)
    if max_steps is not None:
        require_count("max_steps", max_steps, 2**62)
    plan, editor = _plan(agent, seeds, sites, concepts, edits, hooks, batch_size)
    script = force if force is None or callable(force) else lambda _: force
    plan = replace(plan, force=script, memoryless=memoryless, max_steps=max_steps)
    needs_env = editor.needs_env or any(concept.of == "env" for concept in plan.concepts)
    settings: dict[str, Any] = {"force": force, "memoryless": memoryless, "max_steps": max_steps}

    def play(span: range) -> tuple[Episodes, list[bool]]:
        own = replace(plan, span=span, capacity=min(plan.capacity, len(span)))
        return run(agent, live_driver(agent.world, own.capacity, needs_env), own), editor.applied

    if store is None and worker_count(workers) == 1 and not isinstance(workers, str):
        result, _ = play(plan.span)
        editor.check_fired()
    else:
        result, applied = in_spans(play, seeds, _identity(agent, plan, edits), store, workers)
        if applied is not None:
            editor.check_fired(applied)
    settings |= {"batch_size": batch_size, "workers": workers}
    rerun = partial(collect, agent, seeds, edits=edits, hooks=hooks, **settings)
    unedited = not plan.hooks and not callable(force)
    return replace(result, agent=agent, rerun=rerun, settings=settings if unedited else None)


def replay(
    agent: Agent,
    episodes: Episodes,
    *,
    sites: Sites = None,
    edits: Edits = (),
    hooks: Sequence[tuple[str, Hook]] = (),
    memoryless: bool = False,
    batch_size: int = 64,
) -> Episodes:
    """Feeds recorded episodes through an agent, for its activations and policy on the same rows.

    The recorded actions and rewards stand whatever the agent would have done, so this shows what
    it computes and never how it behaves.
    """
    plan, editor = _plan(agent, episodes.seeds, sites, (), edits, hooks, batch_size)
    plan = replace(plan, mode="replayed", memoryless=memoryless, max_steps=2**62)
    fed = run(agent, ReplayDriver(episodes, agent.world.player, plan.capacity), plan)
    editor.check_fired()

    def rerun(sites: Sites, concepts: Sequence[ConceptLike]) -> Episodes:
        labelled = episodes
        for concept in concepts:
            labelled, _ = with_labels(labelled, concept)
        return replay(agent, labelled, sites=sites, edits=edits, hooks=hooks, memoryless=memoryless)

    kept = {
        "activations": fed.activations,
        "policy": fed.policy,
        "mode": fed.mode,
        "settings": None,
    }
    return replace(episodes, agent=agent, rerun=rerun, **kept)  # type: ignore[arg-type]


def _again(episodes: Episodes, missing: str, **wanted: Any) -> Episodes:
    """The same episodes from their seeds. A copy of an environment cannot be trusted to be one."""
    if episodes.rerun is None:
        raise ValueError(
            f"These episodes hold no {missing}, and cannot be run again to get it. Record it when "
            "collecting, or for sites use rlinterp.replay(agent, episodes, sites=...)."
        )
    again = episodes.rerun(**wanted)
    old, new = (trees.leaves((e.lengths, e.observations)).values() for e in (episodes, again))
    if not all(
        a.shape == b.shape and ((a == b) | (a != a)).all() for a, b in zip(old, new, strict=True)
    ):
        raise ValueError(
            f"Getting {missing} meant running the episodes again, and the same seeds gave other "
            "observations. Make reset(seed=) fix all chance, or record it when collecting."
        )
    return again


def with_labels(episodes: Episodes, concept: ConceptLike) -> tuple[Episodes, str]:
    """The episodes with a concept's labels among their own, and the name of those labels."""
    if isinstance(concept, str) and concept in episodes.labels:
        return episodes, concept
    labeler = as_concept(concept, episodes.agent.concepts if episodes.agent else episodes.labels)
    if labeler.of == "episode":
        labels = label_episodes(episodes, labeler)
    else:
        missing = f"labels of {labeler.name!r}"
        labels = _again(episodes, missing, sites=[], concepts=[labeler]).labels[labeler.name]
    return replace(episodes, labels=episodes.labels | {labeler.name: labels}), labeler.name


def with_sites(episodes: Episodes, keys: Sequence[str]) -> Episodes:
    """The episodes with these exact calls among their activations."""
    if not (missing := [key for key in keys if key not in episodes.activations]):
        return episodes
    again = _again(episodes, f"activations of {missing[0]}", sites=missing, concepts=[])
    return replace(episodes, activations=episodes.activations | again.activations)
