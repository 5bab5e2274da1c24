"""The plugin contract, and the registry that loads plugins one at a time, on first use.

A plugin is a module named by an entry point in the group ``rlinterp``. It implements any of the
hooks in `Hooks`, and imports nothing optional: its entries point to code as ``"module:attribute"``.
"""

import importlib
import importlib.metadata
import importlib.util
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import pluggy

from rlinterp.errors import UnknownNameError

if TYPE_CHECKING:
    from rlinterp.agents.adapters import Adapted
    from rlinterp.agents.agent import Agent

hookimpl = pluggy.HookimplMarker("rlinterp")
_hookspec = pluggy.HookspecMarker("rlinterp")

_ADAPTERS = [
    f"rlinterp.agents.adapters.{name}" for name in ("cleanrl", "torch_ac", "torchrl", "sb3")
]


@dataclass(frozen=True)
class Entry:
    """Something that a plugin offers by name, at ``target``: ``"module:attribute"``.

    ``needs`` lists the modules that it imports, and ``extra`` names the extra that installs them.
    """

    name: str
    target: str
    summary: str = ""
    extra: str = ""
    needs: tuple[str, ...] = ()

    @property
    def missing(self) -> list[str]:
        return [module for module in self.needs if importlib.util.find_spec(module) is None]

    def load(self, target: str | None = None) -> Any:
        if missing := self.missing:
            advice = f" Install the extra {self.extra!r}." if self.extra else ""
            raise ModuleNotFoundError(f"{self.name} needs {', '.join(missing)}.{advice}")
        return resolve(target or self.target)


@dataclass(frozen=True)
class AgentEntry(Entry):
    """``target(**options)`` returns an Agent. ``train(folder, **options)`` returns a checkpoint."""

    train: str | None = None
    #: ``draw(axes, observation, labels, concept name)`` shows per-square labels on the board.
    draw: str | None = None


@dataclass(frozen=True)
class Offers:
    """Makes the entries of one package, whose targets are then ``"submodule:attribute"``."""

    package: str
    extra: str = ""
    needs: tuple[str, ...] = ()

    def entry(self, name: str, target: str, summary: str = "") -> Entry:
        return Entry(name, f"{self.package}.{target}", summary, self.extra, self.needs)

    def agent(self, name: str, target: str, summary: str, **targets: str) -> AgentEntry:
        """``targets`` are ``train`` and ``draw``."""
        more: dict[str, Any] = {key: f"{self.package}.{value}" for key, value in targets.items()}
        return AgentEntry(**vars(self.entry(name, target, summary)), **more)

    def concepts(self, summaries: Mapping[str, str]) -> list[Entry]:
        """Labelers of these names in the submodule ``concepts``."""
        return [self.entry(name, f"concepts:{name}", what) for name, what in summaries.items()]


class Hooks:
    """Everything that a plugin can implement."""

    @_hookspec
    def rlinterp_agents(self) -> Iterable[AgentEntry]:  # type: ignore[empty-body]
        """The agents that `rlinterp.load` can make."""

    @_hookspec
    def rlinterp_concepts(self, agent: str) -> Iterable[Entry] | None:
        """Concepts for the named agent, which may be another plugin's. Targets are labelers."""

    @_hookspec
    def rlinterp_studies(self) -> Iterable[Entry]:  # type: ignore[empty-body]
        """Studies. ``target(full=, data=, **options)`` returns a `rlinterp.Study`."""

    @_hookspec
    def rlinterp_environments(self) -> Iterable[Entry]:  # type: ignore[empty-body]
        """Gymnasium environments, registered under their names when plugins load."""

    @_hookspec(firstresult=True)
    def rlinterp_adapt(self, model: Any, env: Any, options: dict[str, Any]) -> "Adapted | None":
        """How to step a model, or None if it is not yours. Pop the ``options`` that you use."""


def resolve(target: str) -> Any:
    module, _, attribute = target.partition(":")
    return getattr(importlib.import_module(module), attribute)


@dataclass
class Registry:
    manager: pluggy.PluginManager = field(default_factory=lambda: pluggy.PluginManager("rlinterp"))
    #: Why each broken plugin was left out.
    failures: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.manager.add_hookspecs(Hooks)

    def add(self, name: str, module: str) -> None:
        """Loads one plugin. If it is broken, it is left out with a warning and the rest work."""
        plugin = None
        try:
            if self.manager.has_plugin(name):
                raise ValueError("another plugin has this name")
            plugin = importlib.import_module(module)
            self.manager.register(plugin, name)
            self.manager.check_pending()
            for hook in ("rlinterp_agents", "rlinterp_studies", "rlinterp_environments"):
                list(getattr(plugin, hook, list)())
        except Exception as error:
            if plugin is not None and self.manager.is_registered(plugin):
                self.manager.unregister(plugin)
            self.failures[f"{name} ({module})"] = reason = f"{type(error).__name__}: {error}"
            warnings.warn(f"The rlinterp plugin {name!r} is left out. {reason}", stacklevel=2)

    def entries(self, kind: str, **arguments: Any) -> list[Any]:
        """All that is offered of one kind: "agents", "concepts", "studies" or "environments"."""
        offered = getattr(self.manager.hook, f"rlinterp_{kind}")(**arguments)
        return [entry for entries in reversed(offered) for entry in entries]

    def find(self, kind: str, name: str, **arguments: Any) -> Any:
        named = defaultdict(list)
        for entry in self.entries(kind, **arguments):
            named[entry.name].append(entry)
        if name not in named:
            broken = " ".join(f"The plugin {k} failed: {why}." for k, why in self.failures.items())
            raise UnknownNameError({"studies": "study"}.get(kind, kind[:-1]), name, named, broken)
        if len(named[name]) > 1:
            targets = " and ".join(entry.target for entry in named[name])
            raise ValueError(f"Two plugins offer {name!r}: {targets}. Uninstall or rename one.")
        return named[name][0]

    def adapt(self, model: Any, env: Any, options: dict[str, Any]) -> "Adapted | None":
        return self.manager.hook.rlinterp_adapt(model=model, env=env, options=options)


@cache
def registry() -> Registry:
    import gymnasium

    found = Registry()
    for module in _ADAPTERS:
        found.add(module, module)
    for point in importlib.metadata.entry_points(group="rlinterp"):
        found.add(point.name, point.module)
    for entry in found.entries("environments"):
        if entry.name not in gymnasium.registry:
            gymnasium.register(entry.name, entry.target)
    return found


class _Concepts(Mapping[str, Any]):
    """An agent's named concepts, each imported when it is asked for."""

    def __init__(self, agent: str) -> None:
        self._agent = agent

    def __getitem__(self, name: str) -> Any:
        return registry().find("concepts", name, agent=self._agent).load()

    def __iter__(self) -> Any:
        return (entry.name for entry in registry().entries("concepts", agent=self._agent))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def load(name: str, **options: Any) -> "Agent":
    """A plugin's agent, with its environment and concepts. ``rlinterp list`` shows the names.

    ``options`` go to the plugin; ``checkpoint=`` and ``levels=`` are the usual ones.
    """
    entry: AgentEntry = registry().find("agents", name)
    agent: Agent = entry.load()(**options)
    draw = entry.load(entry.draw) if entry.draw else None
    return agent.replace(name=name, concepts=_Concepts(name), draw=draw)
