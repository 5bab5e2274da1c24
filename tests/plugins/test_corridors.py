import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test

import manual
import rlinterp
from rlinterp_corridors import agent as corridors
from rlinterp_corridors.env import HALL, VARIANTS, CorridorsBatch, CorridorsEnv


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_is_a_parallel_environment(variant):
    parallel_api_test(CorridorsEnv(variant), num_cycles=60)


def test_goals_are_private_and_independent_and_the_gallery_is_dark():
    batch, slots = CorridorsBatch("pays", 900), np.arange(900)
    batch.reset(slots, slots)
    assert np.bincount(batch.goals @ (3, 1)).min() > 70
    seen = batch.observe(slots)[:, 0]
    batch.goals[:, 1] = 0
    np.testing.assert_array_equal(batch.observe(slots)[:, 0], seen)
    assert seen[:, 2].any((1, 2)).all()
    batch.rows[:, 0] = HALL - 1
    assert not batch.observe(slots)[:, :, 2].any()


@pytest.mark.parametrize("shared", [True, False])
def test_editing_a_shared_weight_changes_every_player_that_uses_it(shared):
    agent = rlinterp.load("corridors", shared=shared)
    frozen = agent.with_parameters({"policy.bias": 1e4 * torch.eye(5)[0]})
    infos = rlinterp.collect(frozen, 20).infos
    assert all(info["bay_a"] == -1 for info in infos)
    assert all(info["bay_b"] == -1 for info in infos) == shared


@pytest.mark.parametrize("network", corridors.NETWORKS)
def test_both_networks_train(network, tmp_path):
    corridors.train(tmp_path, network=network, steps=128, width=4)
    assert (
        len(
            {a.fingerprint() for a in rlinterp.load("corridors", checkpoint=tmp_path).team.values()}
        )
        == 2
    )


def test_intent_is_read_from_memory_not_from_the_own_goal_and_steers(tmp_path):
    measured = manual.study("corridors", tmp_path)
    assert min(measured["intent_f1"], measured["intent_steering"]) >= 0.95
    assert max(measured["intent_f1_own_goal"], measured["intent_f1_observation"]) < 0.6
    assert measured["random_steering"] <= 0.1
