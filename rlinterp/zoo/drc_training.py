"""Trains a DRC or ResNet on a board game: by imitating a teacher, by model-free RL, or by both."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rlinterp import trees
from rlinterp.precision import fast_arithmetic
from rlinterp.zoo.arena import Arena, lambda_returns
from rlinterp.zoo.drc import DRC, ConvLSTMCell, DRCConfig
from rlinterp.zoo.drc_formats import load_drc, save_drc
from rlinterp.zoo.optimizer import MuonAdam
from rlinterp.zoo.resnet import Block, ResNet, ResNetConfig
from rlinterp.zoo.symmetry import TiedWeights
from rlinterp.zoo.training import RunSettings, Trainer

_COMPILE_FROM_STEPS = 50_000
_MUON = ("drive.weight", "recurrent.weight", "linear.weight", "conv1.weight", "conv2.weight")


@dataclass(frozen=True)
class DRCSettings(RunSettings):
    """``steps`` of imitation, then ``rl_steps`` of RL. With ``steps=0`` the run is pure RL."""

    FIXED: ClassVar[tuple[str, ...]] = ("layers", "ticks", "blocks", "seed")
    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = ("steps", "rl_steps", "blocks", "seed")

    rl_steps: int = 0
    layers: int = 3
    ticks: int = 3
    #: Above zero, the network is a ResNet of this many blocks.
    blocks: int = 0
    rate: float = 4e-3
    rl_rate: float = 1e-4
    weight_decay: float = 0.04
    #: The weight of a penalty on cell states beyond 2, which otherwise drift as counters.
    cell_penalty: float = 0.003
    width: int = 64
    unroll: int = 8
    rl_unroll: int = 20

    @property
    def total(self) -> int:
        return self.steps + self.rl_steps

    def rate_at(self, step: int) -> float:
        """Each phase warms up, holds for its first quarter, then falls linearly to zero."""
        peak, length = self.rate, self.steps
        if step >= self.steps:
            peak, length, step = self.rl_rate, self.rl_steps, step - self.steps
        return peak * min((step + 100) / 5000, 1, (1 - step / length) / 0.75)


class Student:
    """A network at play, with its memory of each board. The acting pass is the training pass."""

    def __init__(self, net: DRC | ResNet, arena: Arena) -> None:
        self.net, self.arena = net, arena
        self.state: Any = net.initial_state(len(arena.slots))

    def cut_gradients(self) -> None:
        # The state always requires gradients, so that one compiled cell serves every step.
        self.state = trees.map_leaves(lambda x: x.detach().requires_grad_(), self.state)

    def think(self, *, remember: bool = True) -> tuple[Tensor, Tensor]:
        """Log-probabilities and values for the current boards."""
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        state = trees.map_leaves(lambda x: x.to(dtype=dtype), self.state)
        logits, value, state = self.net(self.arena.observe(), state)
        if remember:
            self.state = state
        return logits.float().log_softmax(1), value.float()

    def act(self, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the rewards, and which episodes ended."""
        rewards, terminated, truncated = self.arena.act(actions)
        if (ended := terminated | truncated).any():
            self.state = trees.map_leaves(lambda x: x * ~ended.view(-1, 1, 1, 1), self.state)
        return rewards, ended


#: Plays one step, and returns that step's losses. It sees actions and values only: no concept.
Lesson = Callable[[Student], dict[str, Tensor]]


@dataclass(frozen=True)
class BoardGame:
    """The last four actions must be up, down, left and right."""

    name: str
    observation: tuple[int, int, int]
    actions: int
    batched: Callable[[int], Any]
    lesson: Lesson
    #: From the value head as imitation leaves it to roughly the discounted return, so that RL
    #: starts from a critic that is about right.
    critic: Callable[[Tensor], Tensor]


