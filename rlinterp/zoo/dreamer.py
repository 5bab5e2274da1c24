"""DreamerV3 (Hafner et al., 2023), as its PyTorch ports have it: world model, actor, critic."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlinterp.zoo.codes import Code, CodeKind


@dataclass(frozen=True)
class DreamerConfig:
    #: (height, width, colours) of a uint8 image.
    observation: tuple[int, int, int]
    actions: int
    deterministic: int = 256
    groups: int = 8
    classes: int = 8
    hidden: int = 128
    head_layers: int = 1
    #: The first convolution's channels. With 0, the encoder and decoder are MLPs of ``embedding``.
    channels: int = 0
    embedding: int = 128
    #: Pixels, from -0.5 to 0.5, are multiplied by this.
    gain: float = 4.0
    #: Rewards and values are distributions over this many bins, within ``limit`` in symlog space.
    bins: int = 41
    limit: float = 5.0
    code: CodeKind | Literal["none"] = "none"
    code_size: int = 128


class Latent(NamedTuple):
    """``h`` is deterministic. ``z`` is a sample: one-hot groups, side by side."""

    h: Tensor
    z: Tensor

    def features(self) -> Tensor:
        return torch.cat([self.z, self.h], -1)


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs, bias=False), nn.LayerNorm(outputs, 1e-3), nn.SiLU()]


def _mlp(inputs: int, hidden: int, layers: int, outputs: int | None = None) -> nn.Sequential:
    blocks = [part for i in range(layers) for part in _block(hidden if i else inputs, hidden)]
    return nn.Sequential(*blocks, *([nn.Linear(hidden, outputs)] if outputs else []))


class _ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


def _coders(config: DreamerConfig) -> tuple[nn.Sequential, nn.Sequential]:
    """The encoder and decoder, of (batch, colours, height, width) images."""
    height, width, colours = config.observation
    features, shape = (
        config.groups * config.classes + config.deterministic,
        (colours, height, width),
    )
    if not config.channels:
        encoder = _mlp(math.prod(shape), config.embedding, 1).insert(0, nn.Flatten())
        decoder = _mlp(features, config.embedding, 1, math.prod(shape))
        return encoder, decoder.append(nn.Unflatten(1, shape))
    sizes = [colours, *(config.channels * 2**i for i in range(4))]
    down, up, grid = nn.Sequential(), nn.Sequential(), (sizes[-1], height // 16, width // 16)
    up.extend([nn.Linear(features, math.prod(grid)), nn.Unflatten(1, grid)])
    for i in range(4):
        down.append(nn.Conv2d(sizes[i], sizes[i + 1], 4, 2, 1, bias=False))
        down.extend([_ChannelNorm(sizes[i + 1], 1e-3), nn.SiLU()])
        up.append(nn.ConvTranspose2d(sizes[4 - i], sizes[3 - i], 4, 2, 1, bias=i == 3))
        up.extend([_ChannelNorm(sizes[3 - i], 1e-3), nn.SiLU()] if i < 3 else [])
    return down.append(nn.Flatten()), up


class GRU(nn.Module):
    """Dreamer's GRU. Its gates are child modules, so each is a site."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs + size, 3 * size, bias=False)
        self.norm = nn.LayerNorm(3 * size, 1e-3)
        self.reset, self.candidate, self.update = nn.Sigmoid(), nn.Tanh(), nn.Sigmoid()

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        reset, candidate, update = self.norm(self.linear(torch.cat([x, h], -1))).chunk(3, -1)
        return h + self.update(update - 1) * (self.candidate(self.reset(reset) * candidate) - h)


def _with_uniform(logits: Tensor) -> Tensor:
    """Log-probabilities, with 1% spread evenly."""
    return (0.99 * logits.float().softmax(-1) + 0.01 / logits.shape[-1]).log()


