import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import manual
import rlinterp
from rlinterp_pacman import rules, training
from rlinterp_pacman.env import PacManBatch, PacManEnv

RIGHT = 4


def corridor(ghosts=(), pills=(), power=0):
    """The agent at the left end of an open top row, among ghosts that cannot move."""
    env = PacManEnv()
    env.reset(seed=0)
    game = env.game
    game["wall"][:13], game["food"][:13], game["pills"][:] = 0, 1, 0
    game["agent"], game["level"], game["power"], game["ghost_count"] = 0, -4, power, len(ghosts)
    game["ghosts"][: len(ghosts)], game["pills"][list(pills)] = ghosts, 1
    return env


def test_mazes_are_connected_and_levels_are_dealt_as_the_authors_do():
    check_env(PacManEnv(), skip_render_check=True)
    batch, slots = PacManBatch(300), np.arange(300)
    batch.reset(slots, slots)
    for game in batch.games:
        reach = rules.distances(game["wall"], np.array([game["agent"]]))
        assert (
            (reach < rules.FAR).sum() == (game["wall"] == 0).sum() == game["food"].sum() + 1 >= 97
        )
        assert game["pills"].sum() == 4
        apart = np.subtract(
            np.divmod(game["ghosts"][: game["ghost_count"]], 13),
            np.c_[[*divmod(game["agent"], 13)]],
        )
        assert (np.hypot(*apart) >= 5).all()
    assert batch.games["ghost_count"].mean() == pytest.approx(2, abs=0.2)


def test_food_pills_and_ghosts_pay_and_kill():
    env = corridor(ghosts=[3], pills=[2])
    steps = [env.step(RIGHT) for _ in range(3)]
    assert [step[1] for step in steps] == [1, 3, 6]
    assert (steps[0][0][2, 0, 3], steps[1][0][4, 0, 3]) == (1, 1)  # hunting, and then edible
    assert corridor(ghosts=[1], pills=[1]).step(RIGHT)[1:3] == (0, True)


def test_labels_give_the_next_entry_and_stop_at_the_levels_end():
    played = rlinterp.collect(
        rlinterp.load("pacman-drc"),
        6,
        sites=[],
        concepts=["agent_approach_direction_16"],
        max_steps=400,
    )
    assert played.returns.mean() > 60  # walking to the nearest food gets about 30
    episode = next(e for e in played if e.info["levels_cleared"])
    squares = episode.observations[:, rules.AGENT_CHANNEL].reshape(len(episode), -1).argmax(1)
    labels = (
        episode.episodes.labels["agent_approach_direction_16"]
        .values[episode.rows]
        .reshape(len(episode), -1)
    )
    moved = np.flatnonzero(np.diff(squares))
    np.testing.assert_array_equal(labels[moved, squares[moved + 1]], episode.actions[moved])
    last = np.diff(episode.observations[:, rules.FOOD_CHANNEL].sum((1, 2), dtype=int)).argmax()
    assert np.count_nonzero(labels[last]) == 1


def test_it_trains(tmp_path):
    training.train(tmp_path, steps=24, width=2)
    assert rlinterp.load("pacman-drc", checkpoint=tmp_path).shape("state.2.c") == (32, 13, 13)


def test_the_study_reports_its_claims(tmp_path):
    measured = manual.study("pacman", tmp_path)
    assert min(measured["return"], measured["return_nearest_food"]) > 3 * measured["return_random"]
    assert measured["approach_f1_gain"] > 0.02
    assert {"route_steering", "route_steering_random", "approach_f1_3x3"} <= {*measured.index}
