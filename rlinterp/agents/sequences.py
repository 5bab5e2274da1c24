"""Runs an agent over fixed sequences of observations, with gradients through time if wanted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp import trees
from rlinterp.agents.session import Moment, running
from rlinterp.envs.observations import take
from rlinterp.errors import UnknownNameError
from rlinterp.hooks.dispatch import on_a_copy
from rlinterp.hooks.sites import Hook, Site, find_call

if TYPE_CHECKING:
    from rlinterp.agents.agent import Agent


@dataclass(frozen=True)
class Sequences:
    """Episodes side by side, time first. A short one repeats its last row, which is not valid."""

    observations: Any
    seeds: NDArray[np.int64]
    valid: NDArray[np.bool_]
    actions: NDArray[Any] | None = None
    rewards: NDArray[Any] | None = None
    legal: NDArray[np.bool_] | None = None

    def unpadded(self, values: Tensor) -> Tensor:
        """(steps, batch, ...) values as the valid rows, episode by episode."""
        return values.transpose(0, 1)[torch.tensor(self.valid.T)]


def _as_sequences(agent: "Agent", inputs: Any) -> Sequences:
    if isinstance(inputs, Sequences):
        return inputs
    if hasattr(inputs, "sequences"):
        return inputs.sequences()
    if {"previous_action", "previous_reward"} & {*agent.extras.values()}:
        raise ValueError("This agent reads its previous action or reward, so pass it Episodes.")
    leaf, sample = (next(iter(trees.leaves(x).values())) for x in (inputs, agent.world.samples))
    if np.ndim(leaf) != sample.ndim + 1:
        raise ValueError(
            f"Observations must be (steps, batch, *{sample.shape[1:]}), not {np.shape(leaf)}."
        )
    return Sequences(inputs, np.arange(leaf.shape[1]), np.ones(leaf.shape[:2], bool))


class Cache(Mapping[str, Tensor]):
    """(steps, batch, ...) activations. ``cache["cell"]`` is the last call, ``"cell@0"`` first."""

    def __init__(self) -> None:
        self._steps: dict[str, list[Tensor]] = defaultdict(list)
        self._zeros: dict[str, list[Tensor]] = defaultdict(list)

    def _record(self, tensor: Tensor, site: Site) -> None:
        self._steps[site.key].append(tensor.clone())

    def _mark(self, tensor: Tensor, site: Site) -> Tensor:
        if not tensor.is_floating_point():
            return tensor
        self._zeros[site.key].append(zero := torch.zeros_like(tensor, requires_grad=True))
        return tensor + zero

    def __getitem__(self, site: str) -> Tensor:
        return torch.stack(self._steps[find_call(site, self._steps)])

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(key.partition("@")[0] for key in self._steps))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def gradient(self, scalar: Tensor, site: str) -> Tensor:
        """The gradient of ``scalar`` at a site on every step, through all later steps."""
        if not self._zeros:
            raise UnknownNameError("gradient at", site, [], "Run with grad=True.")
        zeros = self._zeros[find_call(site, self._zeros)]
        return torch.stack(
            torch.autograd.grad(scalar, zeros, retain_graph=True, materialize_grads=True)
        )


def run_sequences(
    agent: "Agent", inputs: Any, sites: list[str], hooks: Iterable[tuple[str, Hook]], grad: bool
) -> tuple[Tensor, Cache]:
    data, cache = _as_sequences(agent, inputs), Cache()
    steps, rows = data.valid.shape
    if agent.noise and agent.noise.serial and rows > 1:
        raise ValueError("This agent's noise is shared across a batch: pass one episode at a time.")
    writers = [(site, on_a_copy(hook)) for site, hook in hooks]
    if grad:
        writers += [(s, cache._mark) for s in sites if agent.anatomy.can_write(s.partition("@")[0])]
    policies, state = [], ...
    with running(agent, writers, [(site, cache._record) for site in sites], grad) as session:
        for t in range(steps):
            actions = data.actions[t - 1] if t and data.actions is not None else None
            moment = Moment(
                take(data.observations, t),
                agent.world.player,
                episode=np.arange(rows),
                seed=data.seeds,
                step=np.full(rows, t),
                previous_action=agent.head.as_input(actions, rows),
                previous_reward=data.rewards[t - 1]
                if t and data.rewards is not None
                else np.zeros(rows),
                first=np.full(rows, t == 0),
                legal=None if data.legal is None else data.legal[t],
            )
            policy, state = session.step(moment, state)
            policies.append(policy.values)
    return torch.stack(policies), cache
