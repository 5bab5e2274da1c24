"""Against outputs of the authors' own networks and labeler."""

import argparse
import json
from collections import deque

import msgpack
import numpy as np
import pytest
import torch

import rlinterp
from rlinterp import Edit, trees
from rlinterp.zoo.drc_formats import read_flax
from rlinterp_sokoban.agent import far_pixels


class Buffer:
    """Like the objects beside the published weights. Unpickling it would fail the test."""

    def __init__(self):
        self.returns, self.recent = np.arange(4.0), deque([np.float32(1), 2])

    def __setstate__(self, state):
        raise AssertionError("code from the checkpoint ran")


def weights_of(golden):
    return {
        key.removeprefix("weights/"): golden[key] for key in golden if key.startswith("weights/")
    }


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)


def play(checkpoint, golden, actions, **options):
    agent = rlinterp.load("sokoban-drc", checkpoint=checkpoint, levels=["\n".join(golden["board"])])
    sites = ["state*", "layers.?.c", "value"]
    return rlinterp.collect(agent, 1, sites=sites, force=list(actions), max_steps=6, **options)[0]


def final(episode, leaf):
    return np.stack([episode[f"state.{layer}.{leaf}"][-1] for layer in range(3)])


@pytest.fixture
def bush(reference_data, tmp_path):
    golden, path = (
        np.load(reference_data / "sokoban" / "golden_bush_drc.npz"),
        tmp_path / "ckp_actor_realstep250m.tar",
    )
    weights = {name: torch.tensor(value) for name, value in weights_of(golden).items()}
    extras = {
        "ret_buffers": {"re": Buffer()},
        "flags": argparse.Namespace(name="x"),
        "step": np.int64(3),
    }
    torch.save({"actor_net_state_dict": weights | {"unused": torch.ones(1)}, **extras}, path)
    return golden, path


def test_bush_checkpoints_match(bush):
    golden, path = bush
    episode = play(path, golden, golden["actions"])
    close(episode.observations, golden["obs"])
    close(episode.policy, golden["logits"])
    close(episode["value"][:, 0], golden["values"])
    close(final(episode, "h"), golden["final_h"])
    close(final(episode, "c"), golden["final_c"])
    close(
        [[episode[f"layers.{d}.c@{n}"][0] for d in range(3)] for n in range(3)],
        golden["first_step_c"],
    )


def test_an_edit_to_the_cell_state_is_the_authors_intervention(bush):
    golden, path = bush
    edit = Edit.add(
        f"state.{golden['steer_layer']}.c", golden["steer_vector"], squares=golden["steer_squares"]
    )
    episode = play(path, golden, golden["actions"], edits=[edit])
    close(episode.policy, golden["steer_logits"])
    close(final(episode, "c"), golden["steer_final_c"])


def test_ticks_follow_the_files_name_and_a_truncated_file_is_named(bush):
    path = bush[1].rename(bush[1].with_name("ckp_actor_realstep100m_d3t9.tar"))
    assert rlinterp.load("sokoban-drc", checkpoint=path).net.config.ticks == 9
    for size in (100_000, 0):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(ValueError, match=r"d3t9\.tar is truncated"):
            rlinterp.load("sokoban-drc", checkpoint=path)


