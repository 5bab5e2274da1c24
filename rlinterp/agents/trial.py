"""Trial steps, which catch a wrong state early and find how a network starts and samples."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlinterp import trees
from rlinterp.agents.actions import Head
from rlinterp.agents.agent import Noise
from rlinterp.envs.observations import to_torch
from rlinterp.envs.world import World
from rlinterp.hooks.anatomy import SIZES
from rlinterp.hooks.attributes import restored
from rlinterp.hooks.noise import NoiseSurvey, RowNoise
from rlinterp.hooks.survey import Stepper

InitialState = Callable[[Any, int], Any]


def _shapes(tree: Any, name: str) -> dict[str, tuple[int, ...]]:
    return {path: tuple(leaf.shape) for path, leaf in trees.tensors(tree, name).items()}


def same(a: Any, b: Any) -> bool:
    first, second = trees.tensors(a), trees.tensors(b)
    return first.keys() == second.keys() and all(
        x.shape == second[path].shape
        and torch.allclose(x.double(), second[path].double(), 1e-4, 1e-5, True)
        for path, x in first.items()
    )


class Trial:
    def __init__(self, stepper: Stepper, extras: Mapping[str, str], world: World, head: Head):
        self.stepper, self._extras, self._world, self._head = stepper, extras, world, head

    def inputs(self, step: int, size: int) -> tuple[Any, dict[str, Tensor]]:
        known = {
            "previous_action": self._head.as_input(None, size),
            "previous_reward": np.zeros(size),
            "first": np.full(size, step == 0),
            "step": np.full(size, step),
            "seed": np.arange(size),
            "noise_key": np.arange(size) + 100 * step,
        }
        extras = {name: known[what] for name, what in self._extras.items()}
        return to_torch((self._world.sample(step, size), extras), *self.stepper.precision())

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with restored(self.stepper), torch.no_grad(), torch.random.fork_rng():
            self.stepper.eval()
            yield

    def step(self, step: int, size: int, state: Any) -> tuple[Tensor, Any]:
        """The policy and the next state, with the same noise every time. Call while `borrowed`."""
        observation, extras = self.inputs(step, size)
        torch.manual_seed(0)
        try:
            result = self.stepper(observation, trees.clone(state), extras)
        except Exception as error:
            given = _shapes(observation, "obs") | _shapes(state, "state")
            raise ValueError(
                f"The agent's step failed on a batch of {size}, given {given}. Check step= and "
                f"initial_state=. {type(error).__name__}: {error}"
            ) from error
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError("step(net, obs, state) must return (logits or Distribution, state).")
        return self._head.read(result[0], size).values, result[1]

    def check_state(self, initial_state: InitialState) -> None:
        with self.borrowed():
            for size in SIZES:
                state = initial_state(self.stepper.net, size)
                for step in range(2):
                    before, state = _shapes(state, "state"), self.step(step, size, state)[1]
                    # An initial state may leave parts as None.
                    if not before.items() <= (after := _shapes(state, "state")).items():
                        raise ValueError(
                            f"The state must keep its shape, but for a batch of {size} it went "
                            f"into a step as {before} and came out as {after}."
                        )

    def explicit_start(self, initial_state: InitialState, axes: Mapping[str, int]) -> InitialState:
        """Zeros in place of a None start that means zeros, so that it can be hooked."""
        with self.borrowed():
            start = initial_state(self.stepper.net, SIZES[0])
            if trees.tensors(start, "state").keys() == axes.keys():
                return initial_state
            expected = self.step(0, SIZES[0], start)

            def zeros(net: Any, batch: int) -> Any:
                def build(path: str, like: Tensor) -> Tensor:
                    shape = [batch if i == axes[path] else n for i, n in enumerate(like.shape)]
                    return like.new_zeros(shape, device=self.stepper.precision()[0])

                return trees.map_tensors(build, expected[1], "state")

            agrees = same(expected, self.step(0, SIZES[0], zeros(None, SIZES[0])))
        return zeros if agrees else initial_state

    def find_noise(self, initial_state: InitialState) -> Noise | None:
        """None for a deterministic agent."""
        surveys = []
        with self.borrowed():
            for size in SIZES:
                state: Any = ...
                for step in range(2):
                    with NoiseSurvey() as survey:
                        state = initial_state(self.stepper.net, size) if state is ... else state
                        state = self.step(step, size, state)[1]
                    surveys.append(survey.shapes)
            if all(shape is None for shapes in surveys for shape in shapes):
                return None
            if surveys[0] != surveys[1] or len(surveys[0]) != len(surveys[2]):
                return Noise((), serial=True)
            axes = []
            for small, large in zip(surveys[0], surveys[2], strict=True):
                grown = [
                    i
                    for i, pair in enumerate(zip(small or (), large or (), strict=False))
                    if len(set(pair)) > 1
                ]
                if small is not None and len(grown) != 1:
                    return Noise((), serial=True)
                axes.append(grown[0] if grown else None)
            return Noise(tuple(axes), serial=not self._rows_are_independent(initial_state, axes))

    def _rows_are_independent(self, initial_state: InitialState, axes: list[int | None]) -> bool:
        """Whether the first row of a batch gets the noise that it would get alone."""
        results = []
        for size in (1, SIZES[0]):
            try:
                with RowNoise(np.arange(size, dtype=np.uint64), self.stepper.precision()[0], axes):
                    policy, _ = self.step(0, size, initial_state(self.stepper.net, size))
            except ValueError:
                return False
            results.append(policy[0])
        return same(*results)
