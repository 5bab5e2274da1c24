"""The one hook mechanism: a module's ``forward`` is shadowed, so its tensors pass a callback."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rlinterp import trees
from rlinterp.hooks import rnn
from rlinterp.hooks.sites import Kind, Point
from rlinterp.hooks.tracing import Traces


class Taps:
    """Passes tensors through ``visit(point, tensor)`` while ``active``.

    Install inside `attributes.restored`, which removes the taps again. An inactive tap calls what
    it shadows, so several sets can share one module.
    """

    def __init__(self, visit: Callable[[Point, Tensor], Tensor], traces: Mapping[str, Traces]):
        self.active = False
        #: The names of the tapped modules that are running, outermost first.
        self.running: list[str] = []
        self._visit, self._traces = visit, traces

    def install(
        self, name: str, module: nn.Module, kinds: Collection[Kind], nodes: Collection[str] = ()
    ) -> None:
        """Taps one module. ``nodes`` are the fx nodes that must keep their meaning."""
        shadowed = module.forward

        def forward(*args: Any, **kwargs: Any) -> Any:
            if not self.active:
                return shadowed(*args, **kwargs)
            if "input" in kinds:
                args, kwargs = self._each((args, kwargs), "input", name)
            self.running.append(name)
            try:
                if "node" in kinds:
                    output = self._traced(name, shadowed, (args, kwargs), nodes)
                elif "gate" in kinds and isinstance(args[0] if args else kwargs["input"], Tensor):
                    output = self._unrolled(name, module, shadowed, args, kwargs)
                else:
                    output = shadowed(*args, **kwargs)
            finally:
                self.running.pop()
            return self._each(output, "output", name) if "output" in kinds else output

        vars(module)["forward"] = forward

    def _each(self, tree: Any, kind: Kind, module: str) -> Any:
        """Visits each tensor: ``m.in``, ``m.in.1``, ... or ``m``, ``m.out.1``, ..."""
        changed = {}
        for i, (path, tensor) in enumerate(trees.tensors(tree).items()):
            side = "in" if kind == "input" else "out" if i else ""
            result = self._visit(Point(trees.join(module, side, i or ""), kind, module), tensor)
            if result is not tensor:
                changed[path] = result
        # Callers may rely on getting their own containers back, so those are kept where possible.
        return trees.map_tensors(changed.get, tree) if changed else tree

    def _traced(
        self, name: str, shadowed: Callable[..., Any], arguments: Any, nodes: Collection[str]
    ) -> Any:
        self.active = False
        try:
            trace = self._traces[name].prepare(shadowed, arguments, nodes)
        finally:
            self.active = True

        def visit(node: str, tensor: Tensor) -> Tensor:
            return self._visit(Point(f"{name}.fx.{node}", "node", name), tensor)

        return Traces.run(trace, arguments, visit)

    def _unrolled(
        self, name: str, module: nn.Module, shadowed: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        changed = torch.is_grad_enabled()

        def visit(gate: str, tensor: Tensor) -> Tensor:
            nonlocal changed
            result = self._visit(Point(f"{name}.{gate}", "gate", name), tensor)
            changed = changed or not (result is tensor or torch.equal(result, tensor))
            return result

        # The fused kernel goes first for its shape checks. It also rounds differently, so its
        # result is the one to keep unless a hook changed something.
        fused = shadowed(*args, **kwargs)
        output = rnn.unrolled(module, visit, *args, **kwargs)
        return output if changed else fused
