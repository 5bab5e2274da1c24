"""Sites inside a module: torch.fx traces that module alone, with its children as leaves."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

from rlinterp import trees
from rlinterp.hooks.attributes import attributes, restored
from rlinterp.hooks.rnn import Visit


class UntraceableError(ValueError):
    """torch.fx cannot reproduce this module."""


class _OneModuleTracer(fx.Tracer):
    proxy_buffer_attributes = True

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return True


class _Flattened(nn.Module):
    """Presents a call with any arguments as a function from a list of tensors to a list."""

    def __init__(self, module: nn.Module, call: Callable[..., Any], arguments: Any) -> None:
        super().__init__()
        self.module, self.call, self.arguments = module, call, arguments
        self.output: Any = None

    def forward(self, flat: Any) -> list[Any]:
        # All inputs are unpacked first, which tells them from the module's own indexing.
        inputs = {path: flat[i] for i, path in enumerate(trees.tensors(self.arguments))}
        args, kwargs = trees.map_tensors(lambda path, _: inputs[path], self.arguments)
        self.output = self.call(*args, **kwargs)
        return list(trees.leaves(self.output).values())


class _Runner(fx.Interpreter):
    def __init__(self, trace: "_Trace", visit: Visit) -> None:
        super().__init__(trace.root, graph=trace.graph)
        self.extra_traceback = False
        self.names, self.visit = trace.names, visit

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        if n in self.names and isinstance(value, Tensor):
            return self.visit(self.names[n], value)
        return value


@dataclass(frozen=True)
class _Trace:
    root: _Flattened
    graph: fx.Graph
    names: dict[fx.Node, str]
    counts: Counter[str]


def operation(node_name: str) -> str:
    """``"tanh"`` for the node ``"tanh_2"``."""
    return re.sub(r"_\d+$", "", node_name)


def _trace(module: nn.Module, call: Callable[..., Any], arguments: Any) -> _Trace:
    root, before, noise = (
        _Flattened(module, call, arguments),
        attributes(module),
        torch.get_rng_state(),
    )
    with restored(module), torch.random.fork_rng(devices=[]):
        try:
            graph = _OneModuleTracer().trace(root)
        except Exception as error:
            raise UntraceableError(f"{type(error).__name__}: {error}") from error
        if kept := [k for k, value in attributes(module).items() if value is not before.get(k)]:
            raise UntraceableError(f"it keeps state in self.{kept[0]}")
        if not torch.equal(noise, torch.get_rng_state()):
            raise UntraceableError("it draws noise of a fixed shape, which a trace would freeze")
    nodes = [node for node in graph.nodes if node.op in ("call_function", "call_method")]
    names, counts = {}, Counter[str]()
    for node in nodes[len(trees.tensors(arguments)) :]:
        base = operation(node.name)
        names[node] = f"{base}_{counts[base]}" if counts[base] else base
        counts[base] += 1
    return _Trace(root, graph, names, counts)


class Traces:
    """One module's traces: one for each structure of arguments, such as a first step's None."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._traces: dict[str, _Trace] = {}

    def is_stable(self, node_name: str) -> bool:
        """Whether the name means the same node in every trace so far."""
        return len({trace.counts[operation(node_name)] for trace in self._traces.values()}) == 1

    def prepare(self, call: Callable[..., Any], arguments: Any, needed: Collection[str]) -> _Trace:
        key = repr(trees.map_tensors(lambda *_: ..., arguments))
        if key not in self._traces:
            self._traces[key] = _trace(self._module, call, arguments)
        for name in needed:
            if not self.is_stable(name):
                raise UntraceableError(f"{name!r} is a different operation on different steps")
        return self._traces[key]

    @staticmethod
    def run(trace: _Trace, arguments: Any, visit: Visit) -> Any:
        values = iter(_Runner(trace, visit).run(list(trees.tensors(arguments).values())))
        return trees.map_leaves(lambda _: next(values), trace.root.output)
