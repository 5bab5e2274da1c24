import random
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical, Normal

import rlinterp
from known import CueEnv, Recurrent, assert_same_episodes, cue, uses_cue
from rlinterp import Episodes, collect, concept, probe, replay, wrap


def play_by_hand(net, env, seed):
    (obs, _), state, rows, over = env.reset(seed=seed), None, [], False
    while not over:
        logits, state = net(torch.tensor(obs)[None], state)
        following, reward, terminated, truncated, _ = env.step(int(logits.argmax()))
        rows.append((obs, int(logits.argmax()), reward, state[0].detach().numpy()))
        obs, over = following, terminated or truncated
    return [np.array(column) for column in zip(*rows, strict=True)], obs


def vector(mode):
    return gym.make_vec("CartPole-v1", 2, "sync", vector_kwargs={"autoreset_mode": mode})


@pytest.mark.parametrize(
    "env",
    [
        "CartPole-v1",
        gym.make("CartPole-v1"),
        cache(lambda: gym.make("CartPole-v1")),
        *map(vector, gym.vector.AutoresetMode),
    ],
)
def test_episodes_are_those_of_a_plain_loop_with_no_step_added_by_autoreset(env):
    net = Recurrent(nn.GRUCell(5, 6))
    for episode in collect(wrap(net, env), 6, batch_size=2, seed=3):
        (obs, actions, rewards, states), last = play_by_hand(
            net, gym.make("CartPole-v1"), episode.seed
        )
        np.testing.assert_array_equal(episode.observations, obs)
        np.testing.assert_array_equal(episode.actions, actions)
        np.testing.assert_array_equal(episode.rewards, rewards)
        np.testing.assert_array_equal(episode.final_observation, last)
        np.testing.assert_allclose(episode["state"], states, atol=1e-6)


def test_a_vector_env_that_hides_its_parts_is_refused_by_name():
    with pytest.raises(ValueError, match="CartPoleVectorEnv"):
        wrap(nn.Linear(4, 2), gym.make_vec("CartPole-v1", 2))


def test_the_episodes_are_chosen_beforehand_so_short_ones_are_not_favoured():
    env, expected = CueEnv(), []
    for seed in range(64):
        env.reset(seed=seed)
        expected.append(env.last + 1)
    assert collect(uses_cue(), 64, batch_size=16).lengths.tolist() == expected


def test_different_seeds_share_no_episode():
    agent = uses_cue()
    seeds = np.concatenate([collect(agent, 50, seed=seed).seeds for seed in range(5)])
    assert len(set(seeds)) == 250
    assert_same_episodes(collect(agent, 9, seed=4)[:3], collect(agent, 3, seed=4))


def test_an_env_that_uses_the_global_generators_still_follows_its_seed():
    class Sloppy(CueEnv):
        def observe(self):
            return np.array([np.random.rand(), random.random(), 0, 0], np.float32)

    agent, before = uses_cue(Sloppy), np.random.get_state()[1:3]
    episodes = collect(agent, 6, batch_size=4)
    assert_same_episodes(episodes, collect(agent, 6, batch_size=1))
    assert len(np.unique(episodes.observations[:, 0])) == len(episodes.actions)
    assert all(map(np.array_equal, before, np.random.get_state()[1:3]))


def test_labels_come_from_each_env_and_keep_their_values():
    labels = collect(uses_cue(), 20, concepts=[lambda env: [0, 0.7, 1.5, None][env.t % 4]])[
        3
    ].labels
    assert labels["concept"][:4].tolist() == [0, 0.7, 1.5, None]


def test_arrays_that_the_env_reuses_are_copied():
    class Reusing(CueEnv):
        def __init__(self):
            super().__init__()
            self.buffer, self.grid = np.zeros(4, np.float32), np.zeros((2, 2), int)

        def observe(self):
            self.buffer[:], self.grid[:] = self.t, self.t
            return self.buffer

    episode = collect(uses_cue(Reusing), 3, concepts=[lambda env: env.grid], batch_size=1)[0]
    assert episode.observations[:, 0].tolist() == [*range(len(episode))]
    assert episode.labels["concept"][:, 0, 0].tolist() == [*range(len(episode))]
    assert episode.final_observation[0] == len(episode)


def test_a_row_pairs_the_label_with_the_state_that_has_just_seen_it():
    def step(net, obs, state):
        return obs[:, :2], obs[:, 2:3] * 1

    agent = wrap(nn.Identity(), CueEnv, step=step)
    episodes = collect(agent, 10, concepts=[concept(lambda env: env.seen, name="seen")])
    np.testing.assert_allclose(episodes["state"][:, 0], episodes.labels["seen"].values, atol=1e-6)

    def next_seen(episode):
        return rlinterp.steps_ahead(episode.observations[:, 2], 1)

    assert probe(agent, next_seen, episodes=200).score < 0.02


class Spaces(gym.Env):
    def __init__(self, action_space):
        self.action_space, self.sent = action_space, None
        view = gym.spaces.Tuple([gym.spaces.Discrete(3), gym.spaces.Box(0, 1, (2,), np.float64)])
        self.observation_space = gym.spaces.Dict({"mission": gym.spaces.Text(20), "view": view})

    def observe(self):
        return {"mission": f"go {self.side}", "view": (self.t % 3, self.np_random.random(2))}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.side = 0, ["left", "right now"][self.np_random.integers(2)]
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.t += 1
        return self.observe(), float(np.sum(action)), self.t == 4, False, {}


