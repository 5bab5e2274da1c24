"""An agent's sites: their names and batch axes, and where each state leaf is computed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from rlinterp import trees
from rlinterp.errors import UnknownNameError
from rlinterp.hooks.sites import Point, SiteInfo, batch_axis, split_call, to_front
from rlinterp.hooks.survey import NETWORK, STEP, Event, Inputs, Observed, Stepper, survey
from rlinterp.hooks.tracing import Traces, UntraceableError, operation

#: Two batch sizes: the axis that differs between them is the batch.
SIZES = (3, 5)
_PACKING = {"cat", "concat", "concatenate", "stack", "hstack"}


@dataclass(frozen=True)
class Leaf:
    """Where a state site lies: its path in the state, and its layer if layers are stacked."""

    path: str
    axis: int
    layer: int | None

    def read(self, leaf: Tensor) -> Tensor:
        return to_front(leaf, self.axis) if self.layer is None else to_front(leaf[self.layer], 0)


@dataclass(frozen=True)
class Writer:
    """The site at which a state leaf is computed, and which of its calls are the leaf's ticks."""

    site: str
    calls: tuple[int, ...]


def _equal(a: Tensor, b: Tensor) -> bool:
    # The tolerance covers the rounding by which an unrolled twin differs from the fused kernel.
    a, b = a.to(torch.cdouble), b.to(torch.cdouble)
    return a.shape == b.shape and torch.allclose(a, b, 1e-5, 1e-6, True)


