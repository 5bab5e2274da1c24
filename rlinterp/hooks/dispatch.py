"""Connects hooks to sites for a run, and calls them with batch-first tensors."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rlinterp import trees
from rlinterp.hooks.anatomy import Anatomy
from rlinterp.hooks.sites import Hook, Point, Site, from_front, split_call, to_front
from rlinterp.hooks.taps import Taps


@dataclass
class _Binding:
    site: str
    hook: Hook
    #: From the calls of the tapped point to those of the site; None for every call.
    calls: dict[int, int] | None
    writes: bool
    fired: bool = False


def on_a_copy(hook: Hook) -> Hook:
    """Lets a user's hook change its tensor in place without reaching tensors that share memory."""

    def guarded(tensor: Tensor, site: Site) -> Tensor:
        result = hook(copy := tensor.clone(), site)
        return copy if result is None else result

    return guarded


class Dispatcher:
    """``hooks`` may replace tensors, and run in order. ``readers`` run after them and only look."""

    def __init__(
        self,
        anatomy: Anatomy,
        hooks: Iterable[tuple[str, Hook]] = (),
        readers: Iterable[tuple[str, Hook]] = (),
    ) -> None:
        self._anatomy = anatomy
        self._taps = Taps(self._visit, anatomy.traces)
        self._bindings: dict[str, list[_Binding]] = defaultdict(list)
        self._calls = Counter[str]()
        self._moment: Any = None
        for writes, pairs in ((True, hooks), (False, readers)):
            for pattern, hook in pairs:
                for name in anatomy.select(pattern):
                    self._bind(*split_call(name), hook, writes)

    def _bind(self, site: str, call: int | None, hook: Hook, writes: bool) -> None:
        anatomy = self._anatomy
        point, calls = site, None if call is None else {call: call}
        if site in anatomy.leaves and (writes or call is not None) and anatomy.can_write(site):
            writer = anatomy.writer(site)
            point = writer.site
            calls = {at: tick for tick, at in enumerate(writer.calls) if call in (None, tick)}
        elif site in anatomy.leaves and call is None:
            calls = {0: -1}
        self._bindings[point].append(_Binding(site, hook, calls, writes))

    def install(self) -> None:
        """Taps the modules that hold bound sites. Call inside `attributes.restored`."""
        points = defaultdict(list)
        for name in self._bindings:
            if (point := self._anatomy.sites[name].point).module:
                points[point.module].append(point)
        for module, held in points.items():
            nodes = [point.name.split(".")[-1] for point in held if point.kind == "node"]
            self._taps.install(module, self._anatomy.modules[module], {p.kind for p in held}, nodes)

    def step(self, observation: Any, state: Any, extras: Any, moment: Any) -> tuple[Any, Any]:
        """One step of the agent. Hooks find ``moment`` on their site."""
        self._moment = moment
        self._calls.clear()
        state = self._visit_state("prev_", state)
        self._taps.active = True
        try:
            policy, state = self._anatomy.stepper(observation, state, extras)
        finally:
            self._taps.active = False
        return policy, self._visit_state("", state)

    def check_fired(self) -> None:
        for bindings in self._bindings.values():
            for binding in bindings:
                if not binding.fired:
                    raise ValueError(f"The hook on {binding.site} never ran: no step reached it.")

    def _visit(self, point: Point, tensor: Tensor) -> Tensor:
        if point.name not in self._bindings:
            return tensor
        call, axes = self._calls[point.name], self._anatomy.sites[point.name].axes
        self._calls[point.name] += 1
        axis = axes[min(call, len(axes) - 1)]
        front = to_front(tensor, axis)
        self._taps.active = False  # a hook may call the network itself
        result = self._run(point.name, call, front)
        self._taps.active = True
        return tensor if result is front else from_front(result, axis, tensor)

    def _visit_state(self, prefix: str, state: Any) -> Any:
        hooked = {
            n: leaf for n, leaf in self._anatomy.leaves.items() if prefix + n in self._bindings
        }
        if not hooked:
            return state
        held, changed = trees.tensors(state, "state"), False
        for name, leaf in hooked.items():
            if leaf.path not in held:  # the first step of an agent that starts from None
                continue
            whole = held[leaf.path]
            front = leaf.read(whole)
            if (result := self._run(prefix + name, 0, front)) is front:
                continue
            if not prefix:
                if not torch.equal(result, front):
                    self._anatomy.writer(name)  # raises, and says why
            elif leaf.layer is None:
                held[leaf.path], changed = from_front(result, leaf.axis, whole), True
            else:
                layer = from_front(result, 0, whole)
                held[leaf.path], changed = whole.select_scatter(layer, 0, leaf.layer), True
        return trees.map_tensors(lambda path, _: held[path], state, "state") if changed else state

    def _run(self, point: str, call: int, tensor: Tensor) -> Tensor:
        for binding in self._bindings[point]:
            if binding.calls is not None and call not in binding.calls:
                continue
            site = Site(binding.site)
            site.call = call if binding.calls is None else binding.calls[call]
            site.moment, binding.fired = self._moment, True
            # A state leaf may have another shape than the point at which it is computed.
            shape = self._anatomy.sites[site].shape
            given = tensor if site == point else tensor.reshape(len(tensor), *shape)
            result = binding.hook(given, site)
            if not binding.writes or result is None or result is given:
                continue
            if not isinstance(result, Tensor) or result.shape != given.shape:
                found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
                raise ValueError(
                    f"The hook on {site} returned {found}, not a tensor of {tuple(given.shape)}."
                )
            tensor = result.to(tensor.dtype).reshape(tensor.shape)
        return tensor
