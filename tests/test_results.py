import csv
import os

import numpy as np
import pandas as pd
import pytest

import rlinterp
import specimens
from known import assert_same_episodes, cue, uses_cue
from rlinterp import storage
from specimens import HOSTILE


@pytest.fixture
def results():
    return specimens.results()


@pytest.mark.parametrize("kind", specimens.KINDS)
def test_every_result_prints_shows_saves_and_reloads(results, kind, tmp_path):
    result = results[kind]
    assert {"seed", "versions", "weights", "return"} <= set(result.provenance)
    assert result.provenance["weights"] in str(result)
    result.save(tmp_path / "r.safetensors")
    again = rlinterp.load_file(tmp_path / "r.safetensors")
    pd.testing.assert_frame_equal(again.table, result.table, check_dtype=False)
    assert str(again) == str(result)
    again.save(tmp_path / "r.HTML")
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
