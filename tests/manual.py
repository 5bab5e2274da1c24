"""Runs the code blocks of a page of the manual, in order and at small sizes."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import rlinterp
from rlinterp.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
#: Pages that their plugin's own tests run, to check what the study finds.
STUDIES = {"minigrid", "overcooked", "corridors", "pacman", "crafter", "navigation"}

#: Added to the commands that start so. A later option wins.
SMALL = {
    "evaluate": "--episodes 4",
    "probe sokoban-drc": "--episodes 12 --site state.1.c",
    "investigate": "--episodes 60",
    "sae": "--episodes 8 --steps 20",
    "circuit": "--episodes 12 --steps 20",
    "train sokoban-drc": "--steps 16 --set width=2 --set rl_steps=0",
    "train minigrid-dreamerv3": "--steps 200 --set prefill=1 --set width=4",
    "train minigrid-lstm": "--steps 96 --set width=4",
    "train overcooked-gru": "--steps 128 --set width=8",
    "train corridors": "--steps 64 --set width=4",
    "train pacman-drc": "--steps 12 --set width=2",
    "train crafter": "--steps 60 --set prefill=1 --set width=1 --set length=2 --set horizon=2",
    "train navigation": "--steps 64 --set width=4",
    "study": "--save study.safetensors",
    "study sokoban-planning": "--part thinking --set scale=0.01",
    "study dreamer-memory": "--set runs=1 --set episodes=30 --set steps=20",
    "study overcooked": "--set episodes=16",
    "study partner-intent": "--set episodes=150 --set networks=['gru']",
    "study pacman-planning": "--set episodes=8 --set max_steps=30",
    "study dreamer-symbols": "--set episodes=4",
    "study navigation": "--set episodes=48",
}
_OFFLINE = ["-q", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site"]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def smaller(code):
    code = re.sub(r"episodes=\d{3,}", "episodes=24", code)
    return re.sub(r"\bsteps=\d{3,}", "steps=25", code)


def _apart(*words):
    env = os.environ | {"PYTHONPATH": "site"}
    done = subprocess.run([sys.executable, "-m", *words], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _command(line):
    program, *words = shlex.split(re.sub(r"boxoban:\S+|\$\w", "levels.txt", line), comments=True)
    if "=" in program:  # names for Boxoban's sets, which are not downloaded here
        return
    if program == "make":  # this suite is `make test`
        dry = (
            ["make", "-n", "-s", "-o", ".venv/sokoban.done", "demo"]
            if "demo" in words
            else ["true"]
        )
        recipe = subprocess.check_output(dry, cwd=ROOT, text=True)
        _shell("\n".join(re.findall(r"\.venv/bin/(rlinterp .*)", recipe.replace("\\\n", " "))))
    elif program == "pip":
        if "git+" not in words[-1]:  # test_install.py makes a repository for that line
            dry = ["--dry-run"] * ("/path/to" in words[-1])
            _apart(
                "pip", "install", *_OFFLINE, *dry, words[-1].replace("/path/to/rlinterp", str(ROOT))
            )
    elif Path("site").exists():  # a plugin was installed, which this process cannot see
        _apart(program, *words)
    else:
        assert program == "rlinterp"
        more = [own.split() for start, own in SMALL.items() if " ".join(words).startswith(start)]
        more = [word for own in more for word in own]
        done = CliRunner().invoke(app, words + more, catch_exceptions=False)
        assert done.exit_code == 0, done.output


def _shell(code):
    for line in filter(str.strip, code.replace("\\\n", " ").splitlines()):
        _command(line)


def run(page, folder):
    """Returns how many blocks ran."""
    (folder / "levels.txt").write_text("#####\n#@$.#\n#####\n")
    code, names = [block for block in blocks(page) if block[0] != "text"], {"__name__": "page"}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("rlinterp.probes.problem.MAX_SAMPLES", 2**13)
        for language, text in code:
            assert language in ("python", "sh")
            if language == "sh":
                _shell(text)
            else:
                exec(compile(smaller(text), str(page), "exec"), names)
    return len(code)


def study(name, folder):
    """Runs a plugin's page, and gives what its study measured."""
    assert name in STUDIES
    run(ROOT / "docs" / f"{name}.md", folder)
    return rlinterp.load_file(folder / "study.safetensors").table.set_index("claim").measured
