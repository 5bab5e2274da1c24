import csv
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import known
import rlinterp
from known import assert_same_episodes, cue, uses_cue
from rlinterp import storage

HOSTILE = "=</script><b>$x_{$"


@pytest.fixture(scope="module")
def results():
    agent, named = uses_cue(), rlinterp.concept(cue, name=HOSTILE, classes=[HOSTILE, "b"])
    verdict = rlinterp.investigate(agent, named, episodes=120)
    edit = verdict.patching.direction.add("b", steps=1)
    return {
        "verdict": verdict,
        "probe": verdict.probe,
        "squares": rlinterp.probe(
            known.remembers_squares(), known.pattern, episodes=120, controls="basic"
        ),
        "formation": verdict.formation,
        "patching": verdict.patching,
        "steering": rlinterp.steer(agent, {HOSTILE: edit}, lambda e: e.actions[-1], episodes=30),
        "attribution": rlinterp.attribute(agent, rlinterp.collect(agent, 1)[0]),
        "sweep": rlinterp.sweep({1: agent}, named, episodes=120),
    }


@pytest.mark.parametrize(
    "kind",
    ["verdict", "probe", "squares", "formation", "patching", "steering", "attribution", "sweep"],
)
def test_every_result_prints_shows_saves_and_reloads(results, kind, tmp_path):
    result = results[kind]
    assert {"seed", "versions", "weights", "return"} <= set(result.provenance)
    assert result.provenance["weights"] in str(result)
    for name in ("r.safetensors", "r.HTML"):
        result.save(tmp_path / name)
    again = rlinterp.load_file(tmp_path / "r.safetensors")
    pd.testing.assert_frame_equal(again.table, result.table, check_dtype=False)
    assert str(again) == str(result)
    page = (tmp_path / "r.HTML").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "data:image/png" in page


def test_names_stay_text_in_tables_pictures_and_notebooks(results, tmp_path):
    steering = results["steering"]
    for name in ("t.csv", "t.pdf"):
        steering.save(tmp_path / name)
    with (tmp_path / "t.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["edit"] == f"'{HOSTILE}"
    assert [float(row["return_change"]) for row in rows] == steering.table.return_change.tolist()
    assert "&lt;b&gt;" in steering._repr_html_()
    with pytest.raises(ValueError, match=r"Did you mean '\.html'"):
        steering.save(tmp_path / "t.htm")


def test_episodes_save_whole_and_can_be_probed_afterwards(tmp_path):
    episodes = rlinterp.collect(uses_cue(), 120, concepts=[cue])
    episodes.save(tmp_path / "e.safetensors")
    again = rlinterp.load_file(tmp_path / "e.safetensors")
    assert_same_episodes(episodes, again, atol=0)
    np.testing.assert_array_equal(again.successes, episodes.successes)
    result = rlinterp.probe(again, "cue")
    assert result.represented
    assert result.needs_memory is None


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    rlinterp.save_file(tmp_path / "x.safetensors", [1])

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        rlinterp.save_file(tmp_path / "x.safetensors", [2])
    assert [rlinterp.load_file(path) for path in tmp_path.iterdir()] == [[1]]


def test_a_damaged_or_newer_file_is_named(tmp_path, monkeypatch):
    path = tmp_path / "x.safetensors"
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        rlinterp.save_file(path, np.zeros(99))
    with pytest.raises(ValueError, match="format version 99"):
        rlinterp.load_file(path)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match=r"x\.safetensors is truncated"):
        rlinterp.load_file(path)


def test_files_of_format_1_still_open():
    """Made once, by fixtures/make.py. Never remake it: add a file for each new format."""
    stored = rlinterp.load_file(Path(__file__).parent / "fixtures" / "format-1.safetensors")
    assert stored["verdict"].used
    assert all(result.summary() for result in stored["results"])
    episodes, decoder = stored["episodes"], stored["verdict"].probe.decoders["state"]
    np.testing.assert_array_equal(decoder(episodes["state"]), episodes.labels["cue"].values)
    assert rlinterp.collect(uses_cue(), 5, edits=stored["edits"])[0].actions[-1] == 1
