"""``rlinterp study dreamer-memory``: Sobotka et al.'s experiments, on each training seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rlinterp
from rlinterp import Agent
from rlinterp.circuits.finding import Circuit
from rlinterp.report import figures
from rlinterp.report.study import Findings
from rlinterp.storage import PathLike
from rlinterp_minigrid.agent import WEIGHTS

_CONCEPTS = {"memory": "cue_shape", "switching": "rule"}
#: Success, then the edit's success with and without the circuit.
_PUBLISHED = {"memory": (0.983, 0.874, 0.331), "switching": (0.969, 0.921, 0.868)}


@dataclass(kw_only=True)
class _Lab(Findings):
    #: For each task, the checkpoint of each run.
    runs: dict[str, list[Path]]
    episodes: int
    steps: int
    _circuits: dict[str, list[Circuit]] = field(default_factory=dict)

    def agents(self, task: str) -> list[Agent]:
        return [_load(task=task, checkpoint=path) for path in self.runs[task]]

    def success(self, agent: Agent, **options: Any) -> float:
        wins = rlinterp.collect(agent, self.episodes, sites=[], seed=1, **options).successes
        return float(np.mean(wins))  # type: ignore[arg-type]

    def circuits(self, task: str) -> list[Circuit]:
        if task not in self._circuits:
            options: dict[str, Any] = {"steps": self.steps, "episodes": self.episodes, "seed": 1}
            options["controls"] = "all" if task == "memory" else "basic"
            found = [
                rlinterp.find_circuit(a, tolerance=0.012, **options) for a in self.agents(task)
            ]
            self._circuits[task] = found
        return self._circuits[task]


_load = partial(rlinterp.load, "minigrid-dreamerv3")


def _wipe(agent: Agent) -> list[rlinterp.Edit]:
    """Once, in the corridor, memory is replaced by its mean over episodes, which holds no cue."""
    played = rlinterp.collect(agent, 100, max_steps=6)
    means = {site: played[site][played.step_of_row == 5].mean(0) for site in played.sites}
    return [rlinterp.Edit.set(site, mean, steps=5) for site, mean in means.items()]


def _success(lab: _Lab) -> None:
    for task in lab.runs:
        agents = lab.agents(task)
        lab.spread(f"{task}_success", [*map(lab.success, agents)], _PUBLISHED[task][0])
        lab.spread(f"{task}_success_wiped", [lab.success(a, edits=_wipe(a)) for a in agents])
        lab.spread(
            f"{task}_success_memoryless",
            [lab.success(a, memoryless=True, max_steps=40) for a in agents],
        )


def _patch(lab: _Lab) -> None:
    lstms = [rlinterp.load("minigrid-lstm", run=run) for run in range(len(lab.runs["memory"]))]
    subjects = [
        ("patch_units", lab.agents("memory"), "cue_shape", 1),
        ("patch_units_lstm", lstms, "cue_shape", 26),
    ]
    subjects += [
        ("patch_units_switching", lab.agents(t), "rule", 5) for t in lab.runs.keys() & {"switching"}
    ]
    for name, agents, concept, published in subjects:
        found = [rlinterp.minimal_patch(a, concept, episodes=lab.episodes, seed=1) for a in agents]
        lab.spread(name, [patch.size for patch in found], published)
        lab.spread(f"{name}_by_difference", [p.needed["difference"] or np.nan for p in found])
        lab.spread(f"{name}_flips", [patch.flips for patch in found])
        lab.spread(f"{name}_flips_random", [patch.row("random").flips for patch in found])
        lab.drawings.append(found[0].plot)


def _circuit(lab: _Lab) -> None:
    for task in lab.runs:
        found, name = lab.circuits(task), "circuit" if task == "memory" else "switching_circuit"
        paper = (8000, 0.0016) if task == "memory" else (None, 0.0018)
        lab.spread(f"{name}_weights", [c.mask.kept for c in found], paper[0])
        lab.spread(f"{name}_fraction", [c.mask.kept / c.mask.total for c in found], paper[1])
        for source in found[0].table.source:
            lab.spread(
                f"{name}_success_{source}".removesuffix("_circuit"),
                [c.row(source).success for c in found],
            )
        lab.drawings.append(found[0].mask.plot)


def _early(lab: _Lab) -> None:
    """The first run's final mask, on the snapshots that are kept beside its weights."""
    path, mask, rows = lab.runs["memory"][0], lab.circuits("memory")[0].mask, []
    for saved in sorted(
        path.glob("checkpoints/*") if path.is_dir() else path.with_suffix("").glob("*")
    ):
        agent, step = _load(checkpoint=saved), int(saved.stem)
        for source, who in (("unmasked", agent), ("masked", mask.apply(agent))):
            played = rlinterp.collect(who, lab.episodes, sites=[], seed=1, max_steps=40)
            lab.mean(f"success_after_{step}_steps_{source}", played.successes)
            rows.append(lab.rows[-1] | {"step": step, "source": source})
    if rows:
        title = "The final mask on early checkpoints"
        lab.drawings.append(
            partial(
                figures.curves, pd.DataFrame(rows), "step", "source", "measured", title, "success"
            )
        )


def _edit(lab: _Lab) -> None:
    for task in lab.runs:
        edit = partial(
            rlinterp.edit_weights, concept=_CONCEPTS[task], episodes=lab.episodes, seed=1
        )
        for where, circuits, published in (
            ("", lab.circuits(task), 1),
            ("_unmasked", [None] * 3, 2),
        ):
            for suffix, method, steps in (
                ("", "episode", lab.steps),
                ("_paper_loss", "paper", lab.steps // 2),
            ):
                pairs = zip(lab.agents(task), circuits, strict=False)
                edits = [edit(a, circuit=c, method=method, steps=steps) for a, c in pairs]  # type: ignore[arg-type]
                lab.spread(
                    f"{task}_edit{where}{suffix}",
                    [e.success for e in edits],
                    _PUBLISHED[task][published],
                )
                lab.spread(
                    f"{task}_edit{where}{suffix}_neither", [e.row("neither").value for e in edits]
                )


PARTS = {"success": _success, "patch": _patch, "circuit": _circuit, "early": _early, "edit": _edit}


def run(
    full: bool = False,
    checkpoint: PathLike | None = None,
    parts: Sequence[str] | None = None,
    runs: int = 3,
    episodes: int = 300,
    steps: int | None = None,
) -> rlinterp.Study:
    """``checkpoint`` is one Memory agent, or its training folder, in place of all shipped ones."""
    paths = {
        t: [WEIGHTS / f"dreamer-{t}-{run}.safetensors" for run in range(runs)] for t in _CONCEPTS
    }
    paths = {"memory": [Path(checkpoint)]} if checkpoint else paths
    lab = _Lab(runs=paths, episodes=episodes, steps=steps or (2500 if full else 600))
    lab.run(PARTS, parts)
    lab.notes.append(
        "Figures are means over training seeds; low and high are the worst and best seed's."
    )
    played = rlinterp.collect(lab.agents("memory")[0], episodes, sites=[], seed=1)
    return lab.study("Memory in DreamerV3 (Sobotka et al., 2025).", played, 1)
