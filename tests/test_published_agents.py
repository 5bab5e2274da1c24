"""Two trained agents from MarcoMeter/recurrent-ppo-truncated-bptt (MIT), through `wrap`."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import rlinterp


class Published(nn.Module):
    def __init__(self, weights):
        super().__init__()
        gates, inputs = weights["recurrent_layer.weight_ih_l0"].shape
        width, units = weights["lin_hidden.weight"].shape
        self.recurrent_layer = (nn.LSTM if gates == 4 * units else nn.GRU)(
            inputs, units, batch_first=True
        )
        self.lin_hidden, self.value = nn.Linear(units, width), nn.Linear(width, 1)
        self.lin_policy, self.lin_value = nn.Linear(width, width), nn.Linear(width, width)
        self.policy_branches = nn.ModuleList([nn.Linear(width, 2)])
        self.load_state_dict(weights)

    def forward(self, obs, state=None):
        output, state = self.recurrent_layer(obs[:, None], state)
        hidden = self.lin_hidden(output[:, 0]).relu()
        return (
            self.policy_branches[0](self.lin_policy(hidden).relu()),
            self.value(self.lin_value(hidden).relu()),
            state,
        )


class Corridor(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (3,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.left, self.t = (
            int(self.np_random.integers(-2, 3)),
            int(self.np_random.choice([-1, 1])),
            0,
        )
        return self.observe(), {}

    def observe(self):
        return np.array(
            [self.left * (self.t < 3), self.place / 5, -self.left * (self.t < 3)], np.float32
        )

    def step(self, action):
        self.t += 1
        if self.t > 2:
            self.place += 2 * action - 1
        over = abs(self.place) == 5
        reward = -1.6 * self.left * np.sign(self.place) if over else -0.1 * (self.t > 2)
        return self.observe(), reward, over, False, {"success": bool(reward > 0)}


def masked_cartpole():
    env = gym.make("CartPole-v1", max_episode_steps=200)  # the v0 limit
    return gym.wrappers.TransformObservation(
        env, lambda x: x * np.float32([1, 0, 1, 0]), env.observation_space
    )


@pytest.fixture
def load(reference_data):
    def load(name):
        folder = reference_data / "agents" / name
        env = Corridor if name == "poc_memory" else masked_cartpole
        return rlinterp.wrap(Published(load_file(folder / "model.safetensors")), env), folder

    return load


@pytest.mark.parametrize("name", ["poc_memory", "cartpole_masked"])
def test_outputs_match_the_golden_file(load, name):
    agent, folder = load(name)
    golden = np.load(folder / "golden.npz")
    cuts = np.flatnonzero(golden["first"])[1:]
    logged = rlinterp.Episodes.from_arrays(
        np.split(golden["obs"], cuts), np.split(golden["action"], cuts)
    )
    fed = rlinterp.replay(agent, logged, sites=["state*", "value"])
    logs = [torch.tensor(logits).log_softmax(1) for logits in (fed.policy, golden["logits"])]
    np.testing.assert_allclose(*logs, atol=1e-4)
    np.testing.assert_allclose(fed["value"][:, 0], golden["value"], atol=1e-4)
    for site, key in zip(agent.state_sites, "hc", strict=False):
        np.testing.assert_allclose(fed[site], golden[key], atol=1e-4)


@pytest.mark.parametrize("name", ["poc_memory", "cartpole_masked"])
@pytest.mark.parametrize("mode", ["greedy", "sampled", "sampled_state_zeroed_each_step"])
def test_scores_match_the_published_ones(load, name, mode):
    agent, folder = load(name)
    published = json.loads((folder / "meta.json").read_text())["scores"][mode]
    returns = rlinterp.collect(
        agent.replace(greedy=mode == "greedy"), 100, memoryless="zeroed" in mode, max_steps=999
    ).returns
    error = np.sqrt(published["std"] ** 2 / published["n"] + returns.var() / len(returns))
    assert abs(returns.mean() - published["mean"]) <= 3 * error


def test_the_cue_is_found_and_used(load):
    with pytest.warns(UserWarning, match="Only 10 distinct"):
        verdict = rlinterp.investigate(load("poc_memory")[0], lambda env: env.left)
    assert verdict.probe.score > 0.95
    assert verdict.represented
    assert verdict.used


def test_the_hidden_velocities_are_found(load):
    result = rlinterp.probe(
        load("cartpole_masked")[0], lambda env: env.unwrapped.state[1::2], episodes=120
    )
    assert (
        result.per_class.query("source == 'agent' and site == @result.best_site").score.min() > 0.8
    )
    assert result.represented
    assert result.needs_memory
