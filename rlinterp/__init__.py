"""Open up any recurrent RL agent: is a concept represented, when does it form, and is it used?

Names are imported on first use, so importing the package costs almost nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "agents.adapters": ["Adapted"],
    "agents.agent": ["Agent"],
    "agents.wrapping": ["wrap"],
    "causal.attribution": ["attribute"],
    "causal.directions": ["Direction"],
    "causal.finding": ["direction"],
    "causal.learning": ["learn_direction"],
    "causal.patching": ["patch"],
    "causal.steering": ["steer"],
    "cells.sweeps": ["look_ahead"],
    "cells.tuning": ["tuning"],
    "checking": ["check_agent"],
    "circuits.editing": ["edit_weights"],
    "circuits.finding": ["find_circuit"],
    "circuits.mask": ["Mask"],
    "circuits.minimal": ["minimal_patch"],
    "codec": ["load_file", "save_file"],
    "concepts.concept": ["Concept", "concept"],
    "concepts.future": ["next_event", "steps_ahead"],
    "edits.edit": ["Edit", "Seen"],
    "investigation": ["investigate"],
    "plugins": ["AgentEntry", "Entry", "hookimpl", "load"],
    "probes.formation": ["formation"],
    "probes.linear": ["LinearProbe"],
    "probes.mlp": ["MLPProbe"],
    "probes.probing": ["probe"],
    "probes.sweep": ["sweep"],
    "report.evaluation": ["evaluate"],
    "report.study": ["Findings", "Study"],
    "rollout.collecting": ["collect", "replay"],
    "rollout.episodes": ["Episode", "Episodes"],
    "rollout.store": ["open_store"],
    "sae.matching": ["match"],
    "sae.model": ["SAE"],
    "sae.training": ["train_sae"],
    "workers": ["spread"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_MODULES)

if TYPE_CHECKING:
    from rlinterp.agents.adapters import Adapted as Adapted
    from rlinterp.agents.agent import Agent as Agent
    from rlinterp.agents.wrapping import wrap as wrap
    from rlinterp.causal.attribution import attribute as attribute
    from rlinterp.causal.directions import Direction as Direction
    from rlinterp.causal.finding import direction as direction
    from rlinterp.causal.learning import learn_direction as learn_direction
    from rlinterp.causal.patching import patch as patch
    from rlinterp.causal.steering import steer as steer
    from rlinterp.cells.sweeps import look_ahead as look_ahead
    from rlinterp.cells.tuning import tuning as tuning
    from rlinterp.checking import check_agent as check_agent
    from rlinterp.circuits.editing import edit_weights as edit_weights
    from rlinterp.circuits.finding import find_circuit as find_circuit
    from rlinterp.circuits.mask import Mask as Mask
    from rlinterp.circuits.minimal import minimal_patch as minimal_patch
    from rlinterp.codec import load_file as load_file
    from rlinterp.codec import save_file as save_file
    from rlinterp.concepts.concept import Concept as Concept
    from rlinterp.concepts.concept import concept as concept
    from rlinterp.concepts.future import next_event as next_event
    from rlinterp.concepts.future import steps_ahead as steps_ahead
    from rlinterp.edits.edit import Edit as Edit
    from rlinterp.edits.edit import Seen as Seen
    from rlinterp.investigation import investigate as investigate
    from rlinterp.plugins import AgentEntry as AgentEntry
    from rlinterp.plugins import Entry as Entry
    from rlinterp.plugins import hookimpl as hookimpl
    from rlinterp.plugins import load as load
    from rlinterp.probes.formation import formation as formation
    from rlinterp.probes.linear import LinearProbe as LinearProbe
    from rlinterp.probes.mlp import MLPProbe as MLPProbe
    from rlinterp.probes.probing import probe as probe
    from rlinterp.probes.sweep import sweep as sweep
    from rlinterp.report.evaluation import evaluate as evaluate
    from rlinterp.report.study import Findings as Findings
    from rlinterp.report.study import Study as Study
    from rlinterp.rollout.collecting import collect as collect
    from rlinterp.rollout.collecting import replay as replay
    from rlinterp.rollout.episodes import Episode as Episode
    from rlinterp.rollout.episodes import Episodes as Episodes
    from rlinterp.rollout.store import open_store as open_store
    from rlinterp.sae.matching import match as match
    from rlinterp.sae.model import SAE as SAE
    from rlinterp.sae.training import train_sae as train_sae
    from rlinterp.workers import spread as spread


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("rlinterp")
    if name not in _MODULES:
        raise AttributeError(f"module 'rlinterp' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rlinterp.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
