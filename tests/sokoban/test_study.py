import json

import numpy as np
import pytest

import rlinterp
from rlinterp_sokoban.solver import solve
from rlinterp_sokoban.study import puzzle_generator
from rlinterp_sokoban.study.puzzles import read_authors
from rlinterp_sokoban.study.run import run


def outcomes(puzzles, scripts):
    agent = rlinterp.load("sokoban-drc", levels=np.stack([p.board for p in puzzles]), ticks=1)
    played = rlinterp.collect(agent, len(puzzles), sites=[], force=lambda i: scripts[i])
    assert played.terminated.all()
    return [puzzle.succeeded(episode) for puzzle, episode in zip(puzzles, played, strict=True)]


@pytest.mark.parametrize("kind", ["agent_shortcut", "box_shortcut"])
def test_on_generated_shortcut_levels_the_shortest_solution_fails_and_the_detour_succeeds(kind):
    puzzles = puzzle_generator.generate(getattr(puzzle_generator, kind), 10, seed=0)
    assert not any(outcomes(puzzles, [solve(puzzle.board) for puzzle in puzzles]))
    assert all(outcomes(puzzles, [puzzle.solution for puzzle in puzzles]))


def test_symmetries_move_hints_and_solutions_with_the_board():
    (puzzle,) = puzzle_generator.generate(puzzle_generator.cutoff, 1, seed=0)
    images = [puzzle.image(symmetry) for symmetry in range(8)]
    assert len({image.board.tobytes() for image in images}) == 8
    assert all(outcomes(images, [image.solution for image in images]))
    for image in images:
        agent = rlinterp.load("sokoban-drc", levels=image.board[None], ticks=1)
        labels = rlinterp.collect(
            agent, 1, concepts=["box_push_direction"], force=image.solution
        ).labels
        assert labels["box_push_direction"].values[0][image.box_hint[0]] == image.box_hint[1]


@pytest.mark.parametrize("kind", ["agent_shortcut", "box_shortcut"])
def test_success_on_the_authors_levels_is_as_they_define_it(reference_data, kind):
    path = reference_data / "sokoban" / f"{kind}.json"
    puzzles, levels = read_authors(path), json.loads(path.read_text())["levels"]
    assert len(puzzles) == 200
    scripts = [
        [".UDLR".index(a) for a in level["shortest_solution_avoiding_fail_square"]]
        for level in levels
    ]
    assert all(outcomes(puzzles[::8], scripts))


def test_the_whole_study_runs_and_reports_its_claims():
    study = run(scale=0.03)
    table = study.table.set_index("claim")
    assert list(table.columns) == ["published", "measured", "low", "high", "n"]
    assert table.index.is_unique
    assert {"solved", "agent_approach_f1", "agent_shortcut", "box_shortcut", "thinking_gain"} <= {
        *table.index
    }
    assert ((table.low <= table.measured) & (table.measured <= table.high)).all()
    assert table.measured["box_push_f1"] > table.measured["box_push_f1_observation_1x1"] + 0.2
    assert study._repr_html_().count("<img") == 6
