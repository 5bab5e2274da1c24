import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import known
import rlinterp
from known import CueEnv, assert_same_episodes, cue, uses_cue
from rlinterp import Edit
from rlinterp.rollout import activations, disk


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(disk, "SHARD_BYTES", 6000)


def collect(folder, count=100, agent=None, **options):
    return rlinterp.collect(
        agent or uses_cue(), count, store=folder, **{"concepts": [cue], **options}
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_store_holds_what_memory_would(tmp_path):
    def late(env):  # whole shards have no label, or lack a class
        return env.unwrapped.np_random_seed // 30 or None

    edits = [[Edit.add("state", float(i), steps=1)] for i in range(100)]
    options = {"concepts": [cue, late], "edits": edits, "force": lambda i: [i % 2]}
    held, stored = (collect(folder, **options) for folder in (None, tmp_path))
    assert len(contents(tmp_path)) > 5
    for episodes in (stored, rlinterp.open_store(tmp_path)):
        assert_same_episodes(held, episodes, atol=1e-4)
        assert episodes.infos == held.infos
        for name, labels in held.labels.items():
            assert episodes.labels[name].classes == labels.classes
            assert episodes.labels[name].masked().tolist() == labels.masked().tolist()


@pytest.mark.parametrize(
    "index",
    [
        3,
        -1,
        slice(5, 300, 7),
        slice(0),
        [400, 2, 2],
        np.array([[1, 300], [9, 4]]),
        (slice(None), 1),
        ([7, 200], [0, 1]),
        (4, 1),
        np.arange(500) % 3 == 0,
    ],
)
def test_an_array_on_disk_indexes_as_numpy_does(index, tmp_path):
    on_disk = collect(tmp_path, agent=known.remembers_squares(), concepts=[])["state"]
    np.testing.assert_array_equal(on_disk[index], np.asarray(on_disk)[index], strict=True)


def test_large_collections_go_to_disk_and_every_engine_reads_them(monkeypatch, tmp_path):
    agent, squares = uses_cue(), known.remembers_squares()
    expected = rlinterp.investigate(agent, cue, episodes=120).table
    expected_squares = rlinterp.probe(squares, known.pattern, episodes=120, size=3).table
    monkeypatch.setattr(activations, "MAX_BYTES", 10_000)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    played = rlinterp.collect(agent, 120, concepts=[cue])
    assert isinstance(played[:50]["state"], disk.DiskArray)
    np.testing.assert_allclose(rlinterp.investigate(played, "cue").table.score, expected.score)
    found = rlinterp.probe(squares, known.pattern, episodes=120, size=3).table
    np.testing.assert_allclose(found.score, expected_squares.score)
    monkeypatch.setattr("rlinterp.sae.fitting._BUFFER", 2000)
    assert (
        rlinterp.train_sae(played, active=4, steps=200, batch=64).row("variance_explained").value
        > 0.9
    )
    assert (
        rlinterp.find_circuit(agent, episodes=played, steps=20, controls="basic").row().success == 1
    )
    assert [*tmp_path.glob("rlinterp-*")]
    del played
    gc.collect()
    assert not [*tmp_path.glob("rlinterp-*")]


def test_a_store_resumes_and_grows_without_playing_again(tmp_path):
    collect(tmp_path, 60)
    seen = set()
    grown = collect(tmp_path, hooks=[("state", lambda _, site: seen.update(site.episode.tolist()))])
    assert seen == {*range(8), *range(60, 100)}
    assert_same_episodes(grown, collect(None))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"agent": known.ignores_cue()}, "other weights"),
        ({"agent": uses_cue(lambda: CueEnv(shown=1))}, "another environment"),
        ({"concepts": [rlinterp.concept(lambda env: env.unwrapped.secret, name="cue")]}, "labeler"),
        ({"seed": 1}, "seed"),
        ({"count": 20}, "or more"),
        ({"sites": "policy"}, "other sites"),
        ({"edits": Edit.ablate("state", steps=7)}, "other edits"),
    ],
)
def test_a_store_refuses_other_episodes_and_loses_nothing(change, named, tmp_path):
    collect(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=named):
        collect(tmp_path, **change)
    assert contents(tmp_path) == before


def test_a_damaged_or_missing_shard_is_named(tmp_path):
    opened, whole = collect(tmp_path), contents(tmp_path)
    shard = sorted(tmp_path.iterdir())[2]
    shard.write_bytes(whole[shard.name][:-9] + b"\xff" + whole[shard.name][-8:])
    for read in (
        lambda: opened["state"][:],
        lambda: rlinterp.open_store(tmp_path),
        lambda: collect(tmp_path),
    ):
        with pytest.raises(ValueError, match=f"{shard.name} is damaged"):
            read()
    shard.unlink()
    with pytest.raises(ValueError, match="of its 100 episodes"):
        rlinterp.open_store(tmp_path)
    collect(tmp_path)
    assert contents(tmp_path) == whole


def test_a_full_disk_at_any_write_costs_nothing_but_a_rerun(tmp_path, monkeypatch):
    collect(tmp_path / "whole")
    whole = contents(tmp_path / "whole")
    for writes in range(len(whole)):
        left = iter(range(writes))

        def fsync(_, left=left):
            if next(left, None) is None:
                raise OSError("No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            with pytest.raises(OSError, match="No space"):
                collect(tmp_path / str(writes))
        collect(tmp_path / str(writes))
        assert contents(tmp_path / str(writes)) == whole


KILLED = """
import os, random, sys
import known, rlinterp
from rlinterp.rollout import disk

disk.SHARD_BYTES, agent = 6000, known.uses_cue()
for seed in range(8):
    if not os.fork():
        left = random.Random(seed).randrange(1, 25)

        def audit(event, arguments):
            global left
            if event in ("open", "os.rename", "os.chmod") and sys.argv[1] in str(arguments[0]):
                if not (left := left - 1):
                    os.kill(os.getpid(), 9)

        sys.addaudithook(audit)
        rlinterp.collect(agent, 100, concepts=[known.cue], store=sys.argv[1])
        os._exit(0)
    print(os.wait()[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_rerun_after_kill_9_gives_the_same_files(tmp_path):
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", KILLED, str(tmp_path / "killed")]
    ends = subprocess.check_output(command, cwd=Path(__file__).parent, env=env, text=True).split()
    assert ends.count(str(int(signal.SIGKILL))) >= 3
    collect(tmp_path / "killed")
    collect(tmp_path / "whole")
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")
