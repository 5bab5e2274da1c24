"""The Shortcut and Cutoff interventions, with each kind of direction beside random ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rlinterp import Direction, Edit, learn_direction, steer
from rlinterp.causal.finding import find
from rlinterp.report import figures
from rlinterp_sokoban.study import puzzle_generator
from rlinterp_sokoban.study.lab import AGENT, BOX, Lab
from rlinterp_sokoban.study.puzzles import Puzzle, read_authors

#: The norm of every vector that is added.
_DOSES = (4.0, 2.0, 8.0)
#: Bush et al.'s best layer: with probe weights, and at that layer with random vectors.
_PUBLISHED = {"agent_shortcut": (0.988, 0.278), "box_shortcut": (0.806, 0.041)}


@dataclass(frozen=True)
class _Setting:
    directions: Sequence[Direction]
    dose: float

    def edits(self, puzzles: Sequence[Puzzle]) -> list[list[Edit]]:
        return [[e for d in self.directions for e in p.edits(d, self.dose)] for p in puzzles]

    def __str__(self) -> str:
        return f"{self.directions[0].site} at norm {self.dose:g}"


class _Task:
    def __init__(self, lab: Lab, name: str) -> None:
        self.lab, self.name, sizes = lab, name, lab.sizes
        self.generate: Callable[..., list[Puzzle]] = partial(
            puzzle_generator.generate, getattr(puzzle_generator, name)
        )
        self.choosing = self.generate(sizes.choosing, seed=0)
        self.test = (
            read_authors(lab.data / "sokoban" / f"{name}.json")
            if lab.data
            else self.generate(sizes.puzzles, seed=1)
        )

    def validate(self, setting: _Setting, puzzles: Sequence[Puzzle] | None = None) -> float:
        puzzles = puzzles or self.choosing
        played = self.lab.play(np.stack([p.board for p in puzzles]), edits=setting.edits(puzzles))
        return float(np.mean([p.succeeded(e) for p, e in zip(puzzles, played, strict=True)]))

    def choose(self, concepts: Sequence[str], method: str) -> _Setting:
        """The best layer at the first dose, then the best dose there, on generated levels."""
        layers = [
            [find(self.lab.problem(c), c, site, site, method).with_norm() for c in concepts]
            for site in self.lab.cells
        ]
        best = max(layers, key=lambda found: self.validate(_Setting(found, _DOSES[0])))
        return max((_Setting(best, dose) for dose in _DOSES), key=self.validate)

    def learn(self, start: _Setting) -> _Setting:
        puzzles = self.generate(4 * self.lab.sizes.learning_steps, seed=2)
        shown = self.lab.play(
            np.stack([p.board for p in puzzles]), force=lambda i: puzzles[i].solution
        )
        learned = learn_direction(
            self.lab.agent,
            start.directions[0],
            shown,
            lambda direction, episode: puzzles[episode.seed].edits(direction, start.dose),
            steps=self.lab.sizes.learning_steps,
        )
        return _Setting([learned], start.dose)

    def run(self, setting: _Setting) -> dict[str, dict[str, Any]]:
        """A study row for each source: "none", "edit" and "random"."""
        layouts = [puzzle.layout for puzzle in self.test]
        result = steer(
            self.lab.on(np.stack([puzzle.board for puzzle in self.test])),
            setting.edits(self.test),
            lambda episode: self.test[episode.seed].succeeded(episode),
            doses=[1],
            episodes=len(self.test),
            groups=layouts,
        )
        return {
            row.source: {
                "measured": row.success,
                "low": row.low,
                "high": row.high,
                "n": len({*layouts}),
            }
            for row in result.table.itertuples()
        }

    def report(self, suffix: str, row: dict[str, Any], published: float | None = None) -> None:
        self.lab.rows.append({"claim": self.name + suffix, "published": published, **row})


def _shortcut(lab: Lab, name: str, concept: str) -> None:
    task, (published, published_random) = _Task(lab, name), _PUBLISHED[name]
    settings = {method: task.choose([concept], method) for method in ("probe", "means")}
    settings["learned"] = task.learn(settings["means"])
    # Fresh levels choose the kind: the first ones favour whatever was best on them by luck.
    fresh = task.generate(2 * lab.sizes.choosing, seed=4)
    best = max(reversed(settings), key=lambda method: task.validate(settings[method], fresh))
    results = {method: task.run(setting) for method, setting in settings.items()}
    task.report("", results[best]["edit"], published)
    task.report("_unedited", results[best]["none"])
    for method, rows in results.items():
        task.report(f"_{method}", rows["edit"], published if method == "probe" else None)
        task.report(
            f"_{method}_random", rows["random"], published_random if method == "probe" else None
        )
    chosen = "; ".join(f"{method}, {setting}" for method, setting in settings.items())
    lab.notes.append(f"{name} is the {best} direction. Chosen on generated levels: {chosen}.")
    table = pd.DataFrame(
        {"kind": m, "source": s, **row} for m, rows in results.items() for s, row in rows.items()
    )
    lab.drawings.append(
        partial(figures.intervals, table, "kind", "source", "measured", name, "success")
    )


agent_shortcut = partial(_shortcut, name="agent_shortcut", concept=AGENT)
box_shortcut = partial(_shortcut, name="box_shortcut", concept=BOX)


def cutoff(lab: Lab) -> None:
    task = _Task(lab, "cutoff")
    both = task.choose([AGENT, BOX], "means")
    rows = task.run(both)
    task.report("", rows["edit"])
    task.report("_unedited", rows["none"], 0.0)
    task.report("_random", rows["random"])
    for who, direction in zip(("agent", "box"), both.directions, strict=True):
        task.report(f"_{who}_only", task.run(_Setting([direction], both.dose))["edit"])
    lab.notes.append(f"cutoff adds class means. Chosen on generated levels: {both}.")
