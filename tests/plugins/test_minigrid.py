import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from minigrid.minigrid_env import MiniGridEnv

import manual
import rlinterp
from rlinterp.zoo.dreamer import Dreamer, DreamerConfig
from rlinterp.zoo.dreamer_agent import dreaming, imagine
from rlinterp_minigrid import training
from rlinterp_minigrid.env import CHOICES, TILE

TOP = [2] * 6 + [0, 2]


@pytest.fixture(scope="module")
def dreamer():
    return rlinterp.load("minigrid-dreamerv3")


@pytest.mark.parametrize("name", ["Memory", "SwitchingMemory"])
def test_the_choice_that_follows_the_rule_pays(name, dreamer):
    env = gym.make(f"rlinterp/MiniGrid-{name}-v0").unwrapped
    assert isinstance(env, MiniGridEnv)
    check_env(env, skip_render_check=True)
    for seed in range(24):
        env.reset(seed=seed)
        top, cue, tile = (env.grid.get(*place) for place in (CHOICES[0], (1, 3), TILE))
        matches = top.color == cue.color if tile and tile.color == "blue" else top.type == cue.type
        *_, (image, reward, terminated, _, _) = map(env.step, TOP)
        assert terminated
        assert reward == pytest.approx(matches * (1 - 0.9 * 8 / 150))
        np.testing.assert_array_equal(image, env.get_pov_render(4))  # the cache is true


def test_concepts_are_labelled_only_when_they_can_be_known():
    agent = rlinterp.load("minigrid-dreamerv3", task="switching")
    labels = rlinterp.collect(agent, 1, concepts=agent.concepts, force=TOP)[0].labels
    firsts = {name: int(own.mask.reshape(8, -1)[:, 0].argmin()) for name, own in labels.items()}
    assert firsts == {
        "cue_shape": 1,
        "cue_colour": 1,
        "rule": 4,
        "correct_side": 7,
        "position": 0,
        "heading": 0,
    }


@pytest.mark.parametrize("run", range(3))
@pytest.mark.parametrize(
    ("name", "task"), [("dreamerv3", "memory"), ("dreamerv3", "switching"), ("lstm", "memory")]
)
def test_shipped_agents_succeed_and_need_their_memory(name, task, run):
    agent = rlinterp.load(f"minigrid-{name}", task=task, run=run)
    assert rlinterp.collect(agent, 100).successes.mean() >= 0.97
    assert rlinterp.collect(agent, 60, memoryless=True, max_steps=30).successes.mean() < 0.65


def test_latent_noise_belongs_to_the_episode(dreamer):
    assert rlinterp.check_agent(dreamer)
    many, one = rlinterp.collect(dreamer, 5), rlinterp.collect(dreamer, [3])
    np.testing.assert_array_equal(many[3]["state.z"], one["state.z"])


def test_imagined_episodes_are_probed_edited_and_decoded(dreamer):
    dreamt = imagine(dreamer, 120, concepts=["cue_shape"], horizon=6)
    real = rlinterp.collect(dreamer, 120, max_steps=7)
    assert dreamt.mode == "imagined"
    assert np.abs(dreamt[0].observations[:5].astype(float) - real[0].observations[:5]).mean() < 8
    assert rlinterp.probe(dreamt, "cue_shape", controls="basic").score > 0.95
    wiped = imagine(dreamer, 4, edits=rlinterp.Edit.ablate("state.h", steps=2))
    assert not wiped[0]["state.h"][2].any()
    assert (wiped[0].observations[2] != real[0].observations[2]).any()
    sweep = rlinterp.look_ahead(
        dreamer, "position", site="state.h", imagined=imagine(dreamer, 20, horizon=4, seed=1)
    )
    np.testing.assert_allclose(sweep.table.query("source == 'agent'").lead, range(5), atol=0.3)
    with pytest.raises(TypeError, match="Only a Dreamer"):
        dreaming(rlinterp.load("minigrid-lstm"))


