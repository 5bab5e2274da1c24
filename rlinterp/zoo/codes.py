"""Saldyt and Zand's symbolic codes, learned beside a world model without any symbol's label."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CodeKind = Literal["sparse", "information", "dynamics"]
_SPARSITY = 0.04


class Code(nn.Module):
    """A sparse autoencoder of ``h``, whose losses also shape ``h``.

    With "information", the next state must tell which of the code's units were on: InfoGAN's lower
    bound on their mutual information. With "dynamics", the code must predict its own next value.
    """

    def __init__(self, kind: CodeKind, size: int, codes: int, actions: int, width: int) -> None:
        super().__init__()
        self.kind = kind
        self.encoder, self.decoder = nn.Linear(size, width), nn.Linear(width, size)
        if kind != "sparse":
            inputs = size + codes if kind == "information" else width + actions + codes
            self.guess = nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, h: Tensor) -> Tensor:
        return torch.relu(self.encoder(h))

    def losses(self, h: Tensor, z: Tensor, actions: Tensor, first: Tensor) -> dict[str, Tensor]:
        """All are (steps, batch, ...). ``actions[t]`` led to step t."""
        code = self(h).float()
        losses = {
            "code_error": (self.decoder(code) - h).square().sum(-1).mean(),
            "code_size": _SPARSITY * (code * self.decoder.weight.norm(dim=0)).sum(-1).mean(),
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