@pytest.mark.parametrize("old_style", [False, True])
def test_far_checkpoints_match(reference_data, tmp_path, old_style):
    golden, tree = np.load(reference_data / "sokoban" / "golden_far_drc.npz"), {}
    for name, value in weights_of(golden).items():
        *parents, last = name.split("/")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        if old_style and "fence" in name:
            value = np.repeat(value / 32, 32, 2)
        value = value if old_style else np.stack([value, 0 * value])
        node[last] = msgpack.ExtType(1, msgpack.packb((value.shape, "float32", value.tobytes())))
    config = {"net": json.loads(str(golden["net_cfg_json"]))}
    (tmp_path / "cfg.json").write_text(json.dumps(config if old_style else {"cfg": config}))
    (tmp_path / "model").write_bytes(msgpack.packb({"step": 1, "params": tree, "opt_state": {}}))
    episode = play(tmp_path, golden, golden["actions"] + 1)
    close(far_pixels(torch.tensor(episode.observations)), golden["obs"] / 255)
    close(episode.policy[:, 1:], golden["logits"])
    close(episode["value"][:, 0], golden["values"])
    close(final(episode, "h").transpose(0, 2, 3, 1), golden["final_h"])
    close(final(episode, "c").transpose(0, 2, 3, 1), golden["final_c"])
    (tmp_path / "model").write_bytes(golden["msgpack_example"].tobytes())
    leaves = trees.leaves(read_flax(tmp_path / "model")).values()
    assert [x.tolist() for x in leaves if np.ndim(x) == 3] == [[[[0, 1, 2], [3, 4, 5]]]]
    (tmp_path / "model").write_bytes(golden["msgpack_example"].tobytes()[:50])
    with pytest.raises(ValueError, match="model is truncated"):
        rlinterp.load("sokoban-drc", checkpoint=tmp_path)


def test_rules_and_labels_match(reference_data):
    trajectories = json.loads(
        (reference_data / "sokoban" / "golden_sokoban_labels.json").read_text()
    )["trajectories"]
    for golden in trajectories:
        agent = rlinterp.load("sokoban-drc", levels=["\n".join(golden["board"])])
        actions, names = (
            [int(a) for a in golden["actions"]],
            [*golden["labels"], "box_push", "agent_approach", "action_in_2"],
        )
        episodes = rlinterp.collect(
            agent, 1, sites=[], concepts=names, force=actions, max_steps=len(actions)
        )
        close(episodes.rewards, golden["rewards"])
        assert episodes.successes[0] == golden["solved"]
        assert (
            "".join(map(str, episodes[0].final_observation.argmax(0).ravel()))
            == golden["final_observation"]
        )
        labels = {name: own.values for name, own in episodes.labels.items()}
        for name, rows in golden["labels"].items():
            # Where the reference guesses the last move wrongly, we use the real one.
            expected = not (golden["reference_artefact"] and name.startswith("agent"))
            assert (["".join(map(str, row.ravel())) for row in labels[name]] == rows) == expected
        for name in ("box_push", "agent_approach"):
            np.testing.assert_array_equal(labels[name], labels[f"{name}_direction"] > 0)
        assert labels["action_in_2"][:-2].tolist() == actions[2:]


def test_the_authors_resnet_matches(reference_data, tmp_path):
    golden = np.load(reference_data / "sokoban" / "golden_bush_resnet.npz")
    weights = {name: torch.tensor(value) for name, value in weights_of(golden).items()}
    torch.save({"actor_net_state_dict": weights}, tmp_path / "resnet.tar")
    agent = rlinterp.load("sokoban-drc", checkpoint=tmp_path / "resnet.tar")
    logits, cache = agent.run_with_cache(golden["obs"][:, None], "value")
    close(logits[:, 0], golden["logits"])
    close(cache["value"].flatten(), golden["values"])


@pytest.mark.parametrize(("layers", "ticks"), [(1, 9), (9, 1)])
def test_the_authors_other_drcs_load_by_their_keys_and_name(bush, tmp_path, layers, ticks):
    weights = {name: torch.tensor(value) for name, value in weights_of(bush[0]).items()}
    first = {name: w for name, w in weights.items() if name.startswith("core.layers.0.")}
    weights = {name: w for name, w in weights.items() if not name.startswith("core.layers.")}
    weights |= {k.replace(".0.", f".{d}.", 1): w for d in range(layers) for k, w in first.items()}
    torch.save({"actor_net_state_dict": weights}, path := tmp_path / f"ckp_d{layers}t{ticks}.tar")
    agent = rlinterp.load("sokoban-drc", checkpoint=path)
    assert (len(agent.state_sites), agent.anatomy.calls("state.0.c")) == (2 * layers, ticks)
