"""Turns edits into hooks that change a whole batch at once, each row by its own episode's edit."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from rlinterp import trees
from rlinterp.agents.agent import Agent
from rlinterp.agents.session import Moment
from rlinterp.edits.edit import Edit, Edits, Seen, per_episode
from rlinterp.hooks.sites import Hook, Site, split_call


def shaped(edit: Edit, shape: tuple[int, ...]) -> Tensor:
    """The edit's value as (steps, *shape), with one step if it does not change."""
    values = edit.value if edit.by_step else edit.value[None]
    spatial, size = len(shape) == 3, math.prod(values.shape[1:])
    units = shape[-1 if edit.channels_last else 0] if spatial else math.prod(shape)
    if edit.units is not None and values.ndim == 2 and size == len(edit.units) != math.prod(shape):
        full = values.new_zeros(len(values), units)
        full[:, list(edit.units)] = values
        values, size = full, units
    if size == math.prod(shape):
        return values.reshape(-1, *shape)
    if size == 1:
        return values.reshape(-1, *[1] * len(shape)).expand(-1, *shape)
    if values.ndim == 2 and size == units:
        return (values[:, None, None] if edit.channels_last else values[..., None, None]).expand(
            -1, *shape
        )
    raise ValueError(
        f"The edit's value has shape {tuple(values.shape[1:])}, but {edit.site} has shape {shape}."
    )