class Dreamer(nn.Module):
    """``noise`` is always Gumbel noise in the shape of ``z``; None draws it afresh."""

    def __init__(self, config: DreamerConfig) -> None:
        super().__init__()
        self.config, size, hidden = config, config.deterministic, config.hidden
        codes, (height, width, _) = config.groups * config.classes, config.observation
        embedding = 8 * config.channels * (height // 16) * (width // 16) or config.embedding
        self.encoder, self.decoder = _coders(config)
        self.start = nn.Parameter(torch.zeros(size))
        self.mixer = _mlp(codes + config.actions, hidden, 1)
        self.gru = GRU(hidden, size)
        self.prior = _mlp(size, hidden, 1, codes)
        self.posterior = _mlp(size + embedding, hidden, 1, codes)
        self.h, self.z = nn.Identity(), nn.Identity()
        self.actor, self.critic, self.reward, self.continuation = (
            _mlp(codes + size, hidden, config.head_layers, outputs)
            for outputs in (config.actions, config.bins, config.bins, 1)
        )
        self.code = None
        if config.code != "none":
            self.code = Code(config.code, size, embedding, codes, config.actions, config.code_size)

    def pixels(self, images: Tensor) -> Tensor:
        """uint8 images as the encoder reads them and the decoder writes them."""
        return (images.movedim(-1, -3) / 255 - 0.5) * self.config.gain

    def images(self, latent: Latent) -> Tensor:
        pixels = self.decoder(latent.features()).movedim(-3, -1) / self.config.gain
        return (255 * (pixels + 0.5)).round().clamp(0, 255).byte()

    def distribution(self, logits: Tensor) -> Tensor:
        """(..., groups, classes) log-probabilities of ``z``."""
        return _with_uniform(logits.unflatten(-1, (self.config.groups, -1)))

    def sample(self, log_probs: Tensor, noise: Tensor | float | None) -> Tensor:
        """One-hot, with the probabilities' gradient. Zero noise gives the mode."""
        if noise is None:
            noise = -torch.rand_like(log_probs).log().neg().log()
        shift = noise.view_as(log_probs) if isinstance(noise, Tensor) else noise
        index, probs = (log_probs + shift).argmax(-1, keepdim=True), log_probs.exp()
        return (torch.zeros_like(probs).scatter(-1, index, 1) + (probs - probs.detach())).flatten(
            -2
        )

    def initial_state(self, batch: int) -> Latent:
        h = self.start.tanh().expand(batch, -1)
        return Latent(h, self.sample(self.distribution(self.prior(h)), 0.0))

    def advance(self, latent: Latent, action: Tensor) -> Tensor:
        """The next ``h``. ``action`` is one-hot, or zero before the first observation."""
        h: Tensor = self.gru(self.mixer(torch.cat([latent.z, action], -1)), latent.h)
        return h

    def dream(self, latent: Latent, action: Tensor, noise: Tensor | float | None = None) -> Latent:
        h = self.advance(latent, action)
        return Latent(h, self.sample(self.distribution(self.prior(h)), noise))

    def policy(self, latent: Latent) -> Tensor:
        return _with_uniform(self.actor(latent.features()))

    def expectation(self, logits: Tensor) -> Tensor:
        """The number that the reward's or the critic's bins stand for."""
        bins = torch.linspace(-self.config.limit, self.config.limit, self.config.bins)
        mean = (logits.float().softmax(-1) * bins.to(logits.device)).sum(-1)
        return mean.sign() * mean.abs().expm1()

    def two_hot_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        limit, bins = self.config.limit, self.config.bins
        place = (target.sign() * target.abs().log1p() + limit) / (2 * limit) * (bins - 1)
        below = place.clamp(0, bins - 2).long()
        pair = logits.float().log_softmax(-1).gather(-1, torch.stack([below, below + 1], -1))
        return -torch.lerp(pair[..., 0], pair[..., 1], (place - below).clamp(0, 1))

    def one_hot(self, actions: Tensor, first: Tensor) -> Tensor:
        return (F.one_hot(actions, self.config.actions) * ~first[..., None]).to(self.start.dtype)

    def forward(
        self,
        images: Tensor,
        latent: Latent,
        action: Tensor,
        noise: Tensor | None = None,
        blind: Tensor | None = None,
    ) -> tuple[Tensor, Latent]:
        """Reads an image. Rows that are ``blind`` imagine it instead."""
        h = self.h(self.advance(latent, action))
        embedding = self.encoder(self.pixels(images))
        logits = self.posterior(torch.cat([h, embedding], -1))
        if blind is not None:
            logits = torch.where(blind[:, None], self.prior(h), logits)
        latent = Latent(h, self.z(self.sample(self.distribution(logits), noise)))
        if self.code is not None:
            self.code(h, embedding)  # only so that it is a site: nothing reads it
        return self.policy(latent), latent
