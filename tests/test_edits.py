import numpy as np
import pytest
from torch import nn

import known
import rlinterp
from known import CueEnv, Recurrent, assert_same_episodes, remembers_squares, uses_cue
from rlinterp import Edit, Seen, collect, replay, wrap


def change(agent, edits, site, episodes=4):
    """What the edits add at a site, in a world where actions change no observation."""
    edited = collect(agent, episodes, sites=[site], edits=edits, batch_size=3)
    return edited, edited[site] - collect(agent, episodes, sites=[site], batch_size=3)[site]


@pytest.mark.parametrize("greedy", [True, False])
@pytest.mark.parametrize("site", ["state.0", "state.1", "core.forget", "prev_state.1", "head"])
def test_a_zero_strength_edit_reproduces_the_episodes_exactly(site, greedy):
    agent = wrap(Recurrent(nn.LSTM(5, 6)), "CartPole-v1", greedy=greedy)
    edits = [Edit.add(site, 3.0, strength=0), Edit.set(site, 3.0, strength=0)]
    assert_same_episodes(collect(agent, 8), collect(agent, 8, edits=edits), atol=0)


def test_units_and_steps_are_chosen_and_edits_compose_in_order():
    edits = [
        Edit.add("write", [1, 2], units=[0, 5], steps=range(1, 3)),
        Edit.add("write", 10, units=[5], steps=2),
    ]
    played, added = change(uses_cue(), edits, "write")
    expected = np.zeros_like(added)
    expected[np.isin(played.step_of_row, [1, 2]), 0] = 1
    expected[played.step_of_row == 1, 5], expected[played.step_of_row == 2, 5] = 2, 12
    np.testing.assert_allclose(added, expected, atol=1e-5)
    played, _ = change(uses_cue(), [Edit.set("write", 4), Edit.add("write", 1)], "write")
    assert (played["write"] == 5).all()


def test_an_addition_stays_in_the_memory_at_its_squares():
    played, added = change(
        remembers_squares(), [Edit.add("state", [1, 2], squares=[(0, 1)])], "state"
    )
    np.testing.assert_allclose(
        added[:, :, 0, 1], (played.step_of_row[:, None] + 1) * [1, 2], atol=1e-5
    )
    assert np.count_nonzero(added) == added[:, :, 0, 1].size


def test_ticks_are_chosen():
    def step(net, obs, state):
        for _ in range(3):
            state = net(state + 1)
        return obs[:, :2], state

    agent = wrap(
        nn.Identity(), CueEnv, step=step, initial_state=lambda _, n: known.torch.zeros(n, 1)
    )
    for edit, total in (
        (Edit.add("state", 10), 33),
        (Edit.add("state@1", 10), 13),
        (Edit.add("state", 10, ticks=[0, -1]), 23),
    ):
        assert collect(agent, 1, edits=[edit])["state"][0, 0] == total


def test_each_episode_of_a_batch_has_its_own_edits():
    edits = [
        [Edit.add("write", 1)],
        [],
        [Edit.add("write", 2), Edit.add("write", 5)],
        [Edit.add("keep", 0)],
    ]
    played, added = change(uses_cue(), edits, "write")
    np.testing.assert_allclose(
        added[:, 0], np.array([1, 0, 7, 0])[played.episode_of_row], atol=1e-5
    )
    with pytest.raises(ValueError, match="3 lists"):
        collect(uses_cue(), 3, edits=edits)


@pytest.mark.parametrize(
    "until", [lambda env: env.t == 2, Seen(np.array([True, False, False, False]))]
)
def test_an_edit_stops_for_good_once_its_condition_holds(until):
    played, added = change(
        uses_cue(lambda: CueEnv(shown=2)), [Edit.add("write", 1, until=until)], "write"
    )
    np.testing.assert_allclose(added[:, 0], played.step_of_row < 2, atol=1e-5)


def test_patching_from_another_episode_transfers_its_choice():
    agent = uses_cue()
    episodes = collect(agent, 12)
    donor = next(e for e in episodes if e.actions[0] == 1)
    assert (
        collect(agent, 12, edits=[Edit.patch("state", donor, steps=1)])
        .actions[episodes.step_of_row > 0]
        .all()
    )
    cue_only = Edit.patch("state", donor, subspace=known.torch.tensor(agent.net.axes[:1]))
    _, added = change(agent, [cue_only], "state", 12)
    np.testing.assert_allclose(added @ agent.net.axes[1:].T, 0, atol=1e-5)


def test_ablating_the_planted_unit_and_no_other_breaks_the_task():
    agent = known.planted_circuit()
    assert collect(agent, 100, edits=[Edit.ablate("state", units=[0])]).returns.mean() < 0.7
    assert collect(agent, 100, edits=[Edit.ablate("state", units=range(1, 32))]).returns.mean() == 1
    kept = {}
    for name, entries in known.PLANTED.items():
        weight, index = agent.net.get_parameter(name).detach(), tuple(zip(*entries, strict=True))
        kept[name] = weight * 0
        kept[name][index] = weight[index]
    assert collect(agent.replace(weights=kept), 100).returns.mean() == 1


def test_forced_actions_replace_the_agents_while_the_network_runs():
    agent = uses_cue()
    free, forced = collect(agent, 6), collect(agent, 6, force=[1, None, 0])
    assert all(
        e.actions[:3].tolist() == [1, f.actions[1], 0] for e, f in zip(forced, free, strict=True)
    )
    np.testing.assert_array_equal(forced["state"], free["state"])
    with pytest.raises(ValueError, match="forced action 7"):
        collect(agent, 1, force=[7])


def test_a_replay_is_never_passed_off_as_behaviour():
    agent = uses_cue()
    live = collect(agent, 60)
    edit = Edit.add("policy", [99, 0])
    fed = replay(agent, live, edits=[edit])
    assert (fed.mode, live.mode) == ("replayed", "live")
    assert not fed.policy.argmax(1).any()
    assert fed.returns.mean() == 1 > collect(agent, 60, edits=[edit]).returns.mean()
    with pytest.raises(ValueError, match="live play"):
        rlinterp.patch(fed, known.cue)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Edit.add("state", 1, steps=99), "never applied"),
        (Edit.add("state", 1, ticks=4), "never applied"),
        (Edit.add("state", [1, 2, 3]), r"shape \(3,\), but state has shape \(8,\)"),
        (Edit.add("state", 1, units=[8]), "outside state"),
        (Edit.add("state", 1, squares=[(0, 0)]), "spatial"),
        (Edit.add("*", 1), "Name one site"),
    ],
)
def test_an_edit_that_cannot_apply_is_an_error(edit, message):
    with pytest.raises(ValueError, match=message):
        collect(uses_cue(), 2, edits=[edit])


def test_edits_save_and_reload(tmp_path):
    agent, path = uses_cue(), tmp_path / "edits.safetensors"
    edits = [
        Edit.add("state", np.arange(8), steps=range(1, 9), until=Seen(np.eye(4, dtype=bool)[3])),
        Edit.ablate("keep", units=range(2), steps={1, 3}),
    ]
    rlinterp.save_file(path, edits)
    with pytest.raises(TypeError, match="never code"):
        Edit.add("state", 1, until=lambda env: True).save(path)
    assert_same_episodes(
        collect(agent, 5, edits=edits), collect(agent, 5, edits=rlinterp.load_file(path)), atol=0
    )
