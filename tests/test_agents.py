from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical

import rlinterp
from known import CueEnv, Recurrent, Wired, assert_same_episodes, cue, uses_cue
from rlinterp import Edit, check_agent, collect, probe, wrap


def batch_independent(agent):
    alone = collect(agent, 7, batch_size=1)
    for size in (2, 3, 7):
        assert_same_episodes(alone, collect(agent, 7, batch_size=size))
    return alone


def test_two_histories_that_end_alike_give_different_states():
    agent = wrap(Recurrent(nn.GRU(5, 6)), CueEnv)
    obs = torch.zeros(2, 2, 4)
    obs[0, 0] = 1
    state = agent.run_with_cache(obs, "state")[1]["state"][-1]
    assert not torch.allclose(state[0], state[1])


def test_stacked_layers_reset_along_the_batch_even_when_as_many_as_episodes():
    agent = wrap(Recurrent(nn.LSTM(5, 6, num_layers=2)), CueEnv)
    assert agent.state_sites == ["state.0.0", "state.0.1", "state.1.0", "state.1.1"]
    batch_independent(agent)


@pytest.mark.parametrize("through_none", [False, True])
def test_a_learned_initial_state_is_used_on_every_episode(through_none):
    class Learned(Recurrent):
        def forward(self, obs, state=None):
            return super().forward(obs, self.h0.expand(len(obs), -1) if state is None else state)

    net = Learned(nn.GRUCell(5, 6))
    net.h0 = nn.Parameter(torch.randn(1, 6))
    start = None if through_none else lambda net, batch: net.h0.expand(batch, -1)
    for episode in batch_independent(wrap(net, CueEnv, initial_state=start)):
        expected = net(torch.tensor(episode.observations[:1]))[1].detach()
        np.testing.assert_allclose(episode["state"][:1], expected, atol=1e-6)


def test_nan_in_one_episode_does_not_reach_the_next():
    def step(net, obs, state):
        return net(obs), torch.where(obs[:, 3:] > 0, torch.nan, state + 1)

    agent = wrap(nn.Linear(4, 2), CueEnv, step=step, initial_state=lambda _, n: torch.zeros(n, 1))
    episodes = collect(agent, 6, batch_size=2)
    assert all(episode["state"][0] == 1 and np.isnan(episode["state"][-1]) for episode in episodes)
    with pytest.raises(
        ValueError, match=r"state has NaN or infinity, first at step \d of episode 0"
    ):
        probe(agent, cue, episodes=20)


def test_a_nan_policy_is_an_error():
    agent = uses_cue()
    agent.net.policy.weight.data[0, 0] = torch.nan
    with pytest.raises(ValueError, match="step 0 of episode 0: the network gave NaN"):
        collect(agent, 2)


def test_previous_action_and_reward_are_fed_and_cleared():
    class Paying(CueEnv):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, self.t + 0.5, *rest

    class Meta(nn.Linear):
        def forward(self, obs, state, prev_action, prev_reward):
            return super().forward(obs) + torch.tensor([0, 9]), torch.stack(
                [prev_action, prev_reward], 1
            )

    agent = wrap(Meta(4, 2), Paying)
    episodes = batch_independent(agent)
    for episode in episodes:
        np.testing.assert_array_equal(episode["state"][:, 0], [0, *episode.actions[:-1]])
        np.testing.assert_array_equal(episode["state"][:, 1], [0, *episode.rewards[:-1]])
    fed = agent.run_with_cache(episodes[1], "state")[1]["state"][:, 0]
    np.testing.assert_array_equal(fed, episodes[1]["state"])


def test_the_state_may_be_any_nesting():
    @dataclass
    class Carry:
        h: torch.Tensor
        extra: dict

    def step(net, obs, state):
        logits, h = net(obs, state.h)
        return Categorical(logits=logits), Carry(
            h, {"count": state.extra["count"] + 1, "none": None}
        )

    def start(net, n):
        return Carry(torch.zeros(n, 8), {"count": torch.zeros(n, dtype=torch.int64), "none": None})

    agent = wrap(Wired(0), CueEnv, step=step, initial_state=start)
    assert agent.state_sites == ["state.h", "state.extra.count"]
    assert batch_independent(agent).returns.mean() == 1


