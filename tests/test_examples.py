"""Runs each example, and holds the wrapped agent to its own library's play."""

import runpy
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlinterp

EXAMPLES = Path(__file__).parents[1] / "examples"


@cache
def run(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def stepwise(act, start):
    def play(seed):
        env, state, actions, total, over = gym.make("MemoryTask-v0"), start, [], 0, False
        obs, _ = env.reset(seed=seed)
        while not over:
            action, state = act(obs, state)
            obs, reward, over, *_ = env.step(int(action))
            actions, total = [*actions, int(action)], total + reward
        return actions, total

    return play


def own_player(name, example):
    model = example["model"]
    if name == "sb3_recurrent_ppo":
        return stepwise(
            lambda obs, s: model.predict(example["env"].normalize_obs(obs), s, deterministic=True),
            None,
        )
    if name == "torchrl_policy":
        env = example["make_env"]()

        def play(seed):
            with example["set_exploration_type"](example["ExplorationType"].DETERMINISTIC):
                rollout = env.rollout(5, model, auto_reset=False, tensordict=env.reset(seed=seed))
            return rollout["action"].tolist(), rollout["next", "reward"].sum().item()

        return play

    def act(obs, state):
        policy, *_, state = example.get("act", model)(torch.tensor(obs)[None], state)
        return policy.mode, state

    starts = {"torch_ac_model": torch.zeros(1, 32), "plain_module": None}
    return stepwise(act, starts[name] if name in starts else example["start"](1))


@pytest.mark.parametrize(
    "name",
    ["plain_module", "cleanrl_lstm", "torch_ac_model", "sb3_recurrent_ppo", "torchrl_policy"],
)
def test_a_trained_agent_of_each_library_plays_as_its_own_and_is_probed(name):
    example = run(name)
    agent, play = example["agent"], own_player(name, example)
    episodes = rlinterp.collect(agent, 30)
    assert [(e.actions.tolist(), e.rewards.sum()) for e in episodes] == [
        play(e.seed) for e in episodes
    ]
    assert episodes.returns.mean() > 0.9
    assert example["result"].represented
    assert rlinterp.check_agent(agent)
    assert all(map(agent.anatomy.can_write, agent.state_sites))
    assert rlinterp.investigate(agent, lambda env: env.unwrapped.side, episodes=150).used
    assert (EXAMPLES / f"{name}.py").read_text().count("rlinterp") <= 5


def test_one_players_goal_is_found_in_anothers_memory():
    result = run("mpe2_speaker_listener")["result"]
    assert result.represented
    assert result.needs_memory


def test_connect_four_plays_only_legal_moves():
    example = run("connect_four")
    episodes = rlinterp.collect(example["agent"], 50)
    assert np.take_along_axis(
        episodes.observations["action_mask"], episodes.actions[:, None], 1
    ).all()
    assert set(episodes.returns) <= {-1, 0, 1}
    assert example["result"].needs_memory
    assert not example["result"].needs_training