def actor_critic(student: Student, game: BoardGame, unroll: int) -> dict[str, Tensor]:
    """Bush et al.'s IMPALA settings. On-policy, V-trace reduces to lambda-returns."""
    steps = []
    for _ in range(unroll):
        log_probs, value = student.think()
        actions = log_probs.detach().exp().multinomial(1)
        steps.append((log_probs, actions, game.critic(value), *student.act(actions[:, 0])))
    log_probs, actions, values, rewards, ended = map(torch.stack, zip(*steps, strict=True))
    following = torch.cat([values[1:], game.critic(student.think(remember=False)[1])[None]])
    targets = lambda_returns(rewards, 0.97 * ~ended, following.detach(), 0.97)
    return {
        "policy": -(log_probs.gather(2, actions)[..., 0] * (targets - values.detach())).mean(),
        "value": 0.25 * F.mse_loss(values, targets),
        "entropy": 0.01 * (log_probs.exp() * log_probs).sum(2).mean(),
    }


def _network(game: BoardGame, settings: DRCSettings) -> DRC | ResNet:
    if settings.blocks:
        resnet = ResNet(ResNetConfig(game.observation, game.actions, settings.blocks))
        for name, weight in resnet.named_parameters():
            weight.data *= 0.1 if name.endswith("bn2.weight") else 1  # near the identity
        return resnet
    net = DRC(DRCConfig(game.observation, game.actions, settings.layers, settings.ticks))
    for name, weight in net.named_parameters():
        if weight.ndim == 4 or name.endswith("taps.weight"):
            weight.data *= 2 if weight.ndim == 4 else 0.2  # keeps early activations near 1
    return net


class DRCTrainer(Trainer):
    net: DRC | ResNet

    def __init__(self, game: BoardGame, settings: DRCSettings) -> None:
        self.game, self.settings, self.kind = game, settings, f"a {game.name} training state"
        self.net = _network(game, settings)
        self.tied = TiedWeights(self.net)
        self.muon = MuonAdam(self.net, lambda name: name.endswith(_MUON), settings.weight_decay)
        self.optimizers, self._updates, self._imitating = self.muon.parts, 0, False

    def start_from(self, checkpoint: Path) -> None:
        loaded = load_drc(checkpoint, self.game.observation[1:])
        if loaded.config != self.net.config:
            raise ValueError(f"{checkpoint} is a {loaded.config}, not a {self.net.config}.")
        self.tied.load_state_dict(loaded.state_dict())

    def begin(self, rng: np.random.Generator) -> None:
        settings = self.settings
        remaining = min(settings.total, settings.stop_at) - self.step
        if remaining >= _COMPILE_FROM_STEPS and shutil.which("g++"):
            for module in self.net.modules():
                if isinstance(module, ConvLSTMCell | Block):
                    module.compile(dynamic=False)
        arena = Arena(self.game.batched(settings.width), settings.width, rng)
        self.student = Student(self.net, arena)

    def _losses(self, unroll: int) -> dict[str, Tensor]:
        if not self._imitating:
            return actor_critic(self.student, self.game, unroll)
        steps = [self.game.lesson(self.student) for _ in range(unroll)]
        return {name: torch.stack([step[name] for step in steps]).mean() for name in steps[0]}

    def update(self) -> dict[str, Any]:
        settings, student = self.settings, self.student
        self._imitating = self.step < settings.steps
        unroll = settings.unroll if self._imitating else settings.rl_unroll
        student.cut_gradients()
        with fast_arithmetic():
            losses = self._losses(unroll)
        if excess := [
            (layer.c.float().abs() - 2).relu().square().mean() for layer in student.state
        ]:
            losses["cells"] = settings.cell_penalty * torch.stack(excess).sum()
        self.net.zero_grad()
        torch.autograd.backward(torch.stack(list(losses.values())).sum())
        self.tied.project(gradients=True)
        torch.nn.utils.clip_grad_norm_(self.net.parameters(), 1.0, error_if_nonfinite=True)
        self.muon.step(settings.rate_at(self.step))
        self.step, self._updates = self.step + settings.width * unroll, self._updates + 1
        if self._updates % 10 == 0:
            self.tied.project(gradients=False)  # Muon rounds to 16 bits, which unties them
        return losses | student.arena.scores()

    def milestone(self) -> str | None:
        return "imitation" if self._imitating and self.step >= self.settings.steps else None

    def export(self, path: Path, training: Any) -> None:
        self.tied.project(gradients=False)
        save_drc(path, self.net.config, self.tied.state_dict(), training)
