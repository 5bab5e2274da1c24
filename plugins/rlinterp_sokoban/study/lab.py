"""What the parts of the study share: the agent, the level sets, and the fitted probes."""

import re
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from rlinterp import Agent, Episodes, collect
from rlinterp.probes.decoder import Decoder
from rlinterp.probes.problem import Fit, Problem
from rlinterp.report.study import Findings
from rlinterp_sokoban.env import SokobanEnv
from rlinterp_sokoban.generator import generate_level
from rlinterp_sokoban.levels import Levels, LevelSource
from rlinterp_sokoban.rules import NOOP, Boards

BOX, AGENT = "box_push_direction", "agent_approach_direction"
SHORT_NAMES = {BOX: "box_push", AGENT: "agent_approach"}
THINKING = [NOOP] * 5


@dataclass(frozen=True)
class Sizes:
    """Numbers of episodes or levels. ``test`` and ``puzzles`` apply to generated sets only."""

    training: int = 400
    test: int = 300
    minor: int = 100
    choosing: int = 24
    puzzles: int = 64
    learning_steps: int = 60
    checkpoints: int = 6


FULL = Sizes(3000, 1000, 1000, 100, 200, 200, 12)


@dataclass
class Lab(Findings):
    """Everything is fitted and chosen on generated levels. Those of ``data`` only ever test."""

    agent: Agent
    sizes: Sizes
    data: Path | None
    checkpoint: Path | None
    _problems: dict[str, Problem] = field(default_factory=dict)
    _fits: dict[tuple[str, str], Fit] = field(default_factory=dict)

    def on(self, levels: LevelSource) -> Agent:
        return self.agent.in_env(partial(SokobanEnv, Levels(levels)))

    def play(self, boards: Boards, **options: Any) -> Episodes:
        """Each board once."""
        return collect(self.on(boards), len(boards), **{"sites": [], **options})

    def generated(self, count: int, **kind: Any) -> Boards:
        return np.stack(
            [generate_level(np.random.default_rng([7, i]), **kind) for i in range(count)]
        )

    def levels(self, difficulty: str) -> Boards:
        """The "unfiltered" or "medium" test levels."""
        if self.data is None:
            return self.generated(self.sizes.test, hard=difficulty == "medium")
        boards = Levels(self.data / "boxoban" / f"{difficulty}-valid.txt").boards
        assert boards is not None
        return boards

    @property
    def cells(self) -> list[str]:
        """The cell states; of a ResNet, which has none, the outputs of six evenly spaced blocks."""
        blocks = [site for site in self.agent.sites if re.fullmatch(r"core\.\d+", site)]
        cells = [site for site in self.agent.state_sites if site.endswith(".c")]
        return cells or blocks[:: -max(len(blocks) // 6, 1)][::-1]

    @cached_property
    def training(self) -> Episodes:
        names = [name for name in self.agent.concepts if not name.startswith("action")]
        return collect(self.agent, self.sizes.training, sites=self.cells, concepts=names, seed=1)

    def problem(self, concept: str) -> Problem:
        if concept not in self._problems:
            self._problems[concept] = Problem(self.training, concept, cross_fit=False)
        return self._problems[concept]

    def fit(self, concept: str, site: str) -> Fit:
        if (concept, site) not in self._fits:
            self._fits[concept, site] = self.problem(concept).fit([self.training[site]])
        return self._fits[concept, site]

    def best(self, concept: str) -> tuple[str, Decoder]:
        """The cell state that a 1x1 probe reads best on validation episodes, and that probe."""
        site = max(self.cells, key=lambda site: self.fit(concept, site).validation)
        return site, self.fit(concept, site).decoders[0]
