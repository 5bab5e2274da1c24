import numpy as np
import pytest
import torch

import known
import rlinterp
from known import CueEnv, Wired, cue, pattern, remembers_squares, uses_cue
from rlinterp import Edit, collect, direction, investigate, patch, steer, wrap
from rlinterp.causal.controls import randomised, turned_aside


def cosine(a, b):
    a = a.numpy()
    return float(np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b))


@pytest.mark.parametrize("greedy", [True, False])
@pytest.mark.parametrize(
    ("make", "represented", "used"),
    [
        (known.uses_cue, True, True),
        (known.ignores_cue, True, False),
        (known.reflects_observation, False, False),
        (known.planted_circuit, True, True),
    ],
)
def test_investigate_is_right_on_every_known_agent(make, represented, used, greedy):
    verdict = investigate(make(lambda: CueEnv(shown=2), greedy=greedy), cue, episodes=300)
    assert verdict.represented is represented
    assert verdict.used is used
    assert verdict.forms_at == (2 if represented else None)


def test_investigate_tells_apart_two_things_in_one_memory():
    assert investigate(known.ignores_cue(), lambda env: env.distractor, episodes=200).used
    assert not investigate(uses_cue(), lambda env: env.distractor, episodes=200).used


@pytest.mark.parametrize("reads", [0, 1])
def test_investigate_works_where_the_state_cannot_be_changed_within_a_step(reads):
    def step(net, obs, state):
        state = state + obs[:, :2] if obs.isfinite().all() else state
        return torch.stack([-state[:, reads], state[:, reads]], 1), state

    agent = wrap(torch.nn.Module(), CueEnv, step=step, initial_state=lambda _, n: torch.zeros(n, 2))
    assert investigate(agent, cue, episodes=200).used is (reads == 0)


@pytest.mark.parametrize("flat", [False, True])
def test_a_per_square_concept_is_found_used(flat):
    assert investigate(remembers_squares(flat), pattern, episodes=200).used


@pytest.mark.parametrize("method", ["means", "probe", "learned"])
def test_directions_are_in_the_sites_own_units(method):
    net, scale = Wired(0), torch.logspace(-0.5, 0.5, 8)
    net.write.weight.data *= scale[:, None]
    net.keep.weight.data *= scale[:, None] / scale
    net.policy.weight.data /= scale
    agent = wrap(net, CueEnv)
    found = direction(agent, cue, method=method, episodes=300)
    assert len(found.subspace) == 1
    if method == "means":  # points where the cue is written
        assert cosine(found.vectors[0, 1], net.axes[0] * scale.numpy()) > 0.95
    if method == "probe":  # reads it from raw activations
        episodes = collect(agent, 50, seed=1, concepts=[cue])
        read = episodes["state"] @ found.vectors[0, 1].numpy()
        assert np.corrcoef(read, episodes.labels["cue"].values)[0, 1] > 0.98
    assert all(
        episode.actions[-1] == 1
        for episode in collect(agent, 40, edits=[found.add(1, dose=6, steps=1)])
    )


def test_the_best_direction_to_read_is_not_the_best_to_write():
    """The cue is stored twice. The clean copy is ignored, and the noisy one drives the action."""

    def step(net, obs, state):
        written = torch.stack([obs[:, 0], obs[:, 0] + 0.15 * obs[:, 2], obs[:, 1]], 1)
        state = net(state + written * torch.tensor([10, 1, 1]))
        return 3 * torch.stack([-state[:, 1], state[:, 1]], 1), state

    agent = wrap(
        torch.nn.Identity(), CueEnv, step=step, initial_state=lambda _, n: torch.zeros(n, 3)
    )
    result = patch(agent, cue, episodes=300)
    assert set(result.tried.method) >= {"means", "probe"}
    assert result.used
    assert result.effect > 0.9


def test_a_learned_subspace_does_not_claim_another_variables_effect():
    result = patch(known.ignores_cue(), cue, methods=["learned"], episodes=300)
    assert result.direction.method == "learned"
    assert not result.used


def chose_right(episode):
    return episode.actions[-1] == 1


