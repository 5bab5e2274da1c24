"""`probe`: collect, label, split, fit and control."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from rlinterp.agents.agent import Agent
from rlinterp.concepts.concept import ConceptLike
from rlinterp.envs.observations import take
from rlinterp.errors import UnknownNameError
from rlinterp.probes import controls as control_features
from rlinterp.probes.base import Probe
from rlinterp.probes.decoder import Decoder
from rlinterp.probes.gathering import gather
from rlinterp.probes.metrics import Score
from rlinterp.probes.problem import Problem, finite
from rlinterp.probes.result import ProbeResult
from rlinterp.progress import progress
from rlinterp.report.provenance import provenance
from rlinterp.rollout.collecting import Sites, replay
from rlinterp.rollout.episodes import Episodes

_SOURCES = ("agent", "observation", "time", "shuffled", "untrained", "memoryless")


def _examples(problem: Problem, decoder: Decoder, key: str) -> dict[str, Any] | None:
    """An early step of the first few test episodes, for drawing. None is chosen by its score."""
    if problem.labels.grid is None:
        return None
    episodes = problem.episodes
    shown = np.flatnonzero(problem.split.role == 0)[:4]
    rows = episodes.starts[shown] + np.minimum(episodes.lengths[shown] // 2, 3)
    return {
        "observations": take(episodes.observations, rows),
        "decoded": decoder(episodes[key][rows]),
        "truth": problem.labels.values[rows],
        "steps": episodes.step_of_row[rows],
    }


def _cleaned(array: Any) -> Any:
    """An untrained network may overflow, which only makes it a poor control."""
    usable = np.isfinite([array.min(), array.max()]).all()
    return array if usable else np.nan_to_num(array[:], copy=False, posinf=0, neginf=0)


def _tables(problem: Problem, scores: dict[tuple[str, str], Score]) -> tuple[Any, Any]:
    names = problem.labels.classes or range(problem.targets[0].size)
    overall, parts = [], []
    for (site, source), score in scores.items():
        where = {"site": site, "source": source}
        overall.append({**where, "metric": problem.metric, **score.overall.columns()})
        for i, name in enumerate(names):
            parts.append(
                {**where, "class": name, **score.parts[i].columns(), "count": score.counts[i]}
            )
    return pd.DataFrame(overall), pd.DataFrame(parts)


def probe(
    subject: Agent | Episodes,
    concept: ConceptLike,
    *,
    sites: Sites = None,
    episodes: int | Sequence[int] = 500,
    seed: int = 0,
    size: int = 1,
    model: Literal["linear", "mlp"] | Probe = "linear",
    controls: Literal["all", "basic"] = "all",
    **options: Any,
) -> ProbeResult:
    """Says whether a concept is represented, with the controls that a reviewer would ask for.

    Args:
        subject: An agent, or Episodes that were already collected.
        concept: A labeler or its name.
        sites: Names or globs. By default the state leaves, or what the Episodes hold.
        size: The side of the window that a per-square probe reads.
        model: "linear", "mlp", or a probe with settings of your own.
        controls: "basic" leaves out the two that replay the episodes: untrained and memoryless.
        options: Passed to `collect`, such as ``batch_size`` or ``max_steps``.
    """
    if controls not in ("all", "basic"):
        raise UnknownNameError("set of controls", controls, ("all", "basic"))
    played, name, keys = gather(subject, concept, sites, episodes, seed=seed, **options)
    problem, agent = Problem(played, name, seed, size, model), played.agent
    grid, notes = problem.labels.grid, []
    if problem.split.note:
        notes.append(problem.split.note)
        warnings.warn(problem.split.note, stacklevel=2)
    replays = {}
    if controls == "all" and agent is not None:
        replays = {"untrained": (agent.untrained(seed), False), "memoryless": (agent, True)}
    elif controls == "all":
        notes.append(
            "These episodes have no agent, so the untrained and memoryless controls are absent."
        )
    moved = control_features.exchanged(
        problem.owner, problem.split.group, np.random.default_rng(seed)
    )
    fits, scores = {}, {}
    with progress("Fitting probes", 2 + (2 + len(replays)) * len(keys)) as advance:

        def run(arrays: Any, targets: Any = None) -> Any:
            outcome = problem.evaluate(arrays, targets)
            advance(1)
            return outcome

        for site, key in keys.items():
            fits[site], scores[site, "agent"] = run([finite(played, key)])
            scores[site, "shuffled"] = run([played[key]], problem.targets[moved])[1]
        for local in {fit.decoders[0].is_local for fit in fits.values()}:
            alike = [site for site, fit in fits.items() if fit.decoders[0].is_local == local]
            for source, arrays in control_features.baselines(
                played, grid if local else None
            ).items():
                scores |= dict.fromkeys([(site, source) for site in alike], run(arrays)[1])
        for source, (other, memoryless) in replays.items():
            fed = replay(other, played, sites=keys.values(), memoryless=memoryless)
            for site, key in keys.items():
                scores[site, source] = run([_cleaned(fed[key])])[1]
            del fed
    best = max(fits, key=lambda site: fits[site].validation)
    scores = {(site, s): scores[site, s] for site in keys for s in _SOURCES if (site, s) in scores}
    own = scores[best, "agent"]
    rivals = {
        s: score.overall for (site, s), score in scores.items() if site == best and s != "agent"
    }
    above = {source: own.overall.clearly_above(rival) for source, rival in rivals.items()}
    above["chance"] = problem.beats_chance(problem.predict(fits[best], [played[keys[best]]]))
    table, per_class = _tables(problem, scores)
    decoders = {site: fit.decoders[0] for site, fit in fits.items()}
    return ProbeResult(
        table=table,
        provenance=provenance(played, seed),
        notes=notes,
        films=problem.films(name, {best: decoders[best]} | decoders),
        concept=name,
        classes=problem.labels.classes,
        best_site=best,
        above=above,
        gains={s: (own.overall - rival).columns("gain") for s, rival in rivals.items()},
        test_episodes=own.overall.groups,
        per_class=per_class,
        validation={site: fit.validation for site, fit in fits.items()},
        distinct_episodes=problem.split.distinct,
        unlabelled=float(1 - problem.labels.known.mean()),
        decoders=decoders,
        examples=_examples(problem, decoders[best], keys[best]),
        draw=None if agent is None else agent.draw,
    )
