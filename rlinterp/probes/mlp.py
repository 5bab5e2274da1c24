"""A small non-linear probe."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rlinterp.probes.base import Probe


@dataclass(eq=False, kw_only=True)
class MLPProbe(Probe):
    """One hidden layer of ReLUs, trained by Adam on batches of 256."""

    hidden: int = 64
    steps: int = 600
    seed: int = 0

    def _fit(self, x: Tensor, y: Tensor) -> list[Tensor]:
        generator = torch.Generator().manual_seed(self.seed)
        if self.classes_ is None:
            mean, deviation = y.mean(0), y.std(0, correction=0).clamp(min=1e-12)
            y = ((y - mean) / deviation).float()
        outputs = y.shape[1] if self.classes_ is None else len(self.classes_)
        first = torch.randn(self.hidden, x.shape[1], generator=generator) / x.shape[1] ** 0.5
        last = torch.zeros(outputs, self.hidden + 1)
        layers = [first.requires_grad_(), last.requires_grad_()]
        adam = torch.optim.Adam(layers, weight_decay=self.penalty / len(x))
        with torch.enable_grad():
            for step in range(self.steps):
                rows = torch.randint(len(x), (256,), generator=generator)
                output = F.linear(F.linear(x[rows], first).relu(), last[:, :-1], last[:, -1])
                adam.param_groups[0]["lr"] = 0.02 * (1 - step / self.steps)
                adam.zero_grad()
                (F.mse_loss if self.classes_ is None else F.cross_entropy)(
                    output, y[rows]
                ).backward()
                adam.step()
        first, last = first.detach(), last.detach().double()
        if self.classes_ is None:
            last = last * deviation[:, None]
            last[:, -1] += mean
        return [first, last]
