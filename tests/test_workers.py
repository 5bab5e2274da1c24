import os
from pathlib import Path

import pandas as pd
import pytest

import rlinterp
from known import assert_same_episodes, cue, ignores_cue, uses_cue
from rlinterp import Edit


@pytest.fixture(autouse=True)
def _workers_find_the_known_agents(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


def test_local_processes_give_the_same_episodes_and_sweeps():
    agent, edits = (
        uses_cue(greedy=False),
        [[Edit.ablate("state", steps=2)] * (i == 50) for i in range(60)],
    )
    here, there = (
        rlinterp.collect(agent, 60, edits=edits, concepts=[cue], workers=w) for w in (None, 2)
    )
    assert_same_episodes(here, there)
    assert there.labels["cue"].values.tolist() == here.labels["cue"].values.tolist()
    with pytest.raises(ValueError, match="never applied"):
        rlinterp.collect(agent, 60, edits=Edit.ablate("state", steps=99), workers=2)
    agents = {1: uses_cue(), 2: ignores_cue()}
    pd.testing.assert_frame_equal(
        *(rlinterp.sweep(agents, cue, episodes=120, workers=w).table for w in (None, 2))
    )
    assert os.getpid() not in rlinterp.spread(lambda _: os.getpid(), range(3), workers=2)


def test_a_two_node_ray_cluster_gives_the_same_episodes_when_a_worker_is_killed(tmp_path):
    ray = pytest.importorskip("ray")
    from ray.cluster_utils import Cluster

    def note_and_die_once(_, site):
        if os.getpid() != driver:
            (tmp_path / ray.get_runtime_context().get_node_id()).touch()
            if 40 in site.episode and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), 9)

    node = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    driver, agent = os.getpid(), uses_cue(greedy=False)
    try:
        cluster.add_node(**node)
        there = rlinterp.collect(
            agent, 120, hooks=[("state", note_and_die_once)], workers=cluster.address
        )
        doses = rlinterp.spread(lambda dose: 2 * dose, [1, 2, 3], workers="ray")
    finally:
        ray.shutdown()
        cluster.shutdown()
    assert_same_episodes(there, rlinterp.collect(agent, 120))
    assert doses == [2, 4, 6]
    assert len([*tmp_path.iterdir()]) == 3  # both nodes worked, and one worker died
