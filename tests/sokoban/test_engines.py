"""The engines that know no game, on the shipped DRC."""

import numpy as np

import rlinterp


def test_a_circuit_of_channels_is_searched_for():
    agent = rlinterp.load("sokoban-drc")
    found = rlinterp.find_circuit(
        agent,
        level="units",
        steps=20,
        horizon=2,
        episodes=4,
        tolerance=5,
        max_steps=8,
        controls="basic",
    )
    assert found.mask.gates["layers.1.recurrent"].shape == (128,)
    assert found.mask.kept < found.mask.total
    assert ("encoder", "layers.0.drive") in found.mask.edges


def test_an_sae_of_the_cell_state_has_a_vector_for_each_square():
    agent = rlinterp.load("sokoban-drc")
    found = rlinterp.train_sae(
        agent, "state.1.c", latents=128, active=8, steps=400, episodes=24, controls="basic"
    )
    assert found.row("variance_explained").value > max(
        0.85, found.row("variance_explained", "pca").value
    )
    assert found.match("box_push_direction").table.query("source == 'sae'").f1.mean() > 0.4
    top = found.top(feature := int(found.features.largest.idxmax())).iloc[0]
    assert top.frame.shape == (320, 320, 3)
    edit = found.sae.set(feature, 50.0, squares=[(2, 3)])
    before, after = (
        rlinterp.collect(agent, 1, edits=e, max_steps=1)["state.1.c"] for e in ([], edit)
    )
    assert np.argwhere((before != after)[0].any(0)).tolist() == [[2, 3]]


def test_channels_last_activations_come_back_from_disk_as_they_were(monkeypatch):
    agent = rlinterp.load("sokoban-drc")
    held = rlinterp.collect(agent, 3, max_steps=4)["state.1.c"]
    monkeypatch.setattr("rlinterp.rollout.activations.MAX_BYTES", 1)
    spilled = rlinterp.collect(agent, 3, max_steps=4)["state.1.c"]
    assert not isinstance(spilled, np.ndarray)
    np.testing.assert_array_equal(spilled[:], held)
    assert (spilled.min(), spilled.subset([0]).max()) == (held.min(), held[0].max())
