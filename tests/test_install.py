"""Installs as a user would, away from the checkout and with no index to reach."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "-q"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def run(command, cwd, path=None):
    env = os.environ | ({"PYTHONPATH": str(path)} if path else {})
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cli(*words):
    return [sys.executable, "-m", "rlinterp", *words]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree's sources."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("rlinterp", "plugins"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    identity = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "sources"]):
        run(["git", *words], folder)
    return folder


def test_the_wheel_runs_the_main_job(repository, tmp_path):
    run([*PIP, "wheel", *OFFLINE, str(repository)], tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 35e6
    run([*PIP, "install", *OFFLINE, "--target", "site", f"{wheel}[sokoban]"], tmp_path)
    script = (
        "import rlinterp, rlinterp_sokoban\n"
        "print(rlinterp.__file__, rlinterp_sokoban.__file__)\n"
        "agent = rlinterp.load('sokoban-drc')\n"
        "result = rlinterp.probe(agent, 'box_push_direction', episodes=30,"
        "    sites='state.1.*', controls='basic')\n"
        "result.save('report.html')\n"
        "assert result.represented"
    )
    homes = run([sys.executable, "-c", script], tmp_path, tmp_path / "site")
    assert homes.count(str(tmp_path / "site")) == 2
    assert (tmp_path / "report.html").exists()


def test_the_readmes_git_line_installs(repository, tmp_path):
    line = re.search(
        r'pip install "(rlinterp\[sokoban\] @ git\+\S+)"',
        (ROOT / "README.md").read_text(encoding="utf-8"),
    )
    run(
        [
            *PIP,
            "install",
            *OFFLINE,
            "--target",
            "site",
            line[1].replace("/path/to/rlinterp", str(repository)),
        ],
        tmp_path,
    )
    assert (tmp_path / "site" / "rlinterp_sokoban" / "drc33.safetensors").exists()
    assert "sokoban-drc" in run(cli("list"), tmp_path, tmp_path / "site")


def test_a_new_plugin_installs_passes_its_test_and_is_probed_from_the_command_line(tmp_path):
    run(cli("new-plugin", "my-maze"), tmp_path)
    run([*PIP, "install", *OFFLINE, "--target", "site", "./rlinterp-my-maze"], tmp_path)
    site = tmp_path / "site"
    run([sys.executable, "-m", "pytest", "-q", "rlinterp-my-maze"], tmp_path, site)
    rows = json.loads(
        run(cli("probe", "my-maze", "cue", "--episodes", "120", "--json"), tmp_path, site)
    )
    assert {row["source"]: row["score"] for row in rows}["agent"] == 1
    for name, why in (("my-maze", "already exists"), ("../up", "lower-case words")):
        refused = subprocess.run(
            cli("new-plugin", name), cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert refused.returncode == 1
        assert why in refused.stderr
        assert "Traceback" not in refused.stderr
