import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import manual
import rlinterp
from rlinterp.cells import maps
from rlinterp_navigation import agent as navigation
from rlinterp_navigation.env import MazeEnv
from rlinterp_navigation.field import OpenField
from rlinterp_navigation.mazes import changed_maze


def cells():
    """A place cell, a hexagonal and a square grid, a heading cell, and slow noise."""
    rng = np.random.default_rng(0)
    places, angles = rng.uniform(0, 20, (12_000, 2)), rng.uniform(0, 2 * np.pi, 12_000)

    def waves(*degrees):
        return sum(np.cos(places @ (np.cos(a), np.sin(a))) for a in np.radians(degrees))

    units = [np.exp(-np.square(places - 6).sum(1) / 4), waves(10, 70, 130), waves(0, 90)]
    units += [np.exp(3 * np.cos(angles - 1)), rng.standard_normal(12_000).cumsum()]
    return rlinterp.Episodes.from_arrays(
        [places],
        [np.zeros(12_000, int)],
        labels={"place": [places], "angle": [angles]},
        activations={"cells": [np.stack(units, 1)]},
    )


def test_each_kind_of_cell_scores_on_its_own_measure():
    table = rlinterp.tuning(cells(), "place", "angle", shifts=39).table
    score, tuned = (
        table.pivot(index="unit", columns="measure", values=v) for v in ("score", "tuned")
    )
    assert score.idxmax().to_dict() == {"information": 0, "grid": 1, "heading": 3}
    assert score.grid[1] > 1 > 0 > score.grid[2]
    assert tuned.information[0] & tuned.grid[1] & tuned.heading[3]
    assert tuned.loc[4].sum() <= 1  # each test passes noise once in 40 times
    with pytest.raises(ValueError, match="two numbers"):
        rlinterp.tuning(cells(), "angle")


def test_a_cell_that_fires_in_one_of_four_places_gives_two_bits():
    assert maps.information(torch.eye(4)[:1], torch.full((4,), 0.25)) == pytest.approx(2)


def test_the_environments_and_the_tests_routes():
    for env in (MazeEnv(), OpenField()):
        check_env(env, skip_render_check=True)
    cases = [("detour", 3), ("detour", 13), ("shortcut", 6), ("revaluation", 5)]
    steps = [[m.distances()[m.start] for m in changed_maze(*case)] for case in cases]
    assert steps == [[4, 6], [4, 8], [11, 3], [6, 6]]


def test_the_networks_rates_sum_to_the_exact_values():
    agent = rlinterp.load("navigation", model="value-iteration")
    played = rlinterp.collect(agent, 20, sites="rates", concepts=["values"], max_steps=1)
    np.testing.assert_allclose(played["rates"].sum(2), played.labels["values"].values, atol=0.01)


def test_the_navigator_trains(tmp_path):
    navigation.train(tmp_path, steps=64, width=4)
    assert rlinterp.load("navigation", checkpoint=tmp_path).state_sites == ["state"]


def test_the_study_finds_the_known_answers(tmp_path):
    measured = manual.study("navigation", tmp_path)
    assert (
        measured["attractor_grid_score"]
        >= 0.8
        > 0.2
        > abs(measured["attractor_grid_score_shuffled"])
    )
    assert measured["attractor_sweep_lead"] == pytest.approx(4, abs=0.5)
    assert measured["value_decoding_r2"] >= 0.99
    for task in ("detour", "shortcut", "revaluation"):
        assert measured[f"{task}_value_iteration"] == 1 > 0.6 > measured[f"{task}_model_free"]
    assert measured["simulates_far_from_the_goal"] > measured["simulates_near_the_goal"]