class KeepsState(Recurrent):
    hidden = None

    def forward(self, obs):
        self.last_logits, self.hidden = super().forward(obs, self.hidden)
        return self.last_logits


class KeepsBuffer(Recurrent):
    def __init__(self, core):
        super().__init__(core)
        self.register_buffer("hidden", torch.ones(16, 6))

    def reset_state(self, batch):
        self.hidden = torch.zeros(batch, 6)

    def forward(self, obs):
        logits, hidden = super().forward(obs, self.hidden)
        self.hidden.copy_(hidden)
        return logits


@pytest.mark.parametrize(
    ("kind", "core"), [(KeepsState, nn.GRUCell), (KeepsState, nn.LSTM), (KeepsBuffer, nn.GRUCell)]
)
def test_state_kept_on_self_is_taken_over(kind, core):
    net = kind(core(5, 6))
    twin = Recurrent(net.core)
    twin.encoder, twin.head, before = net.encoder, net.head, net.hidden
    agent = wrap(net, CueEnv)
    assert all(site.startswith("state.hidden") for site in agent.state_sites)
    np.testing.assert_allclose(
        batch_independent(agent).policy, collect(wrap(twin, CueEnv), 7).policy, atol=1e-6
    )
    assert not collect(agent, 2, sites=["head.in"], edits=[Edit.ablate(agent.state_sites[0])])[
        "head.in"
    ].any()
    assert net.hidden is before
    assert before is None or (before == 1).all()


def test_a_reset_method_that_means_the_weights_does_no_harm():
    class Resets(KeepsState):
        def reset(self):
            self.hidden = None
            self.head.reset_parameters()

    net = Resets(nn.GRUCell(5, 6))
    weight = net.head.weight.clone()
    batch_independent(wrap(net, CueEnv))
    assert torch.equal(net.head.weight, weight)


def test_a_stale_memory_on_self_is_refused():
    net = KeepsState(nn.GRUCell(5, 6))
    net(torch.ones(1, 4))
    with pytest.raises(ValueError, match="reset_state"):
        wrap(net, CueEnv)


NOISES = {
    "randn_like": lambda h: h + torch.randn_like(h),
    "time first": lambda h: h + torch.rand(1, len(h), 6)[0],
    "categorical": lambda h: h + Categorical(logits=h.view(-1, 2, 3)).sample().repeat(1, 3),
    "gumbel": lambda h: nn.functional.gumbel_softmax(h, hard=True),
    "shared": lambda h: h + torch.randn(6),
}


@pytest.mark.parametrize("name", NOISES)
def test_a_network_that_samples_gets_noise_from_the_episodes_seed(name):
    def step(net, obs, state):
        logits, state = net(obs, state)
        return logits, NOISES[name](state)

    agent = wrap(Recurrent(nn.GRUCell(5, 6)), lambda: CueEnv(noise=0), step=step)
    assert agent.noise.serial == (name == "shared")
    generator = torch.get_rng_state()
    alone = batch_independent(agent)
    assert torch.equal(generator, torch.get_rng_state())
    assert_same_episodes(alone, collect(agent, 7, edits=[Edit.add("head", 1, strength=0)]))
    assert len({episode["state"][:4].tobytes() for episode in alone}) == 7


def test_a_random_initial_state_follows_the_seed():
    start = lambda net, n: torch.randn(n, 6)  # noqa: E731
    batch_independent(wrap(Recurrent(nn.GRUCell(5, 6)), CueEnv, initial_state=start))


def test_sampled_play_follows_the_policy():
    net = nn.Linear(4, 2)
    net.weight.data *= 0
    net.bias.data = torch.tensor([0.25, 0.75]).log()
    agent = wrap(net, CueEnv, greedy=False)
    batch_independent(agent)
    assert collect(agent, 600).actions.mean() == pytest.approx(0.75, abs=0.025)
    assert collect(agent.replace(greedy=True), 20).actions.all()


