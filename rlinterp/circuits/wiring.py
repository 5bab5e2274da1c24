"""Which layer feeds which, read from autograd's record of a few steps."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor


def wiring(output: Tensor, layers: Mapping[Tensor, str]) -> list[tuple[str, str]]:
    """The edges between the ``layers`` that own some leaf tensors, in the order that they ran."""

    def inputs(node: Any) -> list[Any]:
        return [parent for parent, _ in node.next_functions if parent is not None]

    def owner(node: Any) -> str | None:
        node = inputs(node)[0] if node.name() == "TBackward0" else node
        return layers.get(getattr(node, "variable", None))  # type: ignore[arg-type]

    nodes, stack = {output.grad_fn}, [output.grad_fn]
    while stack:
        stack += (fresh := {*inputs(stack.pop())} - nodes)
        nodes |= fresh
    sources: dict[Any, list[str]] = {}
    edges: dict[tuple[str, str], None] = {}
    # Autograd numbers operations as they run, so this visits each after its inputs.
    for node in sorted((n for n in nodes if owner(n) is None), key=lambda n: n._sequence_nr()):  # type: ignore[union-attr]
        fed = list(dict.fromkeys(s for parent in inputs(node) for s in sources.get(parent, [])))
        own = list(dict.fromkeys(filter(None, map(owner, inputs(node)))))
        edges |= dict.fromkeys((source, layer) for source in fed for layer in own)
        sources[node] = own or fed
    return list(edges)
