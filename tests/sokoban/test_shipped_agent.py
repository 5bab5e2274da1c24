import json

from typer.testing import CliRunner

import rlinterp
from rlinterp.cli import app


def command(*words):
    done = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


def test_it_keeps_the_contract():
    assert rlinterp.check_agent(rlinterp.load("sokoban-drc"))


def test_it_solves_nine_boxoban_levels_in_ten(reference_data):
    levels = reference_data / "boxoban" / "unfiltered-valid.txt"
    score = command("evaluate", "sokoban-drc", "--episodes", 1000, "--levels", levels)
    assert set(score) == {"episodes", "return", "success"}
    assert score["success"] >= 0.9


def test_its_plan_is_read_far_better_than_from_the_observation(reference_data, tmp_path):
    options = [
        "--levels",
        reference_data / "boxoban" / "unfiltered-valid.txt",
        "--boards",
        tmp_path / "plan.png",
    ]
    rows = command(
        "probe",
        "sokoban-drc",
        "box_push_direction",
        "--episodes",
        150,
        "--site",
        "state.1.h",
        *options,
    )
    scores = {row["source"]: row["score"] for row in rows}
    assert scores["agent"] >= scores["observation"] + 0.35
    assert (tmp_path / "plan.png").stat().st_size > 10_000
