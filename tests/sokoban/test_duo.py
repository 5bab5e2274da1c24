import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from rlinterp_sokoban import solver
from rlinterp_sokoban.duo.env import DuoSokobanEnv
from rlinterp_sokoban.duo.levels import Level, solve
from rlinterp_sokoban.level_files import parse_board
from rlinterp_sokoban.rules import AGENT, FLOOR, LEFT, RIGHT


def test_it_is_a_parallel_environment():
    parallel_api_test(DuoSokobanEnv(), num_cycles=120)


@pytest.mark.parametrize(("seed", "boxes"), [(0, 2), (1, 2), (2, 2), (3, 2), (4, 3)])
def test_two_can_solve_a_generated_level_and_neither_alone(seed, boxes):
    env = DuoSokobanEnv(boxes)
    env.reset(seed=seed)
    for player in (0, 1):
        assert solver.solve(env.level.alone(player)) is None
    for joint in solve(env.level):
        *_, terminated, _, infos = env.step(dict(zip(env.agents, joint, strict=True)))
    assert all(terminated.values())
    assert infos["player_0"]["is_success"]


def test_a_player_is_a_wall_to_the_other_and_to_boxes():
    board = parse_board(["#######", "#@$  .#", "#######"], "a level")
    start = int((board == AGENT).argmax())
    level = Level(np.where(board == AGENT, np.uint8(FLOOR), board), (start, start + 2))
    for player, action in ((0, RIGHT), (1, LEFT)):
        assert level.moved(player, action).players == level.players
    assert solve(level) is None  # the second player can never get out of the box's way
