import json
import subprocess
import sys

import pytest

import rlinterp
from known import CueEnv, Wired
from rlinterp.plugins import Registry

HEADER = "from rlinterp import AgentEntry, hookimpl\n@hookimpl\n"


def offering(name, **fields):
    entry = f"AgentEntry({name!r}, 'known:uses_cue', **{fields})"
    return f"{HEADER}def rlinterp_agents(): return [{entry}]"


@pytest.fixture
def add(tmp_path, monkeypatch):
    registry = Registry()
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("rlinterp.plugins", "rlinterp.agents.wrapping"):
        monkeypatch.setattr(f"{module}.registry", lambda: registry)

    def add(name, source):
        module = f"{tmp_path.name}_{len([*tmp_path.glob('*.py')])}"
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)  # forgets the folder's old listing
        registry.add(name, module)

    return add


@pytest.mark.parametrize(
    ("name", "source", "why"),
    [
        ("bad", "import not_installed", "not_installed"),
        ("bad", f"{HEADER}def rlinterp_agentz(): return []", "unknown hook 'rlinterp_agentz'"),
        ("bad", f"{HEADER}def rlinterp_agents(): raise OSError('oops')", "oops"),
        ("good", offering("other"), "another plugin has this name"),
    ],
)
def test_a_broken_plugin_is_named_and_the_rest_work(add, name, source, why):
    add("good", offering("fine"))
    with pytest.warns(UserWarning, match=why):
        add(name, source)
    add("later", offering("also fine"))
    assert rlinterp.load("fine").name == "fine"
    assert rlinterp.load("also fine").sites
    with pytest.raises(KeyError, match=why):
        rlinterp.load("other")


def test_a_missing_extra_is_named_and_a_duplicate_refused(add):
    add("a", offering("heavy", extra="big", needs=("not_installed",)))
    with pytest.raises(ModuleNotFoundError, match=r"needs not_installed\. Install the extra 'big'"):
        rlinterp.load("heavy")
    add("b", offering("heavy"))
    with pytest.raises(ValueError, match="Two plugins offer 'heavy'"):
        rlinterp.load("heavy")


def test_a_plugin_can_add_an_adapter(add):
    add(
        "boxes",
        f"{HEADER}def rlinterp_adapt(model):\n"
        "    from rlinterp import Adapted\n"
        "    return Adapted(model[0], lambda n, o, s: n(o, s), lambda n, b: n.initial_state(b))",
    )
    assert rlinterp.collect(rlinterp.wrap([Wired(0)], CueEnv), 10).returns.mean() == 1


def test_importing_and_listing_load_nothing_optional():
    script = (
        "import sys, rlinterp; assert 'torch' not in sys.modules\n"
        "from rlinterp.cli.project import list_; list_(as_json=True)\n"
        "assert not {'numba', 'pandas', 'matplotlib', 'torchrl', 'sb3_contrib'} & set(sys.modules)"
    )
    listing = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert "box_push_direction" in listing["concepts"]["sokoban-drc"]
    assert listing["missing_extras"] == []
