import pytest
import torch

from rlinterp.zoo.codes import Code


@pytest.fixture
def code():
    torch.manual_seed(0)
    return Code("sparse", size=6, embedding=6, codes=2, actions=2, width=12)


def losses(code, h, starts=()):
    first = torch.zeros(h.shape[:2], dtype=torch.bool)
    first[[*starts]] = True
    return code.losses(h, None, h.flip(-1), None, first)


def test_shrinking_h_does_not_lower_the_losses(code):
    h = torch.randn(12, 5, 6)
    torch.testing.assert_close(losses(code, 0.2 * h + 0.5), losses(code, h), rtol=1e-3, atol=0)


def test_in_play_the_code_is_the_one_that_was_trained(code):
    h, trained = 0.2 * torch.randn(12, 5, 6) + 0.5, []
    code.decoder.register_forward_pre_hook(lambda _, given: trained.append(given[0]))
    for _ in range(400):
        losses(code, h)
    assert trained[-1].max() > 0.3
    torch.testing.assert_close(code(h, h.flip(-1)), trained[-1], atol=0.01, rtol=0)


def test_change_is_paid_for_within_an_episode_only(code):
    h = torch.randn(2, 5, 6).repeat_interleave(10, 0)
    assert losses(code, h)["code_change"] > 0.01
    assert losses(code, h, starts=[10])["code_change"] < 1e-6
    assert losses(code, h[:1])["code_change"] == 0