@pytest.mark.parametrize("greedy", [True, False])
@pytest.mark.parametrize(
    ("space", "policy"),
    [
        (gym.spaces.Discrete(5, start=-1), lambda x: x),
        (gym.spaces.MultiDiscrete([2, 3], start=[1, -4]), lambda x: x),
        (
            gym.spaces.MultiDiscrete([2, 3]),
            lambda x: [Categorical(logits=p) for p in x.split([2, 3], 1)],
        ),
        (gym.spaces.Box(-0.2, 0.2, (5,)), lambda x: Normal(x, 1)),
    ],
)
def test_nested_observations_with_text_and_every_kind_of_action(space, policy, greedy):
    def step(net, obs, state):
        words = torch.tensor([len(text.split()) for text in obs["mission"]])
        logits, state = net(torch.column_stack([words, *obs["view"]]), state)
        return policy(logits), state

    agent = wrap(
        Recurrent(nn.GRUCell(5, 6), outputs=5), lambda: Spaces(space), step=step, greedy=greedy
    )
    episodes = collect(agent, 6, batch_size=4)
    assert_same_episodes(episodes, collect(agent, 6, batch_size=1))
    np.testing.assert_allclose(episodes.rewards, episodes.actions.reshape(24, -1).sum(1), atol=1e-6)
    table = probe(agent, lambda env: env.side, episodes=40, controls="basic").table
    assert table[table.source == "observation"].score.item() == 1


def test_other_action_spaces_are_refused_by_name():
    with pytest.raises(ValueError, match="MultiBinary actions"):
        wrap(nn.Identity(), lambda: Spaces(gym.spaces.MultiBinary(2)))


def test_an_endless_episode_stops_at_the_stated_limit(monkeypatch):
    class Endless(CueEnv):
        def step(self, action):
            return self.observe(), 0.0, False, False, {}

    episodes = collect(uses_cue(Endless), 2, max_steps=30)
    assert episodes.lengths.tolist() == [30, 30]
    assert episodes.truncated.all()
    monkeypatch.setattr("rlinterp.rollout.loop.MAX_STEPS", 50)
    with pytest.warns(UserWarning, match="cut off at 50"):
        assert collect(uses_cue(Endless), 1).lengths[0] == 50


def test_oversized_requests_are_refused_at_once():
    for bad in (0, -1, 2.5, 10**7):
        with pytest.raises(ValueError, match="episodes must be a whole number"):
            collect(uses_cue(), bad)


def test_options_that_change_play_are_refused_for_episodes_already_played():
    with pytest.raises(ValueError, match="pass memoryless= to collect"):
        probe(collect(uses_cue(), 9), cue, memoryless=True)


def test_late_labels_replay_the_seeds_and_verify_the_observations():
    episodes = collect(uses_cue(), 120)
    assert probe(episodes[::2], cue, controls="basic").score == 1

    class Unseeded(CueEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    with pytest.raises(ValueError, match="same seeds gave other observations"):
        probe(collect(uses_cue(Unseeded), 20), cue)


def test_logged_episodes_replay_through_an_agent_with_no_environment():
    live = collect(uses_cue(), 120, concepts=[cue])
    logged = Episodes.from_arrays(
        [e.observations.tolist() for e in live],
        [e.actions for e in live],
        [e.rewards for e in live],
        labels={"cue": [e.labels["cue"] for e in live]},
    )
    fed = replay(wrap(live.agent.net, logged), logged)
    assert_same_episodes(live, fed)
    assert fed.mode == "replayed"
    assert probe(fed, "cue").represented
    with pytest.raises(ValueError, match="Episode 1 has 2 actions but 5 observations"):
        Episodes.from_arrays([np.zeros((2, 4)), np.zeros((5, 4))], [[0, 0], [0, 0]])


def test_minigrids_cue_is_scored_only_once_seen_and_out_of_view():
    import minigrid  # noqa: F401

    def remembered_cue(env):
        grid = env.unwrapped
        square = (1, grid.height // 2 - 1)
        visible = grid.agent_sees(*square)
        grid.cue_seen = visible or (grid.step_count > 0 and grid.cue_seen)
        return grid.grid.get(*square).type if grid.cue_seen and not visible else None

    def step(net, obs, state):
        image = obs["image"].flatten(1, 2)
        near = image[:, :, 0].view(-1, 7, 7)[:, :, 3:].flatten(1)
        holds = torch.stack([(near == 5).any(1), (near == 6).any(1)], 1).float()
        turn_left = torch.eye(7)[[0] * len(image)]
        return turn_left, torch.maximum(state, holds)

    agent = wrap(
        nn.Identity(),
        "MiniGrid-MemoryS13-v0",
        step=step,
        initial_state=lambda _, n: torch.zeros(n, 2),
    )
    episodes = collect(agent, 60, concepts=[remembered_cue], max_steps=6)
    labels = episodes.labels["remembered_cue"]
    assert labels.classes == ("ball", "key")
    assert not labels.known[episodes.starts[:-1]].any()
    assert 0 < len(set(episodes.episode_of_row[labels.known])) < 45  # most never turn to see it
    with pytest.warns(UserWarning, match="distinct episodes"):
        assert probe(episodes, "remembered_cue", controls="basic").unlabelled > 0.5