def test_the_circuit_search_runs_on_the_lstm():
    found = rlinterp.find_circuit(
        rlinterp.load("minigrid-lstm"), steps=80, episodes=40, controls="basic"
    )
    assert found.mask.kept < 0.3 * found.mask.total
    assert found.row().success > 0.9 > found.row("random").success


def test_a_dreamerv3_torch_checkpoint_loads(tmp_path):
    """The names and layouts are those that its source gives its modules."""
    net = Dreamer(
        DreamerConfig((64, 64, 3), 3, 16, 2, 32, 8, 2, channels=2, gain=1.0, bins=255, limit=20.0)
    )
    names = {
        "mixer": "_wm.dynamics._img_in_layers",
        "gru.linear": "_wm.dynamics._cell.layers.GRU_linear",
        "gru.norm": "_wm.dynamics._cell.layers.GRU_norm",
        "prior.3": "_wm.dynamics._imgs_stat_layer",
        "prior": "_wm.dynamics._img_out_layers",
        "posterior.3": "_wm.dynamics._obs_stat_layer",
        "posterior": "_wm.dynamics._obs_out_layers",
        "decoder.0": "_wm.heads.decoder._cnn._linear_layer",
    }
    for i in range(11):
        norm = ".norm" * (i % 3 == 1)
        names[f"encoder.{i}"] = f"_wm.encoder._cnn.layers.{i}{norm}"
        names[f"decoder.{i + 2}"] = f"_wm.heads.decoder._cnn.layers.{i}{norm}"
    for ours, theirs in {
        "actor": "_task_behavior.actor",
        "critic": "_task_behavior.value",
        "reward": "_wm.heads.reward",
        "continuation": "_wm.heads.cont",
    }.items():
        title = theirs.split(".")[-1].title()
        names[f"{ours}.6"] = f"{theirs}.mean_layer"
        names |= {
            f"{ours}.{3 * i + j}": f"{theirs}.layers.{title}_{kind}{i}"
            for i in (0, 1)
            for j, kind in enumerate(("linear", "norm"))
        }
    saved = {"_wm._orig_mod.dynamics.W": net.start[None], "_expl_behavior.unused": torch.ones(1)}
    for key, weight in list(net.state_dict().items())[1:]:
        prefix = next(prefix for prefix in names if key.startswith(f"{prefix}."))
        turned = (
            weight.unflatten(0, (16, 16)).transpose(0, 1).flatten(0, 1)
            if prefix == "decoder.0"
            else weight
        )
        saved[names[prefix] + key.removeprefix(prefix)] = turned
    torch.save({"agent_state_dict": saved}, tmp_path / "latest.pt")
    loaded = rlinterp.load("minigrid-dreamerv3", checkpoint=tmp_path / "latest.pt").net
    assert loaded.config == net.config
    torch.testing.assert_close(loaded.state_dict(), net.state_dict())


@pytest.mark.parametrize(
    ("agent", "train", "options"),
    [
        ("dreamerv3", training.train_dreamer, {"prefill": 200, "width": 8}),
        ("lstm", training.train_lstm, {"width": 4}),
    ],
)
def test_training_resumes(agent, train, options, tmp_path):
    prints = []
    for steps in (1230, 1300):
        train(tmp_path, steps=steps, **options)
        prints.append(rlinterp.load(f"minigrid-{agent}", checkpoint=tmp_path).fingerprint())
    assert prints[0] != prints[1]
    with pytest.raises(ValueError, match="not a switching"):
        train(tmp_path, task="switching")


def test_the_study_reports_its_claims(tmp_path):
    measured = manual.study("minigrid", tmp_path)
    assert measured["memory_success"] > 0.95 > 0.75 > measured["memory_success_wiped"]
    assert measured["patch_units"] < measured["patch_units_lstm"]
    assert {"circuit_weights", "memory_edit", "switching_edit_unmasked_paper_loss"} <= {
        *measured.index
    }
    assert measured.index.str.endswith("_steps_masked").any()
