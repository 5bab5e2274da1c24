"""Trains a Dreamer: the world model on replayed steps, the actor and critic in imagination."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlinterp.precision import fast_arithmetic
from rlinterp.zoo.arena import Arena, lambda_returns
from rlinterp.zoo.codes import LAG, Code
from rlinterp.zoo.dreamer import Dreamer, DreamerConfig, Latent
from rlinterp.zoo.dreamer_formats import KIND
from rlinterp.zoo.optimizer import MuonAdam
from rlinterp.zoo.replay import Replay, Steps
from rlinterp.zoo.training import RunSettings, Trainer
from rlinterp.zoo.weights import save_weights

_BEHAVIOUR = ("actor", "critic")
#: A code is finished on this many replayed stretches, of this length.
_STRETCHES, _STRETCH = 100, 500


@dataclass(frozen=True)
class DreamerSettings(RunSettings):
    FIXED: ClassVar[tuple[str, ...]] = ("seed", "muon")

    #: Steps played before the first update: at random in a new run. They count towards ``steps``
    #: only then; a resumed run plays them again, to refill its buffer.
    prefill: int = 9600
    capacity: int = 100_000
    #: Environments side by side. Each takes one step for each update.
    width: int = 32
    batch: int = 24
    length: int = 20
    #: Imagined rollouts for each update, from as many of the replayed states.
    dreams: int = 160
    horizon: int = 10
    discount: float = 0.97
    entropy: float = 0.02
    #: The world model's. It falls to zero over the last quarter of the run.
    rate: float = 2e-3
    #: Muon on the world model's hidden matrices, in place of Adam. It learns sooner.
    muon: bool = True
    actor_rate: float = 5e-4
    reconstruction: float = 4.0
    reward: float = 35.0
    free_nats: float = 0.1


def _where(first: Tensor, start: Latent, latent: Latent) -> Latent:
    return Latent(*(torch.where(first[:, None], a, b) for a, b in zip(start, latent, strict=True)))


def _stacked(latents: list[Latent]) -> Latent:
    return Latent(*map(torch.stack, zip(*latents, strict=True)))


def _divergence(p: Tensor, q: Tensor, free: float) -> Tensor:
    return (p.exp() * (p - q)).sum((-2, -1)).clamp(min=free).mean()


class DreamerTrainer(Trainer):
    def __init__(
        self,
        name: str,
        config: DreamerConfig,
        batched: Callable[[int], Any],
        settings: DreamerSettings,
    ) -> None:
        self.kind, self.settings, self._batched = f"a {name} training state", settings, batched
        self.model = model = Dreamer(config)
        for head in (model.reward, model.critic):
            for weight in head[-1].parameters():
                nn.init.zeros_(weight)
        self.slow = copy.deepcopy(model.critic).requires_grad_(False)
        self.net = nn.ModuleDict({"model": model, "slow": self.slow})
        self.spread = torch.zeros(())
        self.net.register_buffer("spread", self.spread)
        behaviour = [*model.actor.parameters(), *model.critic.parameters()]
        self._world = nn.ModuleDict(
            {n: m for n, m in model.named_children() if n not in _BEHAVIOUR}
        )
        self._world.register_parameter("start", model.start)
        matrices = {name for name, weight in self._world.named_parameters() if weight.ndim == 2}
        hidden = {name for name in matrices if name.endswith(("linear.weight", "0.weight"))}
        self._muon = MuonAdam(self._world, lambda name: settings.muon and name in hidden, 0.0)
        self._adam = torch.optim.Adam(behaviour, settings.actor_rate, eps=1e-5, fused=True)
        self.optimizers = {**self._muon.parts, "behaviour": self._adam}

    def begin(self, rng: np.random.Generator) -> None:
        settings, self._rng = self.settings, rng
        self.arena = Arena(self._batched(settings.width), settings.width, rng)
        self.replay = Replay(settings.capacity, self.model.config.observation)
        self._episodes: list[list[Steps]] = [[] for _ in self.arena.slots]
        self._latent = self.model.initial_state(settings.width)
        self._actions, played = torch.zeros(settings.width, dtype=torch.int64), 0
        while played < settings.prefill or self.replay.written < 2 * settings.length:
            self._play(at_random=self.step == 0)
            played += settings.width
        self.step = self.step or played

    @torch.no_grad()
    def _play(self, at_random: bool = False) -> None:
        arena, model = self.arena, self.model
        images, first = arena.observe(), torch.from_numpy(arena.ages == 0)
        for slot in np.flatnonzero(first):
            self._episodes[slot] = [Steps(images[slot].numpy(), 0, 0.0, True, False)]
        log_probs = torch.zeros(len(first), model.config.actions)
        if not at_random:
            latent = _where(first, model.initial_state(1), self._latent)
            log_probs, self._latent = model(images, latent, model.one_hot(self._actions, first))
        self._actions = log_probs.exp().multinomial(1)[:, 0]
        rewards, terminated, truncated = arena.act(self._actions, restart=False)
        outcomes = (x.numpy() for x in (arena.observe(), self._actions, rewards, terminated))
        for episode, image, action, reward, end in zip(self._episodes, *outcomes, strict=True):
            episode.append(Steps(image, action, reward, False, end))
        if len(ended := np.flatnonzero(terminated | truncated)):
            for slot in ended:
                self.replay.add(self._episodes[slot])
            arena.restart(ended)

    def _observe(
        self, embeddings: Tensor, actions: Tensor, firsts: Tensor
    ) -> tuple[Latent, Tensor]:
        """The states along (steps, batch) sequences, and the log-probabilities of their ``z``."""
        model = self.model
        latent = start = model.initial_state(firsts.shape[1])
        latents, posteriors = [], []
        for embedding, action, first in zip(embeddings, actions, firsts, strict=True):
            h = model.advance(_where(first, start, latent) if first.any() else latent, action)
            posteriors.append(model.distribution(model.posterior(torch.cat([h, embedding], -1))))
            latents.append(latent := Latent(h, model.sample(posteriors[-1], None)))
        return _stacked(latents), torch.stack(posteriors)

    def _world_losses(self, steps: Steps) -> tuple[dict[str, Tensor], Latent]:
        model, settings = self.model, self.settings
        pixels, actions = model.pixels(steps.images), model.one_hot(steps.actions, steps.first)
        embeddings = model.encoder(pixels.flatten(0, 1)).unflatten(0, steps.first.shape)
        seen, posterior = self._observe(embeddings, actions, steps.first)
        prior, features = model.distribution(model.prior(seen.h)), seen.features()
        error = model.decoder(features.flatten(0, 1)).float() - pixels.flatten(0, 1)
        going = model.continuation(features)[..., 0].float()
        losses = {
            "reconstruction": settings.reconstruction * error.square().sum() / len(error),
            "reward": settings.reward
            * model.two_hot_loss(model.reward(features), steps.rewards).mean(),
            "continuation": F.binary_cross_entropy_with_logits(going, 1.0 * ~steps.terminal),
            "dynamics": 0.5 * _divergence(posterior.detach(), prior, settings.free_nats),
            "representation": 0.1 * _divergence(posterior, prior.detach(), settings.free_nats),
        }
        if model.code is not None:
            losses |= model.code.losses(*seen, embeddings, actions, steps.first)
        return losses, Latent(*(part.detach().flatten(0, 1) for part in seen))

    def _finish(self, code: Code) -> None:
        """Fits the code alone to the final world model, on the states of whole episodes.

        Until now it has seen only those of short sequences, which all begin with an empty memory.
        """
        model, length = self.model, min(_STRETCH, self.replay.held // 2)
        steps = self.replay.sample(length, _STRETCHES, self._rng)
        with torch.no_grad():
            embeddings = torch.stack([model.encoder(model.pixels(x)) for x in steps.images])
            actions = model.one_hot(steps.actions, steps.first)
            seen, _ = self._observe(embeddings, actions, steps.first)
        window, updates = torch.arange(min(LAG + 1, length))[:, None], self.step // 50
        optimizer = MuonAdam(code, lambda _: False, 0.0)
        for update in range(updates):
            starts = torch.randint(length - len(window) + 1, (256,))
            at = starts + window, torch.randint(_STRETCHES, (256,))
            losses = code.losses(*(x[at] for x in (*seen, embeddings, actions, steps.first)))
            rate = self.settings.rate * min(1, 4 * (1 - update / updates))
            optimizer.descend(torch.stack([*losses.values()]).sum(), rate, clip=10.0)

    @torch.no_grad()
    def _imagine(self, start: Latent) -> tuple[Latent, Tensor]:
        latents, actions = [start], []
        for _ in range(self.settings.horizon):
            log_probs = self.model.policy(latents[-1])
            actions.append(self.model.sample(log_probs[:, None], None))
            latents.append(self.model.dream(latents[-1], actions[-1]))
        return _stacked(latents), torch.stack(actions)

    def _behaviour_losses(self, start: Latent, terminal: Tensor) -> dict[str, Tensor]:
        model, settings = self.model, self.settings
        dreamt, actions = self._imagine(start)
        features = dreamt.features()
        logits = model.critic(features)
        with torch.no_grad():
            values, slow = model.expectation(logits), model.expectation(self.slow(features[:-1]))
            going = settings.discount * model.continuation(features[1:])[..., 0].float().sigmoid()
            rewards = model.expectation(model.reward(features[1:]))
            targets = lambda_returns(rewards, going, values[1:], 0.95)
            weights = torch.cat([1.0 * ~terminal[None], going[:-1]]).cumprod(0)
            self.spread.lerp_(targets.quantile(torch.tensor([0.05, 0.95])).diff()[0], 0.01)
            advantages = (targets - values[:-1]) / self.spread.clamp(min=1)
        log_probs = model.policy(Latent(dreamt.h[:-1], dreamt.z[:-1]))
        gain = log_probs * (actions * advantages[..., None] - settings.entropy * log_probs.exp())
        critic = model.two_hot_loss(logits[:-1], targets) + model.two_hot_loss(logits[:-1], slow)
        return {"actor": -(weights * gain.sum(-1)).mean(), "critic": (weights * critic).mean()}

    def update(self) -> dict[str, Any]:
        settings = self.settings
        self._play()
        self.step += settings.width
        steps = self.replay.sample(settings.length, settings.batch, self._rng)
        with fast_arithmetic():
            world, seen = self._world_losses(steps)
        rate = settings.rate * min(1, 4 * max(1.02 - self.step / settings.steps, 0.02))
        self._muon.descend(torch.stack([*world.values()]).sum(), rate, clip=10.0)
        rows = torch.randperm(len(seen.h))[: settings.dreams]
        with fast_arithmetic():
            start = Latent(seen.h[rows], seen.z[rows])
            behaviour = self._behaviour_losses(start, steps.terminal.flatten()[rows])
        self._adam.zero_grad()
        torch.autograd.backward(torch.stack([*behaviour.values()]).sum())
        self._adam.step()
        for slow, fast in zip(self.slow.parameters(), self.model.critic.parameters(), strict=True):
            slow.lerp_(fast.detach(), 0.02)
        if self.model.code is not None and self.step >= settings.steps:
            self._finish(self.model.code)
        return world | behaviour | self.arena.scores()

    def export(self, path: Path, training: Any) -> None:
        save_weights(path, KIND, self.model.config, self.model.state_dict(), training)
