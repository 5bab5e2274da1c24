"""What thinking steps buy, and how plans respond to boards that training never showed."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rlinterp.intervals import Resampler
from rlinterp.probes.decoder import Decoder
from rlinterp.probes.problem import score_on
from rlinterp.report import figures
from rlinterp_sokoban.render import draw
from rlinterp_sokoban.rules import AGENT as AGENT_CODE
from rlinterp_sokoban.rules import FLOOR, IS_BOX, OFFSETS, WALL, Boards, one_hot
from rlinterp_sokoban.study.lab import BOX, SHORT_NAMES, THINKING, Lab
from rlinterp_sokoban.study.puzzle_generator import box_shortcut, cutoff, generate
from rlinterp_sokoban.study.puzzles import read_authors


def _stages(lab: Lab, concept: str) -> list[tuple[str, int, Decoder]]:
    """(site, step, probe) for each tick of five thinking steps, or for each ResNet layer."""
    if not lab.agent.state_sites:
        return [(site, 0, lab.fit(concept, site).decoders[0]) for site in lab.cells]
    site, decoder = lab.best(concept)
    ticks = range(lab.agent.anatomy.calls(site))
    return [(f"{site}@{tick}", step, decoder) for step in range(len(THINKING)) for tick in ticks]


def refinement(lab: Lab) -> None:
    """The plan's score as computation goes on, before the first move."""
    stages, rows = {concept: _stages(lab, concept) for concept in SHORT_NAMES}, []
    played = lab.play(
        lab.levels("unfiltered")[: 2 * lab.sizes.minor],
        sites=[site for own in stages.values() for site, *_ in own],
        concepts=stages,
        force=THINKING,
    )
    for concept, own in stages.items():
        scores = [
            score_on(decoder, played, concept, [played[site]], played.step_of_row == step).overall
            for site, step, decoder in own
        ]
        lab.report(f"{SHORT_NAMES[concept]}_refinement", scores[-1] - scores[0])
        rows += [
            {"tick": i, "concept": concept, **score.columns()} for i, score in enumerate(scores, 1)
        ]
    title = "Plans over five thinking steps" if lab.agent.state_sites else "Plans by layer"
    lab.drawings.append(
        partial(figures.curves, pd.DataFrame(rows), "tick", "concept", "score", title, "macro_f1")
    )


def _solved(lab: Lab, name: str, boards: Boards, groups: Any) -> Any:
    resampler = Resampler(groups)
    at_once, later = (
        resampler.mean(lab.play(boards, force=f).terminated) for f in (None, THINKING)
    )
    lab.report(name, at_once)
    lab.report(f"{name}_thinking", later)
    return later - at_once


def thinking(lab: Lab) -> None:
    boards = lab.levels("medium")
    lab.report("thinking_gain", _solved(lab, "medium_solved", boards, np.arange(len(boards))))


def corridors(lab: Lab) -> None:
    for length in (2, 6, 10, 14):
        if lab.data:
            puzzles = read_authors(lab.data / "sokoban" / "corridor.json", length)
        else:
            puzzles = generate(partial(cutoff, length=length), lab.sizes.puzzles // 2, seed=length)
        boards, layouts = np.stack([p.board for p in puzzles]), [p.layout for p in puzzles]
        _solved(lab, f"corridor_{length}", boards, layouts)


def _gallery(rows: dict[str, tuple[Boards, Any]]) -> Any:
    figure, axes = figures.panels("Box plans on unfamiliar boards", len(rows), 4, (2.2, 2.35))
    for row, (name, (boards, plans)) in zip(axes, rows.items(), strict=True):
        for one, step in zip(row, (0, 2, 3, 7), strict=True):
            draw(one, one_hot(boards[step]), plans[step])
            one.set_title(f"{name}, step {step}", fontsize=10)
    return figure


def unfamiliar(lab: Lab) -> None:
    """The agent watches eight steps without moving; in two cases a wall changes on the fourth."""
    (site, decoder), count, shown = lab.best(BOX), lab.sizes.minor, {}
    resampler, index = Resampler(np.arange(count)), np.arange(count)

    def plans(name: str, early: Boards, late: Boards) -> Any:
        boards = np.stack([early] * 3 + [late] * 5)
        cells = lab.agent.run_with_cache(one_hot(boards), site)[1][site].cpu().numpy()
        decoded = np.stack([decoder(step) for step in cells])
        shown[name] = boards[:, 0], decoded[:, 0]  # the first level, not a chosen one
        return decoded

    usual, crowded = lab.generated(count), lab.generated(count, boxes=5)
    empty = np.where(usual == AGENT_CODE, FLOOR, usual)
    for name, boards in (("usual", usual), ("no agent", empty), ("five boxes", crowded)):
        planned = (plans(name, boards, boards)[-1] > 0) & IS_BOX[boards]
        share = resampler.ratio(planned.sum((1, 2)), IS_BOX[boards].sum((1, 2)))
        lab.report(f"boxes_with_a_plan_{name.replace(' ', '_')}", share)
    lab.report("five_boxes_solved", resampler.mean(lab.play(crowded).terminated))
    puzzles = generate(box_shortcut, count, seed=3)
    box, gate = np.array(
        [(p.box_hint and p.box_hint[0], p.short_route[0]) for p in puzzles]
    ).transpose(1, 0, 2)
    straight = np.array([OFFSETS.index(tuple(offset)) for offset in (gate - box).tolist()])
    clear = np.stack([puzzle.board for puzzle in puzzles])
    blocked = clear.copy()
    blocked[index, *gate.T] = WALL
    for name, change in (("wall appears", (clear, blocked)), ("wall vanishes", (blocked, clear))):
        through = plans(name, *change)[:, index, *box.T] == straight
        for when, step in (("before", 2), ("after", -1)):
            lab.report(
                f"short_route_{when}_{name.replace(' ', '_')}", resampler.mean(through[step])
            )
    lab.drawings.append(partial(_gallery, shown))
