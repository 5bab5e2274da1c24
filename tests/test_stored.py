"""Files that fixtures/make*.py made once. Never remake them: add files for each new format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import rlinterp
import specimens
from known import assert_same_episodes, cue, planted_circuit, uses_cue
from rlinterp.zoo.actors import load_actors
from rlinterp.zoo.dreamer_formats import load_dreamer
from rlinterp_sokoban import training as sokoban

FIXTURES = Path(__file__).parent / "fixtures"
ENGINES = FIXTURES / "engines-1"


def test_probes_edits_and_episodes_open():
    stored = rlinterp.load_file(FIXTURES / "format-1.safetensors")
    assert stored["verdict"].used
    assert all(result.summary() for result in stored["results"])
    episodes, decoder = stored["episodes"], stored["verdict"].probe.decoders["state"]
    np.testing.assert_array_equal(decoder(episodes["state"]), episodes.labels["cue"].values)
    assert rlinterp.collect(uses_cue(), 5, edits=stored["edits"])[0].actions[-1] == 1


def test_circuits_saes_and_tuning_open():
    stored, agent = rlinterp.load_file(ENGINES / "results.safetensors"), planted_circuit()
    assert all(str(stored[kind]) for kind in specimens.ENGINES)
    assert rlinterp.collect(stored["circuit"].mask.apply(agent), 20).successes.all()
    assert not rlinterp.collect(agent.with_parameters(stored["edit"].weights), 20).successes.any()
    assert rlinterp.collect(uses_cue(), 40, edits=stored["splice"]).successes.mean() > 0.7
    x, exported = torch.randn(9, 8), rlinterp.SAE.from_saelens(ENGINES / "saelens")
    torch.testing.assert_close(exported.encode(x), stored["dictionary"].sae.encode(x))


def test_a_store_opens_and_grows(tmp_path):
    assert_same_episodes(rlinterp.collect(uses_cue(), 12), rlinterp.open_store(ENGINES / "store"))
    shutil.copytree(ENGINES / "store", tmp_path / "store")
    # The agent's rotation comes from a QR factorisation, which processors round differently.
    agent = uses_cue().with_parameters(rlinterp.load_file(ENGINES / "store-agent.safetensors"))
    assert len(rlinterp.collect(agent, 20, concepts=[cue], store=tmp_path / "store")) == 20


@pytest.mark.parametrize(("name", "site"), [("drc", "state.0.c"), ("resnet", "core.0")])
def test_board_networks_open(name, site):
    agent = rlinterp.load("sokoban-drc", checkpoint=ENGINES / f"{name}.safetensors")
    assert agent.shape(site) == (2, 8, 8)


@pytest.mark.parametrize(("name", "load"), [("ppo", load_actors), ("dreamer", load_dreamer)])
def test_training_folders_open_and_resume(name, load, tmp_path):
    before = load(shutil.copytree(ENGINES / name, tmp_path / name)).state_dict()
    after = load(getattr(specimens, f"train_{name}")(tmp_path / name, 96)).state_dict()
    log = (tmp_path / name / "log.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in log] == [64, 96]
    assert 0 < max((after[key] - weight).abs().max() for key, weight in before.items()) < 0.1


def test_a_code_of_h_alone_gives_the_same_values_and_resumes(tmp_path):
    folder = shutil.copytree(FIXTURES / "code-of-h-run-1", tmp_path / "run")
    code, h = load_dreamer(folder).code, torch.linspace(-1, 1, 20).view(10, 2)
    assert code(h, -h).any()
    torch.testing.assert_close(code(h, -h), code.encoder(h).relu())
    resumed = load_dreamer(specimens.train_dreamer(folder, 96, code="sparse", code_size=4)).code
    assert 0 < (resumed.encoder.weight - code.encoder.weight).abs().max() < 0.1


def test_a_sokoban_run_of_the_first_release_resumes(tmp_path):
    """It stopped at step 32, so a run that ends there only exports what it read."""
    folder = shutil.copytree(FIXTURES / "sokoban-run-1", tmp_path / "run")
    sokoban.train(folder, steps=64, stop_at=32, width=2, layers=1, ticks=1)
    assert not (folder / "log.jsonl").exists()
    sokoban.train(folder, steps=48, width=2, layers=1, ticks=1)
    assert json.loads((folder / "log.jsonl").read_text())["step"] == 48