class Anatomy:
    """Found by running the agent, so it holds for any control flow. Tracing is on demand only."""

    def __init__(self, stepper: Stepper, inputs: Inputs, start: Callable[[Any, int], Any]) -> None:
        self.stepper, self._inputs, self._start = stepper, inputs, start
        self.modules = stepper.tappable()
        self.traces = {name: Traces(module) for name, module in self.modules.items()}
        self.sites: dict[str, SiteInfo] = {}
        self.leaves: dict[str, Leaf] = {}
        #: The batch axis of each tensor in the state, by path.
        self.state_axes: dict[str, int] = {}
        self._inner: dict[str, list[Observed] | UntraceableError] = {}
        self._writers: dict[str, Writer] = {}
        self._steps, other = (self._survey(size) for size in SIZES)
        self._add_state(self._steps[-1].state, other[-1].state)
        self._add_sites(self._steps[-1], other[-1])
        self.listed = tuple(name for name, s in self.sites.items() if s.point.module != STEP)

    def _survey(self, size: int, traced: Iterable[str] = ()) -> list[Observed]:
        return survey(self.stepper, self._inputs, self._start, size, self.traces, {*traced})

    def _add_state(self, state: Any, other: Any) -> None:
        others = trees.tensors(other, "state")
        for path, leaf in trees.leaves(state, "state").items():
            if leaf is None:
                continue
            axis = batch_axis(leaf, others[path], SIZES) if isinstance(leaf, Tensor) else None
            if axis is None:
                found = tuple(leaf.shape) if isinstance(leaf, Tensor) else type(leaf).__name__
                raise ValueError(
                    f"Every part of the state must be a tensor with a batch axis, but {path} is "
                    f"{found} for a batch of {SIZES[0]}."
                )
            self.state_axes[path] = axis
            stacked = axis == 1 and len(leaf) > 1
            for layer in range(len(leaf)) if stacked else [None]:
                name = path if layer is None else f"{path}.{layer}"
                self.leaves[name] = Leaf(path, axis, layer)
                shape = tuple(self.leaves[name].read(leaf).shape[1:])
                self.sites[name] = SiteInfo(Point(name, "state", ""), (0,), shape)
        for name in self.leaves:
            point = Point(f"prev_{name}", "prev_state", "")
            self.sites[point.name] = SiteInfo(point, (0,), self.sites[name].shape)

    def _add_sites(self, step: Observed, other: Observed) -> None:
        others = other.by_site()
        for name, events in step.by_site().items():
            point = events[0].point
            # A child module called "out" or "fx" keeps its name.
            if len(events) != len(others[name]) or (name in self.modules and point.module != name):
                continue
            pairs = zip(events, others[name], strict=True)
            axes = [
                axis for a, b in pairs if (axis := batch_axis(a.value, b.value, SIZES)) is not None
            ]
            stable = point.kind != "node" or self.traces[point.module].is_stable(
                name.split(".")[-1]
            )
            if len(axes) == len(events) and stable:
                shape = tuple(to_front(events[-1].value, axes[-1]).shape[1:])
                self.sites.setdefault(name, SiteInfo(point, tuple(axes), shape))

    def _trace(self, module: str) -> list[Observed]:
        """A survey with one module traced, accepted only if it matches the eager agent's."""
        if module not in self._inner:
            try:
                steps, other = (self._survey(size, [module]) for size in SIZES)
                for traced, eager in zip(steps, self._steps, strict=True):
                    pairs = zip(
                        *(trees.tensors((s.policy, s.state)).values() for s in (traced, eager)),
                        strict=True,
                    )
                    if not all(_equal(a, b) for a, b in pairs):
                        raise UntraceableError("its trace computes something else")
                self._add_sites(steps[-1], other[-1])
                self._inner[module] = steps
            except UntraceableError as error:
                self._inner[module] = error
            except Exception as error:
                self._inner[module] = UntraceableError(f"its trace fails to run ({error})")
        if isinstance(result := self._inner[module], UntraceableError):
            near = [n for n in self.listed if module in (NETWORK, STEP) or n.startswith(module)]
            raise UntraceableError(
                f"torch.fx cannot look inside {module!r}: {result}. "
                f"These sites need no tracing: {', '.join(near[:30])}."
            )
        return result

    def sites_in(self, module: str) -> list[str]:
        if module not in self.modules:
            raise UnknownNameError("module", module, self.modules)
        self._trace(module)
        return [name for name in self.sites if name.startswith(f"{module}.fx.")]

    def select(self, patterns: str | Iterable[str]) -> list[str]:
        """The sites that names or globs match, in order. A pattern may end in ``@call``."""
        selected: list[str] = []
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            base, call = split_call(pattern)
            module, inner, _ = base.partition(".fx.")
            names = self.sites_in(module) if inner and base not in self.listed else self.listed
            matched = [base] if base in names else [n for n in names if fnmatchcase(n, base)]
            if not matched:
                advice = "agent.sites lists them all."
                if base in self.modules:
                    advice = f"The module {base!r} is never called as a module during a step."
                raise UnknownNameError("site", base, names, advice)
            for name in matched:
                selected.append(name if call is None else f"{name}@{self._call(name, call)}")
        return list(dict.fromkeys(selected))

    def one(self, pattern: str) -> str:
        if len(names := self.select(pattern)) > 1:
            raise ValueError(f"Name one site. {pattern!r} matches {', '.join(names)}.")
        return names[0]

    def calls(self, site: str) -> int:
        """How many times a step the site is computed."""
        if site not in self.leaves:
            return len(self.sites[site].axes)
        return len(self.writer(site).calls) if self.can_write(site) else 1

    def last_call(self, name: str) -> str:
        """A selected name, narrowed to the last call if it stands for several."""
        if name not in self.sites or name in self.leaves:
            return name
        return f"{name}@{self.calls(name) - 1}"

    def _call(self, site: str, call: int) -> int:
        if not -(count := self.calls(site)) <= call < count:
            raise ValueError(f"{site} has {count} call(s) a step, from 0, so no call {call}.")
        return call % count

    def can_write(self, site: str) -> bool:
        try:
            return site not in self.leaves or bool(self.writer(site))
        except UntraceableError:
            return False

    def _holds(self, event: Event, site: str, steps: list[Observed]) -> bool:
        """Whether the event's tensor is the state leaf, on both steps that had a memory."""
        if (info := self.sites.get(event.point.name)) is None:
            return False
        leaf = self.leaves[site]
        for step in steps[1:]:
            same = [e for e in step.events if (e.point, e.call) == (event.point, event.call)]
            wanted = leaf.read(trees.tensors(step.state, "state")[leaf.path]).flatten(0)
            if not same or not _equal(
                to_front(same[0].value, info.axes[event.call]).flatten(), wanted
            ):
                return False
        return True

    def _first(self, site: str, steps: list[Observed]) -> Event | None:
        return next((e for e in steps[-1].events if self._holds(e, site, steps)), None)

    def writer(self, site: str) -> Writer:
        """Where to change a state leaf so that both this step's output and the memory see it."""
        if site not in self._writers:
            try:
                event = self._find_writer(site)
            except UntraceableError as error:
                raise UntraceableError(
                    f"{site} can be read, but not changed within the step that computes it. "
                    f"Use prev_{site}, the same memory on its way into the next step. ({error})"
                ) from None
            name, module = event.point.name, self.modules[event.point.module]
            count = len(self.sites[name].axes)
            rivals = (self._first(other, self._steps) for other in self.leaves if other != site)
            # Earlier calls are ticks, unless the module also serves other purposes.
            shared = (
                event.point.kind == "output"
                and _is_stock(module)
                and type(module) is not nn.Identity
            )
            shared |= any(
                e and e.point.module == event.point.module and e.call != event.call for e in rivals
            )
            ticks = event.call == count - 1 and not shared
            self._writers[site] = Writer(name, tuple(range(count)) if ticks else (event.call,))
        return self._writers[site]

    def _find_writer(self, site: str) -> Event:
        event = self._first(site, self._steps)
        if event is None:
            raise UntraceableError("no module returns it")
        point = event.point
        if point.kind == "gate" or (
            point.kind == "output" and _is_stock(self.modules[point.module])
        ):
            return event
        if point.module == STEP and point.kind == "input":
            raise UntraceableError("the step passes it on unchanged")
        born_in = point.module if point.kind == "output" else event.inside
        try:
            node = self._first(site, self._trace(born_in))
        except UntraceableError:
            outputs = [
                e
                for e in self._steps[-1].events
                if (e.point.module, e.point.kind, e.call) == (born_in, "output", event.call)
            ]
            if point.kind == "output" and len(outputs) == 1:
                return event  # nothing else leaves the module, so nothing can bypass the change
            raise
        if node is None or node.point.kind != "node":
            raise UntraceableError("no single operation computes it")
        if operation(node.point.name.split(".")[-1]) in _PACKING:
            raise UntraceableError(f"it is packed from pieces, found in sites_in({born_in!r})")
        return node


def _is_stock(module: nn.Module) -> bool:
    """Whether it is one of torch's own layers, which use nothing after computing their output."""
    return type(module).forward.__module__.startswith("torch.nn") and not any(module.children())
