"""Runs an agent for a few steps with every module tapped, and notes what passes where."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from rlinterp import trees
from rlinterp.hooks import rnn
from rlinterp.hooks.attributes import restored
from rlinterp.hooks.sites import Kind, Point
from rlinterp.hooks.taps import Taps
from rlinterp.hooks.tracing import Traces

#: The name of the whole network, and of the user's step function around it.
NETWORK, STEP = "self", "step_function"


class Stepper(nn.Module):
    """The step function as a module, so that it can be tapped and traced like any other."""

    def __init__(self, net: nn.Module, step: Callable[..., Any]) -> None:
        super().__init__()
        self.net = net
        vars(self)["step"] = step

    def forward(self, observation: Any, state: Any, extras: Mapping[str, Tensor]) -> Any:
        return vars(self)["step"](self.net, observation, state, **extras)

    def precision(self) -> tuple[torch.device, torch.dtype]:
        """Where the network lives, and the type of its floats."""
        floats = (t for t in (*self.parameters(), *self.buffers()) if t.is_floating_point())
        example = next(floats, torch.empty(0))
        return example.device, example.dtype

    def tappable(self) -> dict[str, nn.Module]:
        """Modules by site name. Only state leaves may start with "state", so some get a prefix."""
        named: dict[str, nn.Module] = {STEP: self}
        for path, module in self.net.named_modules():
            reserved = not path or path.startswith(("state", "prev_state"))
            named[trees.join(NETWORK, path) if reserved else path] = module
        return named


@dataclass(frozen=True)
class Event:
    """A tensor passing a point, with the name of the module whose code was running."""

    point: Point
    call: int
    value: Tensor
    inside: str


@dataclass
class Observed:
    """One step of a survey."""

    events: list[Event] = field(default_factory=list)
    policy: Any = None
    state: Any = None

    def by_site(self) -> dict[str, list[Event]]:
        grouped = defaultdict(list)
        for event in self.events:
            grouped[event.point.name].append(event)
        return grouped


#: ``inputs(step, batch)`` gives the observation and the extra arguments for a survey's step.
Inputs = Callable[[int, int], tuple[Any, dict[str, Tensor]]]


def _jitter(_: str, leaf: Tensor) -> Tensor:
    return (
        leaf + 0.1 * torch.rand_like(leaf)
        if leaf.is_floating_point() or leaf.is_complex()
        else leaf
    )


def survey(
    stepper: Stepper,
    inputs: Inputs,
    initial_state: Callable[[Any, int], Any],
    batch: int,
    traces: Mapping[str, Traces],
    traced: Collection[str] = (),
) -> list[Observed]:
    """Three steps from the start, running the ``traced`` modules through torch.fx.

    The state and one row's observation are jittered, so that tensors which are equal are the same
    tensor, and do not merely differ by something that happens to be zero.
    """
    steps: list[Observed] = []
    calls: dict[str, int] = defaultdict(int)

    def visit(point: Point, tensor: Tensor) -> Tensor:
        inside = taps.running[-1] if taps.running else ""
        steps[-1].events.append(Event(point, calls[point.name], tensor.clone(), inside))
        calls[point.name] += 1
        return tensor

    taps = Taps(visit, traces)
    with restored(stepper), torch.no_grad(), torch.random.fork_rng():
        torch.manual_seed(0)
        stepper.eval()
        for name, module in stepper.tappable().items():
            kinds: set[Kind] = {"output"} if type(module) is nn.Identity else {"input", "output"}
            if name in traced or rnn.has_twin(module):
                kinds.add("node" if name in traced else "gate")
            taps.install(name, module, kinds)
        state = trees.clone(initial_state(stepper.net, batch))
        taps.active = True
        for t in range(3):
            steps.append(Observed())
            calls.clear()
            observation, extras = inputs(t, batch)
            for leaf in trees.tensors(observation).values():
                leaf[0] = _jitter("", leaf[0])
            torch.manual_seed(t)
            steps[-1].policy, steps[-1].state = stepper(observation, state, extras)
            state = trees.map_tensors(_jitter, trees.clone(steps[-1].state))
    return steps
