"""Writes a new plugin package from the templates beside this file."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "plugin.py": "$package/__init__.py",
    "game.py": "$package/game.py",
    "agent.py": "$package/agent.py",
    "test.py": "tests/test_plugin.py",
}


def write_plugin(name: str, parent: Path) -> Path:
    """Makes the folder ``rlinterp-NAME`` in ``parent``, and returns it."""
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise ValueError(f"A plugin's name is lower-case words joined by hyphens, not {name!r}.")
    folder = parent / f"rlinterp-{name}"
    if folder.exists():
        raise FileExistsError(f"{folder} already exists, and is left as it is.")
    words = {"name": name, "package": f"rlinterp_{name.replace('-', '_')}"}
    for template, target in _FILES.items():
        path = folder / Template(target).substitute(words)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = (files(__name__) / f"{template}.in").read_text(encoding="utf-8")
        path.write_text(Template(text).substitute(words), encoding="utf-8")
    return folder
