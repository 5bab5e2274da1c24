import json

import pytest
import torch
from typer.testing import CliRunner

import rlinterp
from rlinterp.cli import app
from rlinterp.zoo.drc import DRC, DRCConfig
from rlinterp.zoo.symmetry import TiedWeights
from rlinterp_sokoban.training import train

ONE_PUSH = ["#####\n#@$.#\n#####", "###\n#.#\n#$#\n#@#\n###"]
TINY = {"layers": 1, "ticks": 1, "width": 8, "unroll": 2, "rl_unroll": 2}


def success(checkpoint):
    agent = rlinterp.load("sokoban-drc", checkpoint=checkpoint, levels=ONE_PUSH, step_limit=2)
    return rlinterp.collect(agent, 2).successes.mean()


def test_a_tied_network_turns_with_the_board_and_exports_as_an_ordinary_one():
    net, plain = (DRC(DRCConfig((7, 8, 8), 5)) for _ in range(2))
    plain.load_state_dict(TiedWeights(net).state_dict())
    with pytest.raises(ValueError, match="not tied"):
        TiedWeights(DRC(net.config)).load_state_dict(DRC(net.config).state_dict())
    obs = torch.rand(2, 7, 8, 8)
    logits = net(obs, net.initial_state(2))[0]
    for image, actions in (
        (obs, [0, 1, 2, 3, 4]),
        (obs.mT, [0, 3, 4, 1, 2]),
        (obs.flip(2), [0, 2, 1, 3, 4]),
    ):
        torch.testing.assert_close(plain(image, plain.initial_state(2))[0][:, actions], logits)


@pytest.mark.parametrize(
    "phases", [{"steps": 2400, "rate": 0.02}, {"steps": 0, "rl_steps": 3200, "rl_rate": 0.004}]
)
def test_imitation_and_pure_rl_each_learn(tmp_path, phases):
    weights = train(tmp_path, [ONE_PUSH], **phases, **TINY)
    assert success(tmp_path / "checkpoints" / "000000000.safetensors") < 1 == success(weights)
    assert success(train(tmp_path / "next", checkpoint=weights, steps=16, **TINY)) == 1


def test_the_command_resumes_and_refuses_another_network(tmp_path):
    def command(steps, **changes):
        settings = [f"--set={name}={value}" for name, value in (TINY | changes).items()]
        return CliRunner().invoke(
            app, ["train", "sokoban-drc", "--out", str(tmp_path), "--steps", str(steps), *settings]
        )

    assert command(64, stop_at=32).exit_code == command(64, rl_steps=16).exit_code == 0
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [entry["step"] for entry in log] == [32, 64, 80]
    assert "layers=1" in str(command(99, layers=2).exception)
    assert "Did you mean 'width'" in str(command(99, widht=2).exception)