def test_steering_is_judged_beside_no_edit_and_random_directions():
    agent = known.planted_circuit()
    edits = {
        "cue": direction(agent, cue).add(1, steps=1),
        "junk": Edit.add("state", 1.0, units=[9], steps=1),
    }
    result = steer(agent, edits, chose_right, doses=[0.5, 2, 4], episodes=300)
    assert (result.best_edit, result.best_dose, result.success, result.works) == ("cue", 2, 1, True)
    assert result.provenance["episodes"] == 200  # the other hundred chose the dose
    assert 0.4 < result.row("none").success < 0.6
    assert result.row("random").success < 0.65
    assert result.row().return_change == pytest.approx(result.row("none").success - 1)
    assert not steer(agent, edits["junk"], chose_right, doses=[4], episodes=100).works


def test_controls_have_the_norm_of_the_edit():
    rng, agent = np.random.default_rng(0), remembers_squares()
    control = randomised(agent, Edit.add("state", [3, 4], strength=2, squares=[(0, 1)]), rng)
    assert control.value[:, 0, 1].norm() == pytest.approx(10)
    assert control.value.norm() == pytest.approx(10)
    subspace, changes = (
        torch.eye(6)[:2],
        torch.randn(5, 6, 3, 4) * (torch.arange(6) < 2)[:, None, None],
    )
    aside = turned_aside(changes, subspace, False, rng)
    torch.testing.assert_close(aside.norm(dim=1), changes.norm(dim=1))
    assert not aside[:, :2].any()


@pytest.mark.parametrize("flat", [False, True])
def test_a_per_square_direction_acts_at_its_own_square(flat):
    agent = remembers_squares(flat)
    found = direction(agent, pattern, episodes=300)
    own, other = (
        collect(agent, 40, edits=[found.add(1, 2, [square], steps=0)])
        for square in ((1, 2), (0, 0))
    )
    assert own.actions.all()
    assert 0.3 < other.actions.mean() < 0.7


def test_a_direction_learns_to_cause_a_demonstrated_behaviour():
    agent = uses_cue()
    wrong = direction(agent, lambda env: env.distractor).with_norm(2)
    shown = collect(agent, 32, force=[1] * 8)
    learned = rlinterp.learn_direction(agent, wrong, shown, lambda d, episode: [d.add(1, steps=0)])
    assert cosine(learned.vectors[0, 1], agent.net.axes[0]) > 0.95
    assert learned.vectors[0, 1].norm() == pytest.approx(2)
    assert all(parameter.grad is None for parameter in agent.net.parameters())


def test_attribution_finds_the_moment_of_the_cue_and_adds_up():
    agent = uses_cue(lambda: CueEnv(shown=2))
    result = rlinterp.attribute(agent, collect(agent, 1)[0])
    seen = result.values["observation"]
    assert seen[2, 0] == pytest.approx(3, abs=1e-3)
    assert np.abs(seen).sum() == pytest.approx(result.total, abs=1e-3)
    np.testing.assert_allclose(result.values["state"].sum(1)[1:4], [0, 3, 3], atol=1e-3)
    curved = wrap(known.Recurrent(torch.nn.LSTM(5, 6)), CueEnv)
    result = rlinterp.attribute(curved, collect(curved, 1)[0], step=3, resolution=128)
    assert result.values["observation"].sum() == pytest.approx(result.total, rel=0.03)


def test_a_subspace_that_only_carries_the_action_is_not_credited_to_the_concept():
    """No two episodes share this concept, so there is no donor that agrees to expose the search."""

    class Wanders(CueEnv):
        def reset(self, **options):
            self.total = 0.0
            return super().reset(**options)

        def observe(self):
            obs = super().observe()
            self.total += float(obs[2])
            return obs

    net = Wired(reads=0, units=4, rotate=False)
    net.write.weight.data[2] = torch.eye(4)[2]
    net.keep.weight.data[2] = torch.eye(4)[2]
    result = patch(wrap(net, Wanders), lambda env: env.total, episodes=300)
    learned = result.tried.set_index("method").loc["learned"]
    assert learned.score < 0.5
    assert result.direction.method != "learned"
    assert not result.used