def test_a_feed_forward_agent_is_probed_at_its_layers():
    agent = wrap(nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2)), CueEnv)
    result = probe(agent, lambda env: env.seen, episodes=100)
    assert set(result.table.site) == {"0", "1", "2"}
    assert result.score > 0.95
    assert not result.represented


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (lambda _, n: torch.zeros(n, 5), r"step failed.*'state': \(1, 5\)"),
        (lambda _, n: torch.zeros(1, 8), r"must keep its shape.*\(1, 8\).*\(3, 8\)"),
    ],
)
def test_a_wrong_state_shape_gives_one_clear_error(start, message):
    with pytest.raises(ValueError, match=message):
        wrap(Wired(0), CueEnv, initial_state=start)


def test_wrap_says_what_is_missing():
    class Odd(nn.Module):
        def forward(self, obs, goal, memory, mask):
            raise AssertionError

    with pytest.raises(TypeError, match=r"needs \(obs, goal, memory, mask\)\. Pass step="):
        wrap(Odd(), CueEnv)
    with pytest.raises(TypeError, match="No adapter knows object"):
        wrap(object(), CueEnv)
    with pytest.raises(TypeError, match="TorchScript"):
        wrap(torch.jit.script(nn.Linear(4, 2)), CueEnv, step=lambda net, obs, _: (net(obs), None))
    with pytest.raises(ValueError, match=r"shape \(1, 2\).*It is \(1, 3\)"):
        wrap(nn.Linear(4, 3), CueEnv)


def test_the_untrained_control_leaves_the_users_weights_alone():
    agent = wrap(Recurrent(nn.LSTM(5, 6)), CueEnv)
    before, played = agent.fingerprint(), collect(agent, 3)
    fresh = agent.untrained(seed=1)
    assert not np.allclose(collect(fresh, 3).policy, played.policy)
    assert fresh.fingerprint() != before == agent.fingerprint()
    assert_same_episodes(played, collect(agent, 3), atol=0)


def test_check_agent_passes_a_sound_agent_and_names_each_fault():
    assert "memory is carried from step to step" in check_agent(uses_cue())
    net, calls = Recurrent(nn.GRUCell(5, 6)), []

    def leaks(net, obs, state):
        calls.append(1)
        return net(obs + 0.01 * len(calls), state)

    faults = {
        "does not depend on earlier steps": lambda net, obs, state: net(obs, None),
        "returns no state": lambda net, obs, state: (net(obs, None)[0], None),
        "in a batch than alone": lambda net, obs, state: net(obs - obs.mean(0), state),
        "outside the state": leaks,
    }
    for message, step in faults.items():
        with pytest.raises(ValueError, match=message):
            check_agent(wrap(net, CueEnv, step=step))

    class Unseeded(CueEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    with pytest.raises(ValueError, match="same seed"):
        check_agent(uses_cue(Unseeded))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_an_agent_on_cuda_plays_as_on_the_cpu():
    net = Recurrent(nn.LSTM(5, 6))
    expected = collect(wrap(net, CueEnv), 8)
    agent = wrap(net.cuda(), CueEnv)
    assert_same_episodes(expected, collect(agent, 8, batch_size=3), atol=1e-4)
    logits, cache = agent.run_with_cache(expected, "head.in", grad=True)
    assert cache.gradient(logits.sum(), "head.in").any()


class Rotor(nn.Module):
    """Holds the cue in the imaginary part of a complex state, beside a step counter."""

    def initial_state(self, batch):
        return {"z": torch.zeros(batch, 3, dtype=torch.cfloat), "t": torch.zeros(batch).long()}

    def forward(self, obs, state):
        z = state["z"] + 1j * obs[:, :3]
        logits = torch.stack([-z.imag[:, 0], z.imag[:, 0]], 1)
        return torch.distributions.Categorical(logits=logits), {"z": z, "t": state["t"] + 1}


def test_both_parts_of_a_complex_state_are_probed_and_steered():
    agent = rlinterp.wrap(Rotor(), CueEnv)
    assert agent.shape("state.z") == (3, 2)
    assert rlinterp.probe(agent, cue, episodes=120, controls="basic").score == 1
    found = rlinterp.direction(agent, cue, episodes=120)
    assert rlinterp.steer(agent, found.add(1), lambda e: e.actions[-1], episodes=30).success == 1
    with pytest.raises(TypeError, match=r"add\(target\)"):
        rlinterp.steer(agent, found, bool)
    assert rlinterp.train_sae(agent, episodes=20, steps=5).sae.recorded_as == "state.z"
