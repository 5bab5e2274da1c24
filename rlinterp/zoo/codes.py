"""Saldyt and Zand's symbolic codes, learned beside a world model without any symbol's label."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CodeKind = Literal["sparse", "information", "dynamics"]
#: What a unit pays for its size, and for its change over `LAG` steps.
_SIZE, _CHANGE, LAG = 0.01, 0.3, 8


class _Scale(nn.Module):
    """Centres a vector, and scales all its units alike."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.spread

    def fitted(self, x: Tensor) -> Tensor:
        """By the mean and spread of these (steps, batch, units), which the stored ones follow."""
        x = x.float()
        mean, spread = x.mean((0, 1)), 5 * (x.var((0, 1)).mean() + 1e-5).sqrt()
        self.mean.lerp_(mean.detach(), 0.02)
        self.spread.lerp_(spread.detach(), 0.02)
        return (x - mean) / spread


def _of_h_alone(code: "Code", weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Completes the checkpoint of a code that reads only ``h``, unscaled."""
    if f"{prefix}h_scale.mean" not in weights:
        for name, own in code.state_dict(prefix=prefix).items():
            if name.startswith((f"{prefix}h_scale.", f"{prefix}image_")):
                weights[name] = torch.full_like(own, name.endswith("spread"))


class Code(nn.Module):
    """A sparse autoencoder of what ``z`` is made from: ``h``, and the image's embedding.

    Units pay for being on, and for changing; without the latter they split a symbol into moments.
    The losses also shape ``h``. It is read scaled, or it would shrink to lower them.

    With "information", the next state must tell which of the code's units were on: InfoGAN's lower
    bound on their mutual information. With "dynamics", the code must predict its own next value.
    """

    def __init__(
        self, kind: CodeKind, size: int, embedding: int, codes: int, actions: int, width: int
    ) -> None:
        super().__init__()
        self.kind = kind
        self.encoder, self.decoder = nn.Linear(size, width), nn.Linear(width, size)
        if kind != "sparse":
            inputs = size + codes if kind == "information" else width + actions + codes
            self.guess = nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))
        # A saved optimiser knows weights by their order, so those that it may lack come last.
        self.image_encoder = nn.Linear(embedding, width, bias=False)
        self.image_decoder = nn.Linear(width, embedding)
        self.h_scale, self.image_scale = _Scale(size), _Scale(embedding)
        self.register_load_state_dict_pre_hook(_of_h_alone)

    def _encode(self, h: Tensor, embedding: Tensor) -> Tensor:
        return torch.relu(self.encoder(h) + self.image_encoder(embedding))

    def forward(self, h: Tensor, embedding: Tensor) -> Tensor:
        return self._encode(self.h_scale(h), self.image_scale(embedding))

    def losses(
        self, h: Tensor, z: Tensor, embedding: Tensor, actions: Tensor, first: Tensor
    ) -> dict[str, Tensor]:
        """All are (steps, batch, ...). ``actions[t]`` led to step t."""
        read = self.h_scale.fitted(h), self.image_scale.fitted(embedding.detach())
        code, decoders = self._encode(*read).float(), (self.decoder, self.image_decoder)
        error = torch.cat([decode(code) - x for decode, x in zip(decoders, read, strict=True)], -1)
        sizes = code * torch.cat([decode.weight for decode in decoders]).norm(dim=0)
        episode, pairs = first.cumsum(0), max(len(h) - LAG, 1)
        same = episode[-pairs:] == episode[:pairs]
        change = (sizes[-pairs:] - sizes[:pairs]).abs().sum(-1) * same
        losses = {
            "code_error": error.square().sum(-1).mean(),
            "code_size": _SIZE * sizes.sum(-1).mean(),
            "code_change": _CHANGE * change.mean(),
        }
        if self.kind == "sparse":
            return losses
        soft = code.tanh()
        on = (code > 0.1) + soft - soft.detach()
        if self.kind == "information":
            guess, truth = self.guess(torch.cat([h[1:], z[1:]], -1)), on[:-1]
        else:
            guess, truth = self.guess(torch.cat([on[:-1], actions[1:], z[:-1]], -1)), on[1:]
        surprise = F.binary_cross_entropy_with_logits(guess.float(), truth, reduction="none")
        rate = on.mean((0, 1)).clamp(1e-3, 1 - 1e-3)
        entropy = torch.special.entr(rate) + torch.special.entr(1 - rate)
        losses["code_information"] = 0.1 * (surprise[~first[1:]].mean(0) - entropy).sum()
        return losses
