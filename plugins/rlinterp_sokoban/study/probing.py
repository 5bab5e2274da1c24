"""What can be read from the cell states: by layer, probe size and concept, and over training."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import rlinterp
from rlinterp import LinearProbe
from rlinterp.intervals import Resampler
from rlinterp.probes.controls import observation_arrays
from rlinterp.probes.problem import Problem, score_on
from rlinterp.report import figures
from rlinterp.report.film import filming
from rlinterp.rollout.collecting import with_labels
from rlinterp_sokoban.study.lab import AGENT, BOX, SHORT_NAMES, Lab

#: Bush et al.'s 1x1 scores for the three layers, and for the observation.
_PUBLISHED = {BOX: ((0.868, 0.935, 0.874), 0.254), AGENT: ((0.802, 0.856, 0.852), 0.226)}


def probes(lab: Lab) -> None:
    test = lab.play(lab.levels("unfiltered"), sites=lab.cells, concepts=lab.training.labels)
    lab.report("solved", Resampler(test.groups).mean(test.terminated), 0.973)

    def score(problem: Problem, concept: str, site: str | None, rows: Any = slice(None)) -> Any:
        """On the test levels. No site means the observation."""

        def arrays(episodes: rlinterp.Episodes) -> Any:
            return [episodes[site]] if site else observation_arrays(episodes, problem.labels.grid)

        if site and problem.size == 1 and concept in lab.training.labels:
            fit = lab.fit(concept, site)  # the other parts use it too
        else:
            fit = problem.fit(arrays(lab.training))
        labelled = with_labels(test, concept)[0]
        return score_on(fit.decoders[0], labelled, concept, arrays(test), rows).overall

    by_layer = []
    decoders = {s: lab.fit(BOX, s).decoders[0] for s in (lab.best(BOX)[0], *lab.cells)}
    lab.films += filming({"": test}, BOX, decoders)
    for concept, name in SHORT_NAMES.items():
        (layers, baseline), best = _PUBLISHED[concept], lab.best(concept)[0]
        published = dict(zip(lab.cells, layers, strict=True)) if len(lab.cells) == 3 else {}
        lab.report(f"{name}_f1", score(lab.problem(concept), concept, best), max(layers))
        solved = test.terminated[test.episode_of_row]
        if solved.any():
            lab.report(f"{name}_f1_solved_only", score(lab.problem(concept), concept, best, solved))
        for problem in (
            lab.problem(concept),
            Problem(lab.training, concept, size=3, cross_fit=False),
        ):
            window = f"{problem.size}x{problem.size}"
            for layer, site in enumerate([*lab.cells, None], 1):
                where = f"layer_{layer}" if site else "observation"
                paper = None if problem.size > 1 else published.get(site) if site else baseline
                row = lab.report(
                    f"{name}_f1_{where}_{window}", score(problem, concept, site), paper
                )
                by_layer.append(
                    row | {"where": f"{name}, {where}".replace("_", " "), "window": window}
                )
    title = "Probes by layer and size"
    lab.drawings.append(
        partial(
            figures.intervals,
            pd.DataFrame(by_layer),
            "where",
            "window",
            "measured",
            title,
            "macro_f1",
        )
    )
    for concept in sorted(lab.training.labels.keys() - SHORT_NAMES.keys()):
        name = (
            concept.removesuffix("_direction")
            if concept.endswith("direction")
            else f"{concept}_binary"
        )
        lab.report(f"{name}_f1", score(lab.problem(concept), concept, lab.best(concept)[0]))
        lab.report(f"{name}_f1_observation", score(lab.problem(concept), concept, None))
    for steps in (1, 3, 10):
        labelled, concept = with_labels(lab.training, f"action_in_{steps}")
        problem = Problem(labelled, concept, model=LinearProbe(penalty=100), cross_fit=False)
        lab.report(f"{concept}_f1", score(problem, concept, lab.best(AGENT)[0]))
        lab.report(f"{concept}_f1_observation", score(problem, concept, None))


def emergence(lab: Lab) -> None:
    """Needs a training folder as the checkpoint; does nothing otherwise."""
    saved = sorted(lab.checkpoint.glob("checkpoints/*.safetensors")) if lab.checkpoint else []
    if not saved:
        return
    # Evenly spaced in the square root of the step, since most changes come early.
    spread = (np.linspace(0, 1, lab.sizes.checkpoints) ** 2 * (len(saved) - 1)).round().astype(int)
    agents = {
        int(saved[i].stem): rlinterp.load("sokoban-drc", checkpoint=saved[i])
        for i in sorted({*spread})
    }
    swept = rlinterp.sweep(agents, BOX, sites=lab.cells, episodes=lab.sizes.minor)
    for row in swept.table[swept.table.source == "agent"].itertuples():
        figure = {"measured": row.score, "low": row.low, "high": row.high, "n": lab.sizes.minor}
        lab.rows.append(
            {"claim": f"box_push_f1_after_{row.checkpoint}_steps", "published": None, **figure}
        )
    lab.drawings.append(swept.plot)