def coverage(edit: Edit, shape: tuple[int, ...]) -> Tensor:
    """The edit's strength on the entries that it covers, and zero elsewhere."""
    if edit.squares is not None and len(shape) != 3:
        raise ValueError(f"squares= needs a spatial site, but {edit.site} has shape {shape}.")
    grid = (shape[:2] if edit.channels_last else shape[1:]) if len(shape) == 3 else ()
    units, squares = torch.zeros(math.prod(shape) // math.prod(grid)), torch.zeros(grid)
    try:
        units[slice(None) if edit.units is None else list(edit.units)] = float(edit.strength)
        for square in [...] if edit.squares is None else map(tuple, edit.squares):
            squares[square] = 1
    except IndexError as error:
        raise ValueError(
            f"The edit reaches outside {edit.site}, of shape {shape}: {error}"
        ) from None
    pair = (squares.flatten(), units) if edit.channels_last else (units, squares.flatten())
    return torch.outer(*pair).reshape(shape)


def project(change: Tensor, subspace: Tensor, channels_last: bool = False) -> Tensor:
    """A (batch, ...) tensor's component in a subspace of its entries, or of its channels."""
    subspace = subspace.to(change)
    if subspace.shape[1] == math.prod(change.shape[1:]):
        return (change.reshape(len(change), -1) @ subspace.T @ subspace).reshape(change.shape)
    axis = -1 if channels_last else 1
    if change.ndim != 4 or subspace.shape[1] != change.shape[axis]:
        raise ValueError(
            f"A subspace of {subspace.shape[1]} units does not fit {tuple(change.shape[1:])}."
        )
    return (change.movedim(axis, -1) @ subspace.T @ subspace).movedim(-1, axis)


def _holds(edit: Edit, moment: Moment, row: int) -> bool:
    if isinstance(edit.until, Seen):
        return bool(
            (trees.leaves(moment.observation)[edit.until.key][row][edit.until.mask] != 0).any()
        )
    if edit.until is not None and moment.env is None:
        raise ValueError("until= is a function of the environment, and no environment is running.")
    return edit.until is not None and moment.env is not None and bool(edit.until(moment.env(row)))


def _among(number: int, chosen: int | Collection[int] | None) -> bool:
    return chosen is None or (
        number in chosen if isinstance(chosen, Collection) else number == chosen
    )


class _Lane:
    """At most one edit per episode, all of one kind at one site, in tables indexed by row."""

    def __init__(self, agent: Agent, site: str, edits: dict[int, Edit]) -> None:
        self.edits, self.fired = edits, False
        shape, self._calls = agent.shape(site), agent.anatomy.calls(split_call(site)[0])
        distinct = list(dict.fromkeys(edits.values()))
        self.example, self._index = distinct[0], {edit: i for i, edit in enumerate(distinct)}
        values = [shaped(edit, shape) for edit in distinct]
        self._starts = np.cumsum([0, *map(len, values)])
        device = agent.anatomy.stepper.precision()[0]
        self._values = torch.cat([value.to(device) for value in values])
        self._weights = torch.stack([coverage(edit, shape) for edit in distinct]).to(device)
        self._stopped: set[int] = set()
        self._moment: Moment | None = None
        self._due: list[tuple[int, Edit]] = []

    def _begin_step(self, moment: Moment) -> None:
        self._moment, self._due = moment, []
        for row, (episode, step) in enumerate(
            zip(moment.episode.tolist(), moment.step.tolist(), strict=True)
        ):
            if (edit := self.edits.get(episode)) is None or episode in self._stopped:
                continue
            if _holds(edit, moment, row) or (edit.by_step and step >= len(edit.value)):
                self._stopped.add(episode)
            elif _among(step, edit.steps):
                self._due.append((row, edit))

    def __call__(self, tensor: Tensor, site: Site) -> Tensor:
        if site.moment is not self._moment:
            self._begin_step(site.moment)
        due = [
            (row, self._index[edit], site.step[row] if edit.by_step else 0)
            for row, edit in self._due
            if _among(site.call, edit.ticks) or _among(site.call - self._calls, edit.ticks)
        ]
        if not due:
            return tensor
        self.fired = True
        rows, index, steps = np.array(due).T
        current = tensor[rows]
        value, weight = (
            self._values[self._starts[index] + steps].to(current),
            self._weights[index].to(current),
        )
        if self.example.through is not None:
            value = self.example.through(current).to(current)
        if self.example.operation == "add":
            changed = current + weight * value
        elif self.example.subspace is None:
            changed = torch.lerp(current, value, weight)
        else:
            changed = current + weight * project(
                value - current, self.example.subspace, self.example.channels_last
            )
        result = tensor.clone()
        result[rows] = changed
        return result


class Editor:
    """The hooks for one run of ``episodes`` episodes. Each episode's edits apply in their order."""

    def __init__(self, agent: Agent, edits: Edits, episodes: int) -> None:
        lanes: dict[tuple[object, ...], dict[int, Edit]] = defaultdict(dict)
        for episode, own in enumerate(per_episode(edits, episodes)):
            for position, edit in enumerate(own):
                kind = (
                    edit.site,
                    edit.operation,
                    id(edit.subspace),
                    id(edit.through),
                    edit.channels_last,
                )
                lanes[position, *kind][episode] = edit
        self.hooks: list[tuple[str, Hook]] = []
        self._lanes: list[_Lane] = []
        self.needs_env = any(callable(e.until) for lane in lanes.values() for e in lane.values())
        for key in sorted(lanes, key=lambda key: key[:1]):
            site = agent.anatomy.one(str(key[1]))
            if (base := split_call(site)[0]) in agent.anatomy.leaves:
                agent.anatomy.writer(base)  # raises if the leaf cannot be changed
            self._lanes.append(_Lane(agent, site, lanes[key]))
            self.hooks.append((site, self._lanes[-1]))

    @property
    def applied(self) -> list[bool]:
        return [lane.fired for lane in self._lanes]

    def check_fired(self, elsewhere: Sequence[Sequence[bool]] = ()) -> None:
        """``elsewhere`` has the `applied` of copies of this editor that ran other episodes."""
        for lane, *copies in zip(self._lanes, *elsewhere, strict=True):
            if not lane.fired and not any(copies):
                edit = lane.example
                raise ValueError(
                    f"The edit to {edit.site} never applied: no step of any episode met "
                    f"steps={edit.steps}, ticks={edit.ticks} and its until condition."
                )
