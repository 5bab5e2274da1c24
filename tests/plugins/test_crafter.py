import numpy as np
import pytest

import manual
import rlinterp
from rlinterp_crafter import agent as crafter
from rlinterp_crafter.env import CrafterEnv


def test_a_seed_fixes_the_episode_and_symbols_follow_the_view():
    envs, ever = [CrafterEnv(render_mode="rgb_array") for _ in range(2)], set()
    for env in envs:
        env.reset(seed=3)
    for action in np.random.default_rng(0).integers(1, 5, 40).repeat(4):
        ever |= envs[0].in_view
        envs[0].render()
        np.testing.assert_array_equal(*(env.step(action)[0] for env in envs))
        x, y = envs[0].game._player.pos
        around = {envs[0].game._world[x + i, y + j][0] for i in range(-4, 5) for j in range(-3, 4)}
        assert envs[0].in_view == around - {None}
        assert envs[0].remembered == ever - around


@pytest.mark.parametrize("code", crafter.CODES[1:])
def test_each_code_trains_and_is_a_site(code, tmp_path):
    crafter.train(tmp_path, code, steps=260, prefill=1, width=1, length=2, batch=2, horizon=2)
    assert "code_error" in (tmp_path / "log.jsonl").read_text()
    assert rlinterp.load("crafter-dreamerv3", checkpoint=tmp_path).shape("code") == (128,)


def test_the_study_reports_its_claims(tmp_path):
    measured = manual.study("crafter", tmp_path)
    assert (
        measured[[f"{code}_symbol_gain" for code in ("sae", *crafter.CODES[1:])]].abs().lt(1).all()
    )
    assert 0 < measured["nmi_none_h"] < 1
