from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import rlinterp
from known import assert_same_episodes
from rlinterp.plugins import registry
from rlinterp_sokoban import rules
from rlinterp_sokoban.env import SokobanEnv
from rlinterp_sokoban.generator import generate_level
from rlinterp_sokoban.solver import solve


def test_the_registered_environment_passes_gymnasiums_checker():
    registry()
    check_env(gym.make("rlinterp/Sokoban-v0").unwrapped)
    env = SokobanEnv(render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().shape == (320, 320, 3)


def test_rewards_and_the_time_limit():
    env = SokobanEnv(["########\n#@$. $.#\n#      #\n########"], step_limit=5)
    env.reset(seed=0)
    steps = [env.step(action) for action in (1, 4, 4, 4, 0)]
    assert [step[1] for step in steps] == pytest.approx([-0.01, 0.99, -1.01, -0.01, -0.01])
    assert [step[3] for step in steps] == [False] * 4 + [True]


def breadth_first(board):
    queue, seen = deque([(board.tobytes(), 0)]), set()
    while queue:
        position, depth = queue.popleft()
        if rules.BOX not in position:
            return depth
        for action in range(1, 5):
            rules.move(after := np.frombuffer(position, np.uint8).copy(), action)
            if after.tobytes() not in seen:
                seen.add(after.tobytes())
                queue.append((after.tobytes(), depth + 1))
    return None


@given(st.integers(0, 10**6), st.lists(st.integers(1, 4), max_size=25))
def test_the_solver_agrees_with_a_forward_search_also_on_deadlocks(seed, wander):
    board = generate_level(np.random.default_rng(seed), boxes=2)
    for action in wander:
        rules.move(board.reshape(-1), action)
    solution = solve(board)
    assert (None if solution is None else len(solution)) == breadth_first(board)
    for action in solution or []:
        rules.move(board.reshape(-1), action)
    assert (rules.BOX in board) == (solution is None)


def test_generated_levels_are_distinct_solvable_and_start_with_nothing_on_a_target():
    boards = [generate_level(np.random.default_rng(seed)) for seed in range(40)]
    assert len({board.tobytes() for board in boards}) == 40
    for board in boards:
        assert np.bincount(board.ravel(), minlength=7)[2:].tolist() == [4, 0, 1, 0, 4]
        assert solve(board)


def test_the_batched_path_equals_plain_environments_and_yields_to_wrappers():
    agent = rlinterp.load("sokoban-drc", step_limit=30)
    fast = rlinterp.collect(agent, 6, batch_size=4)
    plain = rlinterp.collect(agent, 6, batch_size=1, concepts=[lambda env: env.board])
    assert_same_episodes(fast, plain, atol=1e-3)
    np.testing.assert_array_equal(fast.final_observations, plain.final_observations)
    assert (fast.infos, fast.truncated.tolist()) == (plain.infos, plain.truncated.tolist())

    def step(net, obs, state):
        return net(obs, state)[::2]

    short = rlinterp.wrap(agent.net, lambda: gym.wrappers.TimeLimit(SokobanEnv(), 2), step=step)
    assert rlinterp.collect(short, 3).lengths.tolist() == [2, 2, 2]


def test_episodes_of_one_level_count_as_duplicates_however_they_are_played():
    levels = np.stack([generate_level(np.random.default_rng(seed)) for seed in range(2)])
    agent = rlinterp.load("sokoban-drc", levels=levels, step_limit=3)
    groups = rlinterp.collect(agent, 4, force=lambda episode: [episode]).groups
    assert groups[0] == groups[2] != groups[1] == groups[3]
