"""One player's recurrent state in each slot of a batch of episodes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlinterp import trees
from rlinterp.agents.session import Moment, Session
from rlinterp.envs.factory import Slots


class Memory:
    """Rows are selected in and out, never multiplied by zero, so nothing outlives its episode."""

    def __init__(self, session: Session, capacity: int) -> None:
        self._session, self._capacity = session, capacity
        self._axes, noise = session.agent.anatomy.state_axes, session.agent.noise
        start = session.initial_state(capacity)
        #: Whether first steps must run apart: the state starts as None, or is drawn at random.
        self.starts_apart = trees.tensors(start, "state").keys() != self._axes.keys() or bool(
            noise and noise.serial
        )
        self._start = trees.tensors(start, "state")
        # Cloned, because a network may write into its state, and a start may be a parameter.
        self._state = trees.clone(start)

    def _rows(self, path: str, leaf: Tensor, slots: Slots) -> Tensor:
        if len(slots) == self._capacity:
            return leaf
        axis = self._axes[path]
        return leaf[slots] if axis == 0 else leaf.index_select(axis, self._index(slots))

    def _index(self, slots: Slots) -> Tensor:
        return torch.as_tensor(slots, device=self._session.device)

    def _store(self, state: Any, slots: Slots) -> None:
        if len(slots) == self._capacity:
            self._state = state
            return
        held = trees.tensors(self._state, "state")

        def merge(path: str, rows: Tensor) -> Tensor:
            axis = self._axes[path]
            shape = [self._capacity if i == axis else n for i, n in enumerate(rows.shape)]
            whole = held[path].to(rows.dtype, copy=True) if path in held else rows.new_zeros(shape)
            whole[(slice(None),) * axis + (self._index(slots),)] = rows
            return whole

        self._state = trees.map_tensors(merge, state, "state")

    def step(self, moment: Moment, slots: Slots) -> Any:
        """Steps the given slots, in ascending order, and returns their policy."""
        fresh = slots[moment.first]
        if self.starts_apart and len(fresh):
            policy, state = self._session.step(moment)
        else:
            if len(fresh):
                start = trees.map_tensors(
                    lambda path, _: self._rows(path, self._start[path], fresh).clone(),
                    self._state,
                    "state",
                )
                self._store(start, fresh)
            held = trees.map_tensors(lambda p, x: self._rows(p, x, slots), self._state, "state")
            policy, state = self._session.step(moment, held)
        self._store(state, slots)
        return policy

    def groups(self, first: Any) -> list[Any]:
        """Which rows of a turn can be stepped together."""
        if self.starts_apart and 0 < first.sum() < len(first):
            return [np.flatnonzero(first), np.flatnonzero(~first)]
        return [slice(None)]
