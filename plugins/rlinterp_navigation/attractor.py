"""A continuous attractor network that integrates velocity (Burak and Fiete, 2009)."""

import math
from itertools import accumulate

import torch
from torch import Tensor, nn

from rlinterp.envs.squares import MOVES
from rlinterp_navigation.env import NEARBY

_SIDE, _TICKS, _SWEEPS = 10, 8, 4
#: Roughly the period of each module's grid, in steps.
_PERIODS = torch.tensor([7.0, 9.5, 13.0])
_BASIS = torch.tensor([[1, 0], [0.5, math.sqrt(3) / 2]])


class Attractor(nn.Module):
    """Three modules, each a sheet on a twisted torus with one bump, and four preferred headings.

    Rates follow ``τ dx = -x + relu(W x + 1 + G v)``. ``W`` is a difference of Gaussians, shifted
    along the sender's heading. ``sheet`` is called with the rates now, and then on each of four
    steps of linear look-ahead, which leave the memory as it was.
    """

    headings: Tensor
    start: Tensor
    phases: Tensor

    def __init__(self) -> None:
        super().__init__()
        lattice = torch.cartesian_prod(*[torch.arange(_SIDE) / _SIDE] * 2).repeat(4, 1)
        self.register_buffer(
            "headings", torch.tensor(MOVES[1:]).float().repeat_interleave(_SIDE**2, 0)
        )
        self.register_buffer("phases", math.tau * lattice)
        images = torch.cartesian_prod(*[torch.arange(-2.0, 3)] * 2)
        apart = ((lattice[:, None] - lattice)[..., None, :] + images) @ _BASIS
        squared = (apart - 0.1 * self.headings[:, None]).square().sum(-1).amin(-1)
        self.recurrent, self.sheet = (
            nn.Linear(len(lattice), len(lattice), bias=False),
            nn.Identity(),
        )
        self.recurrent.weight.data = 0.1 * (torch.exp(-6 * squared) - 1)
        self.gain, rates = 0.1, (torch.exp(-8 * squared[0]) * 0.1).expand(1, len(_PERIODS), -1)
        with torch.no_grad():
            for _ in range(20):
                rates = self._integrate(rates, torch.zeros(1, 2))
            self.register_buffer("start", rates)
            for _ in range(4):  # finds the gain at which the bump keeps pace with the animal
                path = list(accumulate([torch.eye(2)[:1]] * 4, self._integrate, initial=rates))
                self.gain *= 2 / float(
                    (self.displacement(path[4]) - self.displacement(path[2]))[0, 0]
                )

    def _integrate(self, rates: Tensor, velocity: Tensor) -> Tensor:
        drive = 1 + self.gain * (velocity @ self.headings.T)[:, None] * (10 / _PERIODS[:, None]).to(
            rates
        )
        for _ in range(_TICKS):
            rates = rates.lerp(torch.relu(rates @ self.recurrent.weight.T + drive), 0.3)
        return rates

    def displacement(self, rates: Tensor) -> Tensor:
        """From the start, by the coarsest module's phase: right within half its period."""
        now, then = (
            x[:, -1].to(torch.cfloat) @ (1j * self.phases).exp() for x in (rates, self.start)
        )
        return (now / then).angle() / math.tau @ _BASIS.to(rates) * float(_PERIODS[-1])

    def initial_state(self, batch: int) -> Tensor:
        return self.start.expand(batch, -1, -1)

    def forward(self, velocity: Tensor, rates: Tensor) -> tuple[Tensor, Tensor]:
        """In the open field it wanders, mostly straight on."""
        ahead = rates = self.sheet(self._integrate(rates, velocity))
        for _ in range(_SWEEPS):
            ahead = self.sheet(self._integrate(ahead, velocity))
        return velocity.new_tensor([0.0, 1.0, 0.0]).expand(len(velocity), -1), rates

    def initial_homing(self, batch: int) -> tuple[Tensor, Tensor]:
        return self.initial_state(batch), self.start.new_zeros(batch, 2)

    def home(
        self, seen: Tensor, state: tuple[Tensor, Tensor], previous_action: Tensor, first: Tensor
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """In a maze it is told the goal once, and takes the open door that points most at it."""
        moves, (doors, offset) = seen.new_tensor(MOVES[1:]), seen[:, NEARBY].split([4, 2], 1)
        rates = self._integrate(state[0], moves[previous_action] * ~first[:, None])
        goal = torch.where(first[:, None], 4 * offset, state[1])
        pull = nn.functional.normalize(goal - self.displacement(rates)) @ moves.T
        return nn.functional.pad(3 * pull + 30 * doors, (0, 1)), (rates, goal)
