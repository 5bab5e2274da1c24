"""Random directions of equal norm: any large enough vector changes what an agent does."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rlinterp.agents.agent import Agent
from rlinterp.edits.edit import Edit
from rlinterp.edits.editor import coverage, shaped


def _noise(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape)).float()


def randomised(agent: Agent, edit: Edit, rng: np.random.Generator) -> Edit:
    """An addition as large as ``edit`` on every square and step, in one random direction."""
    shape = agent.shape(edit.site)
    added = coverage(edit, shape) * shaped(edit, shape).detach().cpu()
    axis = -1 if edit.channels_last or len(shape) != 3 else 1
    units = added.movedim(axis, -1) if len(shape) == 3 else added.reshape(len(added), -1)
    heading = torch.nn.functional.normalize(_noise(rng, units.shape[-1]), dim=0)
    turned = (units.norm(dim=-1, keepdim=True) * heading).movedim(-1, axis).reshape(added.shape)
    return replace(edit, value=turned if edit.by_step else turned[0], strength=1.0, units=None)


def turned_aside(
    changes: Tensor, subspace: Tensor, channels_last: bool, rng: np.random.Generator
) -> Tensor:
    """(steps, ...) changes inside a subspace, turned at equal norm into a random one outside it."""
    local = changes[0].numel() != subspace.shape[1]
    axis = 1 if local and not channels_last else -1
    units = changes.movedim(axis, -1) if local else changes.reshape(len(changes), -1)
    other = _noise(rng, *subspace.shape)
    other -= other @ subspace.T @ subspace
    turned = torch.nn.functional.normalize(units @ subspace.T @ other, dim=-1, eps=1e-30)
    return (turned * units.norm(dim=-1, keepdim=True)).movedim(-1, axis).reshape(changes.shape)
