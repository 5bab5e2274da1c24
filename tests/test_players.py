import gymnasium as gym
import numpy as np
import pytest
import torch
from pettingzoo import ParallelEnv, make
from torch import nn

from known import Recurrent, assert_same_episodes
from rlinterp import Edit, check_agent, collect, concept, probe, wrap


class Comings(ParallelEnv):
    """Player 0 dies after 2 or 3 steps and player 2 joins at step 2, in half of the episodes."""

    def action_space(self, agent):
        return gym.spaces.Discrete(3)

    def views(self, players):
        obs = {p: np.array([p + 1], np.float32) for p in players} | {"common": "not a player"}
        return obs, {p: {"action_mask": np.array([1, 1, 0], np.int8)} for p in players}

    def reset(self, seed=None, options=None):
        self.agents, self.t, self.death, self.joins = [0, 1], 0, 2 + seed % 2, seed % 4 < 2
        return self.views(self.agents)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert 2 not in actions.values()
        self.t += 1
        present = self.agents + [2] * (self.t == 2 and self.joins)
        dead = {p: p == 0 and self.t == self.death for p in present}
        late = dict.fromkeys(present, self.t == 6)
        self.agents = [p for p in present if not dead[p] and not late[p]]
        obs, infos = self.views(present)
        return obs, {p: float(p) for p in actions}, dead, late, infos


class Adds(nn.Module):
    def initial_state(self, batch):
        return torch.zeros(batch, 1)

    def forward(self, obs, state):
        state = state + obs
        return torch.cat([state * 0, state, state * 2], 1), state


def test_memory_follows_each_player_through_deaths_and_arrivals():
    agent = wrap(Adds(), Comings)
    for player, lengths in {0: [2, 3, 2, 3], 1: [6] * 4, 2: [4, 4, 0, 0]}.items():
        episodes = collect(agent.as_player(player), 8, batch_size=3)
        assert episodes.lengths.tolist() == lengths * 2
        assert episodes.terminated.all() == (player == 0)
        np.testing.assert_array_equal(episodes.returns, player * episodes.lengths)
        np.testing.assert_array_equal(
            episodes["state"][:, 0], (player + 1) * (episodes.step_of_row + 1)
        )
    assert episodes[0].clock.tolist() == [2, 3, 4, 5]


def test_a_player_without_a_network_is_named():
    with pytest.raises(ValueError, match="no network for the player 2"):
        collect(wrap({0: Adds(), 1: Adds()}, Comings, player=1), 2)


def connect_four():
    return make("aec", "classic/connect_four-v3")


def board_step(net, obs, state):
    return net(obs["observation"].flatten(1).float(), state)


@pytest.fixture
def four():
    nets = {f"player_{i}": Recurrent(nn.GRUCell(16, 16), 84, 7) for i in range(2)}
    return wrap(nets, connect_four, step=board_step)


def test_a_turn_based_game_advances_only_the_movers_memory(four):
    env, states, moves = connect_four(), {}, {"player_0": [], "player_1": []}
    env.reset(seed=0)
    totals = dict.fromkeys(moves, 0.0)
    for player in env.agent_iter():
        obs, reward, terminated, truncated, _ = env.last()
        totals[player] += reward
        action = None
        if not (terminated or truncated):
            seen = {"observation": torch.tensor(obs["observation"])[None]}
            logits, states[player] = board_step(four.team[player].net, seen, states.get(player))
            action = int(
                logits[0].masked_fill(torch.tensor(obs["action_mask"]) == 0, -np.inf).argmax()
            )
            moves[player].append(action)
        env.step(action)
    for first_turn, player in enumerate(moves):
        episode = collect(four.as_player(player), 3, batch_size=2)[2]
        assert episode.actions.tolist() == moves[player]
        assert episode.clock.tolist() == [first_turn + 2 * i for i in range(len(episode))]
        assert episode.rewards[-1] == episode.rewards.sum() == totals[player]
        np.testing.assert_allclose(episode["state"][-1], states[player][0].detach(), atol=1e-5)


def sampling(agent):
    team = {player: member.replace(greedy=False) for player, member in agent.team.items()}
    return wrap(team)


def test_masks_apply_after_edits_and_losses_cover_legal_actions_only(four):
    agent = sampling(four)
    episodes = collect(agent, 20, edits=[Edit.add("head", 99.0, units=[3])])
    assert episodes.legal[np.arange(len(episodes.actions)), episodes.actions].all()
    np.testing.assert_array_equal(episodes.actions == 3, episodes.legal[:, 3])
    assert not episodes.legal.all()
    policy = torch.tensor(episodes.policy)
    assert agent.head.loss(policy, agent.head.expected(policy)).isfinite().all()


def test_games_are_branched_by_seed_since_a_copy_would_restart(four):
    agent = sampling(four)
    episodes = collect(agent, 40, batch_size=16)
    assert_same_episodes(episodes[:5], collect(agent, 5, batch_size=1))
    assert check_agent(agent)
    pieces = concept(lambda env, player: np.count_nonzero(env.unwrapped.board), kind="numbers")
    table = probe(episodes, pieces, controls="basic").table
    assert table[table.source == "time"].score.item() > 0.95
