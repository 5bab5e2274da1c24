import numpy as np
import pytest
import torch
from torch import nn

import known
import rlinterp
from known import PLANTED, CueEnv, Recurrent, cue, planted_circuit


@pytest.fixture(scope="module")
def found():
    return rlinterp.find_circuit(planted_circuit(), steps=200, episodes=100)


def test_the_planted_circuit_is_recovered_with_no_penalty_to_tune(found):
    assert {
        name: [*map(tuple, gate.nonzero().tolist())] for name, gate in found.mask.gates.items()
    } == PLANTED
    assert found.row().success == 1
    assert {("write", "keep"), ("keep", "keep"), ("keep", "policy")} <= {*found.mask.edges}


def test_masks_cannot_cheat(found):
    """The mask is binary, keeps the memory's weight, and beats every control live."""
    masked, whole = found.agent.parameters(), planted_circuit().parameters()
    assert all(((masked[name] == 0) | (masked[name] == whole[name])).all() for name in whole)
    assert masked["keep.weight"][0, 0] == 1
    assert found.provenance["mode"] == "live"
    for control in ("complement", "random", "untrained"):
        assert found.row(control).success < 0.7
    assert found.mask.shuffled().by_layer() == found.mask.by_layer()
    assert found.row("untrained").kept == found.mask.kept


def test_a_loose_tolerance_gives_up_the_task():
    loose = rlinterp.find_circuit(
        planted_circuit(), tolerance=0.9, steps=400, episodes=40, controls="basic"
    )
    assert loose.mask.kept < 4


def test_units_are_masked_whole():
    found = rlinterp.find_circuit(
        planted_circuit(), level="units", steps=200, episodes=60, controls="basic"
    )
    assert found.mask.gates["keep"].nonzero().tolist() == [[0]]
    assert found.row().success == 1


def test_a_masked_lstm_cell_is_silent():
    agent = rlinterp.wrap(Recurrent(nn.LSTM(5, 6, num_layers=2)), CueEnv)
    mask = rlinterp.find_circuit(agent, level="units", steps=1, episodes=8, controls="basic").mask
    gates = {name: torch.ones_like(gate) for name, gate in mask.gates.items()}
    gates["core.l1"][2] = False
    top = rlinterp.collect(rlinterp.Mask("units", gates).apply(agent), 3)["state.0.1"]
    assert (top != 0).any(0).tolist() == [True, True, False, True, True, True]


def test_a_mask_reloads_and_applies_to_another_checkpoint_only(found, tmp_path):
    found.mask.save(tmp_path / "m.safetensors")
    mask, other = rlinterp.load_file(tmp_path / "m.safetensors"), planted_circuit().untrained()
    assert sum(int(w.count_nonzero()) for w in mask.apply(other).parameters().values()) == 4
    with pytest.raises(ValueError, match="another architecture"):
        mask.apply(known.uses_cue())


def test_the_minimal_patch_is_the_one_unit_that_holds_the_cue():
    patch = rlinterp.minimal_patch(planted_circuit(), cue, episodes=120)
    assert (patch.units, patch.flips) == ({"state": [0]}, 1)
    assert patch.needed == {"difference": 1, "attribution": 1}
    assert patch.row("random").flips < 0.2
    assert rlinterp.minimal_patch(known.uses_cue(), cue, episodes=120).size > 1  # it is rotated


def test_attribution_passes_over_a_large_unit_that_nothing_reads():
    agent = planted_circuit()
    agent.net.write.weight.data[1] = torch.tensor([9.0, 0, 0, 0])
    agent.net.policy.weight.data[:, 1] = 0
    assert rlinterp.minimal_patch(agent, cue, episodes=120).needed == {
        "difference": 2,
        "attribution": 1,
    }


@pytest.mark.parametrize("method", ["episode", "paper"])
def test_an_edit_is_permanent_and_stays_within_its_circuit(found, method):
    agent = planted_circuit()
    before = agent.fingerprint()
    edit = rlinterp.edit_weights(agent, cue, circuit=found, method=method, episodes=90)
    assert (edit.success, edit.row("success", "unedited").value, edit.row("neither").value) == (
        1,
        0,
        0,
    )
    assert 0 < edit.changed <= 4
    assert agent.fingerprint() == before
    agent.net.load_state_dict(edit.state_dict())
    assert not rlinterp.collect(agent, 30).successes.any()


def test_episodes_without_a_label_are_watched_for_side_effects():
    def some(env):
        return cue(env) if env.unwrapped.secret else None  # the agent cannot tell these apart

    edit = rlinterp.edit_weights(known.uses_cue(), some, episodes=150, method="paper")
    assert edit.row("others_changed").value == edit.success == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: rlinterp.find_circuit(a, level="unit"), "Did you mean 'units'"),
        (lambda a: rlinterp.find_circuit(a, tolerance=-1), "loss of return"),
        (lambda a: rlinterp.minimal_patch(a, lambda env: env.unwrapped.seen), "one class"),
        (lambda a: rlinterp.minimal_patch(a, cue, outcome=lambda e: 0), "No two episodes"),
        (lambda a: rlinterp.edit_weights(a, lambda env: env.unwrapped.last), "two classes"),
        (lambda a: a.with_parameters({"keep.wieght": np.ones(1)}), "keep.weight"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(known.uses_cue())
