"""Recurrent PPO for one player or several, with their own weights or shared ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from rlinterp import trees
from rlinterp.precision import fast_arithmetic
from rlinterp.zoo.actors import KIND, ActorConfig, CastConfig, RecurrentActor, make_actors
from rlinterp.zoo.arena import Arena, lambda_returns
from rlinterp.zoo.drc import DRCConfig
from rlinterp.zoo.optimizer import MuonAdam
from rlinterp.zoo.training import RunSettings, Trainer
from rlinterp.zoo.weights import save_weights

_MUON = ("0.weight", "3.weight", "weight_ih", "weight_hh", "drive.weight", "recurrent.weight")


@dataclass(frozen=True)
class PPOSettings(RunSettings):
    width: int = 128
    unroll: int = 16
    epochs: int = 2
    minibatches: int = 2
    discount: float = 0.97
    #: The weight of the critic's loss.
    value: float = 1.0
    #: Both fall linearly: the rate to a tenth, and the entropy bonus to ``final_entropy``.
    rate: float = 2e-3
    entropy: float = 0.05
    final_entropy: float = 0.005


@dataclass(frozen=True)
class PPOTask:
    name: str
    batched: Callable[[int], Any]
    actors: Sequence[ActorConfig | DRCConfig]
    #: Line-ups, dealt over the slots in turn: the index of each player's actor.
    casts: Sequence[Sequence[int]] = ((0,),)
    #: The (slots, players, features) true state, for a critic that is separate from the actors.
    #: Without it, each actor's own value head is the critic.
    truth: Callable[[Any], NDArray[Any]] | None = None
    #: The training reward, from the batch, the game's reward, the cast and the run's progress.
    reward: Callable[[Any, Tensor, Tensor, float], Tensor] | None = None


class _Rows(NamedTuple):
    """(steps, slots * players, ...) tensors."""

    observations: Tensor
    legal: Tensor
    truth: Tensor
    first: Tensor
    actions: Tensor
    log_probs: Tensor
    values: Tensor


def _cleared(state: Any, first: Tensor) -> Any:
    if not first.any():
        return state
    return trees.map_leaves(lambda x: x * ~first.view(-1, *[1] * (x.ndim - 1)), state)


def _unroll(actor: Any, seen: Tensor, first: Tensor, state: Any) -> tuple[Tensor, Tensor, Any]:
    split, outputs = isinstance(actor, RecurrentActor), []
    for inputs, fresh in zip(actor.encode(seen) if split else seen, first, strict=True):
        *output, state = (actor.remember if split else actor)(inputs, _cleared(state, fresh))
        outputs.append(output)
    stacked = [torch.stack(column) for column in zip(*outputs, strict=True)]
    logits, values = actor.decide(*stacked) if split else stacked
    return logits.float(), values.float(), state


class PPOTrainer(Trainer):
    def __init__(self, task: PPOTask, settings: PPOSettings) -> None:
        self.task, self.settings, self.kind = task, settings, f"a {task.name} training state"
        self.config, self._batch = CastConfig.of(task.actors), task.batched(settings.width)
        self.actors: Any = make_actors(self.config.actors)
        for actor in self.actors:
            actor.get_parameter("policy.weight").data *= 0.01
            if isinstance(actor, RecurrentActor):  # the gate that keeps the memory starts open
                actor.core.bias_hh.data[actor.config.hidden : 2 * actor.config.hidden] += 2
        self.cast = torch.tensor([task.casts[i % len(task.casts)] for i in range(settings.width)])
        self._rows = [(self.cast.flatten() == i).nonzero()[:, 0] for i in range(len(self.actors))]
        self._roles = F.one_hot(torch.arange(settings.width) % len(task.casts))
        self.critic = nn.Sequential()
        if task.truth is not None:
            layers = [nn.Linear(self._truth().shape[1], 128), nn.ReLU(), nn.Linear(128, 128)]
            self.critic.extend([*layers, nn.ReLU(), nn.Linear(128, 1), nn.Flatten(-2)])
        self.net = nn.ModuleDict({"actors": self.actors, "critic": self.critic})
        self._muon = MuonAdam(self.net, lambda name: name.endswith(_MUON), 0.0)
        self.optimizers = self._muon.parts

    def _truth(self) -> Tensor:
        if self.task.truth is None:
            return torch.zeros(self.cast.numel(), 0)
        truth = torch.from_numpy(self.task.truth(self._batch)).float()
        return torch.cat([truth, self._roles[:, None].expand(-1, truth.shape[1], -1)], 2).flatten(
            0, 1
        )

    def begin(self, rng: np.random.Generator) -> None:
        self.arena = Arena(self._batch, self.settings.width, rng)
        pairs = zip(self.actors, self._rows, strict=True)
        self._states = [actor.initial_state(len(rows)) for actor, rows in pairs]

    def _think(self, remember: bool = True) -> _Rows:
        arena, count = self.arena, self.cast.numel()
        seen = arena.observe().reshape(count, *self.task.actors[0].observation)
        first = torch.from_numpy(arena.ages == 0).repeat_interleave(self.cast.shape[1])
        logits, values = torch.zeros(count, self.task.actors[0].actions), torch.zeros(count)
        for i, rows in enumerate(self._rows):
            own, value, state = self.actors[i](seen[rows], _cleared(self._states[i], first[rows]))
            logits[rows], values[rows] = own, value
            self._states[i] = state if remember else self._states[i]
        mask = self._batch.legal(arena.slots) if hasattr(self._batch, "legal") else None
        legal = logits.isfinite() if mask is None else torch.from_numpy(mask).flatten(0, 1)
        log_probs, truth = logits.masked_fill(~legal, -1e9).log_softmax(1), self._truth()
        actions = log_probs.exp().multinomial(1)
        values = self.critic(truth) if len(self.critic) else values
        return _Rows(seen, legal, truth, first, actions, log_probs.gather(1, actions), values)

    @torch.no_grad()
    def _play(self, progress: float) -> tuple[_Rows, Tensor]:
        steps, rewards, going = [], [], []
        for _ in range(self.settings.unroll):
            steps.append(self._think())
            actions = steps[-1].actions.view_as(self.cast).squeeze(1)
            reward, terminated, truncated = self.arena.act(actions, restart=False)
            if self.task.reward is not None:
                reward = self.task.reward(self._batch, reward, self.cast, progress)
            if len(ended := np.flatnonzero(terminated | truncated)):
                self.arena.restart(ended)
            rewards.append(reward.flatten())
            going.append(~(terminated | truncated).repeat_interleave(self.cast.shape[1]))
        rows = _Rows(*map(torch.stack, zip(*steps, strict=True)))
        following = torch.cat([rows.values[1:], self._think(remember=False).values[None]])
        discounts = self.settings.discount * torch.stack(going)
        return rows, lambda_returns(torch.stack(rewards), discounts, following, 0.95)

    def _loss(self, actor: Any, rows: _Rows, targets: Tensor, state: Any, bonus: float) -> Tensor:
        logits, values, _ = _unroll(actor, rows.observations, rows.first, state)
        log_probs = logits.masked_fill(~rows.legal, -1e9).log_softmax(2)
        ratio = (log_probs.gather(2, rows.actions) - rows.log_probs).exp()[..., 0]
        advantages = targets - rows.values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-6)
        gain = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
        entropy = -(log_probs.exp() * log_probs).sum(2)
        values = self.critic(rows.truth).float() if len(self.critic) else values
        return self.settings.value * F.huber_loss(values, targets) - (gain + bonus * entropy).mean()

    def update(self) -> dict[str, Any]:
        settings, starts = self.settings, list(self._states)
        progress = self.step / settings.steps
        rows, targets = self._play(progress)
        bonus = settings.entropy + progress * (settings.final_entropy - settings.entropy)
        rate = settings.rate * (1 - 0.9 * progress)
        for _ in range(settings.epochs):
            orders = [torch.randperm(len(own)) for own in self._rows]
            for parts in zip(*(o.tensor_split(settings.minibatches) for o in orders), strict=True):
                losses = []
                for actor, own, start, part in zip(
                    self.actors, self._rows, starts, parts, strict=True
                ):
                    taken = _Rows(*(column[:, own[part]] for column in rows))
                    state = trees.map_leaves(lambda x, part=part: x[part], start)  # type: ignore[misc]
                    with fast_arithmetic():
                        losses.append(self._loss(actor, taken, targets[:, own[part]], state, bonus))
                self._muon.descend(torch.stack(losses).sum(), rate, clip=len(losses))
        self.step += settings.width * settings.unroll
        return self.arena.scores()

    def export(self, path: Path, training: Any) -> None:
        save_weights(path, KIND, self.config, self.actors.state_dict(), training)
