"""Learns binary gates by cloning an agent's behaviour through the masked agent's own memory."""

import numpy as np
import torch
from torch import Tensor

from rlinterp.agents.agent import Agent
from rlinterp.causal.pairs import behaviour
from rlinterp.circuits.mask import Level, Mask, gate_layout, layer_of, spread
from rlinterp.circuits.wiring import wiring
from rlinterp.rollout.episodes import Episodes

_BOUND, _RECENT = 8.0, 4


class MaskSearch:
    """Straight-through gates: the forward pass is always the binary mask, never a soft one.

    ``shown`` is the behaviour to clone. Only observations and actions are fed, never its states.
    """

    def __init__(self, agent: Agent, shown: Episodes, level: Level, horizon: int, seed: int):
        self.agent, self.level, self._rng = agent, level, np.random.default_rng(seed)
        self._horizon, self._lessons = horizon, list[tuple[Episodes, Tensor]]()
        self.teach(shown)
        self._weights, layout = agent.parameters(), gate_layout(agent, level)
        self._shapes = dict(layout.values())
        leaves = {name: self._weights[name].clone().requires_grad_() for name in layout}
        with torch.enable_grad():
            loss = self._loss(leaves, 3)
            if not loss.requires_grad:
                raise ValueError(f"The policy of {agent.name} depends on no {level} to mask.")
            owners = {leaves[name]: layer_of(gate, level) for name, (gate, _) in layout.items()}
            self._edges = wiring(loss, owners)
            slopes = torch.autograd.grad(loss, [*leaves.values()], allow_unused=True)
        # What the policy never reads, such as a critic or a decoder, is left out from the start.
        self._gate = {n: layout[n][0] for n, s in zip(leaves, slopes, strict=True) if s is not None}
        self._sizes = {gate: self._shapes[gate].numel() for gate in self._gate.values()}
        self.logits = self._staggered()
        self._adam = torch.optim.Adam([self.logits], eps=1e-12, fused=True)

    def _staggered(self) -> Tensor:
        """Small weights start nearer to closing. If all closed at once, none would get a signal."""
        sizes = {}
        for name, gate in self._gate.items():
            weight, shape = self._weights[name], self._shapes[gate]
            size = weight.abs() / weight.square().mean().sqrt().clamp(min=1e-30)
            if self.level == "weights":
                sizes[gate] = (size + 10 * (weight.ndim == 1)).flatten()
            else:
                sizes.setdefault(gate, size.reshape(-1, *shape, weight[0].numel()).mean((0, 2)))
        ranks = torch.cat([*sizes.values()]).argsort(stable=True).argsort()
        return 0.4 + 4 * ranks / len(ranks)

    def teach(self, shown: Episodes) -> None:
        """Adds episodes whose recorded policy is to be cloned."""
        self._lessons.append((shown, behaviour(self.agent.replace(greedy=False), shown)))

    def _loss(self, weights: dict[str, Tensor], horizon: int) -> Tensor:
        # Half of the batches come from the first lesson, and half from one of the latest.
        latest = self._lessons[-self._rng.integers(1, min(len(self._lessons), _RECENT) + 1)]
        shown, targets = self._lessons[0] if self._rng.random() < 0.5 else latest
        agent = self.agent.with_parameters(weights)
        chosen = self._rng.permutation(len(shown))[: agent.gradient_batch]
        lengths = shown.lengths[chosen].clip(max=horizon)
        data = shown.sequences(chosen, lengths)
        policy = data.unpadded(agent.run_with_cache(data, (), grad=True)[0])
        return agent.head.loss(policy, targets[shown.rows_of(chosen, lengths)].to(policy)).mean()

    def _split(self, flat: Tensor) -> dict[str, Tensor]:
        parts = zip(self._sizes, flat.split([*self._sizes.values()]), strict=True)
        return {gate: part.view(self._shapes[gate]) for gate, part in parts}

    def step(self, penalty: float, rate: float) -> None:
        """One update, with ``penalty`` as the cost of each gate that is open."""
        opened = (self.logits > 0).to(self.logits).requires_grad_()
        with torch.enable_grad():
            gates, weights = self._split(opened), self._weights
            masked = {n: weights[n] * spread(gates[g], weights[n]) for n, g in self._gate.items()}
            (slope,) = torch.autograd.grad(self._loss(masked, self._horizon), opened)
        chance = self.logits.sigmoid()
        self.logits.grad = slope.nan_to_num_(0.0, 0.0, 0.0).add_(penalty).mul_(chance - chance**2)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self.logits.clamp_(-_BOUND, _BOUND)

    def mask(self, size: int | None = None) -> Mask:
        """The open gates, or the ``size`` that are most open."""
        opened = self.logits > 0
        if size is not None:
            opened = torch.zeros_like(opened).index_fill_(0, self.logits.topk(size).indices, True)
        closed = {
            gate: torch.zeros(shape, dtype=torch.bool) for gate, shape in self._shapes.items()
        }
        return Mask(self.level, closed | self._split(opened.cpu()), self._edges)
