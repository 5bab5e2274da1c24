import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test

import manual
import rlinterp
from known import assert_same_episodes
from rlinterp_overcooked import training
from rlinterp_overcooked.env import OvercookedEnv
from rlinterp_overcooked.layouts import LAYOUTS


@pytest.fixture(scope="module")
def golden(reference_data):
    return dict(np.load(reference_data / "overcooked" / "golden_overcooked.npz"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_a_parallel_environment_that_renders(layout):
    parallel_api_test(env := OvercookedEnv(layout, "rgb_array"), num_cycles=401)
    assert env.render().shape[:2] == tuple(48 * n for n in env.batch.terrain.shape[::-1])


def test_rules_masks_and_observations_are_zsc_evals(golden):
    env = OvercookedEnv()
    seen, infos = env.reset(seed=0)
    for t, actions in enumerate(golden["actions"]):
        np.testing.assert_array_equal([*seen.values()], golden["obs"][t])
        np.testing.assert_array_equal([i["action_mask"] for i in infos.values()], golden["mask"][t])
        seen, rewards, _, truncated, infos = env.step(dict(zip(env.agents, actions, strict=True)))
        assert [*rewards.values()] == [golden["sparse"][t].sum()] * 2
        np.testing.assert_array_equal(env.game["shaped"], golden["shaped"][t])
    assert all(truncated.values())


def test_zsc_evals_actor_matches_from_a_file_or_the_hub(golden, tmp_path, monkeypatch):
    weights = {k.removeprefix("weights/"): torch.tensor(v) for k, v in golden.items() if "/" in k}
    torch.save(weights, tmp_path / "1.pt")
    torch.save({k: w for k, w in weights.items() if not k.startswith("rnn")}, tmp_path / "sp.pt")
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *where: asked.append(where) or tmp_path / "1.pt"
    )
    agent = rlinterp.load("overcooked-gru", checkpoint="hub:fcp/1.pt", partner=tmp_path / "sp.pt")
    assert asked == [("Leoxxxxh/ZSC-Eval-policy_pool", "random0/fcp/1.pt")]
    logits, cache = agent.run_with_cache(golden["obs"], "state")
    np.testing.assert_allclose(logits, golden["logits"], atol=1e-4)
    np.testing.assert_allclose(cache["state"], golden["hidden"], atol=1e-4)
    assert not agent.as_player("player_1").state_sites
    assert len(rlinterp.collect(agent, 1, max_steps=9).actions) == 9


def test_the_cook_works_with_unseen_partners_and_its_concepts_are_true():
    agent = rlinterp.load("overcooked-gru")
    truly_held = rlinterp.concept(lambda env: int(env.game["held"][1]), name="truth")
    batched = rlinterp.collect(agent, 4)
    plain = rlinterp.collect(agent, 4, concepts=[*agent.concepts, truly_held])
    assert_same_episodes(batched, plain)
    assert plain.returns.mean() >= 240
    labels = plain.labels
    np.testing.assert_array_equal(labels["partner_held"].values, labels["truth"].masked())
    serving = plain.rewards > 0
    assert {*labels["next_interaction"].masked()[serving]} == {"serve"}
    assert labels["next_square"].values[serving][:, 3, 4].all()  # the hatch


def test_training_makes_a_cook_and_suppliers_that_share_no_weights(tmp_path):
    training.train(tmp_path, steps=256, width=8)
    team = rlinterp.load("overcooked-gru", checkpoint=tmp_path).team
    assert len(team["player_1"].net) == 4
    assert not {*team["player_0"].net.parameters()} & {*team["player_1"].net.parameters()}


def test_the_study_reports_its_claims(tmp_path):
    measured = manual.study("overcooked", tmp_path)
    assert measured["score"] >= 240
    assert measured["sae_variance_explained"] > measured["sae_variance_explained_pca"]
    assert {
        "memory_cost",
        "dish_injection",
        "square_concepts_by_units",
        "feature_edit_locality",
    } <= {*measured.index}
