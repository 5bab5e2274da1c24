"""An agent while it runs: in eval mode, with its hooks, and with noise keyed to each episode."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp.agents.actions import Policy
from rlinterp.envs.games import Player
from rlinterp.envs.observations import to_torch
from rlinterp.hooks.attributes import restored, substitute
from rlinterp.hooks.dispatch import Dispatcher
from rlinterp.hooks.noise import Keys, RowNoise, mix
from rlinterp.hooks.sites import Hook

if TYPE_CHECKING:
    from rlinterp.agents.agent import Agent


@dataclass(frozen=True)
class Moment:
    """One step of a batch of episodes. Every array has one row per episode."""

    observation: Any
    player: Player
    episode: NDArray[np.int64]
    seed: NDArray[np.int64]
    step: NDArray[np.int64]
    previous_action: Tensor
    previous_reward: NDArray[Any]
    first: NDArray[np.bool_]
    legal: NDArray[np.bool_] | None = None
    #: The live environment of a row, where there is one.
    env: Callable[[int], Any] | None = None

    def keys(self, purpose: str) -> Keys:
        return mix(mix(self.seed, zlib.crc32(f"{purpose} {self.player}".encode())), self.step)

    @property
    def noise_key(self) -> NDArray[np.int64]:
        return self.keys("network").view(np.int64)


class Session:
    def __init__(self, agent: "Agent", dispatcher: Dispatcher) -> None:
        self.agent, self._dispatcher = agent, dispatcher
        self.device, self._dtype = agent.anatomy.stepper.precision()

    def initial_state(self, rows: int) -> Any:
        return self.agent.initial_state(self.agent.net, rows)

    def step(self, moment: Moment, state: Any = ...) -> tuple[Policy, Any]:
        """The policy after reading the observation, and the new state. No state starts afresh."""
        agent, rows = self.agent, len(moment.episode)
        observation = to_torch(moment.observation, self.device, self._dtype)
        wanted = {name: getattr(moment, what) for name, what in agent.extras.items()}
        extras = to_torch(wanted, self.device, self._dtype)
        noise = agent.noise
        with RowNoise(moment.keys("network"), self.device, noise.axes) if noise else nullcontext():
            if state is ...:
                state = self.initial_state(rows)
            output, state = self._dispatcher.step(observation, state, extras, moment)
        return agent.head.read(output, rows, moment.legal), state


@contextmanager
def running(
    agent: "Agent",
    hooks: Iterable[tuple[str, Hook]] = (),
    readers: Iterable[tuple[str, Hook]] = (),
    grad: bool = False,
) -> Iterator[Session]:
    """The network and torch's generators are as before afterwards, after an error too."""
    # Once glibc has freed a block this large, it keeps a step's temporaries for the next step
    # instead of returning them to the system, which can cost a third of the time.
    np.empty(2**25 - 2**16, np.uint8)
    dispatcher, stepper = Dispatcher(agent.anatomy, hooks, readers), agent.anatomy.stepper
    session = Session(agent, dispatcher)
    # cuDNN cannot go backward through an RNN in eval mode, and by default rounds to TF32.
    cudnn = torch.backends.cudnn.flags(enabled=not grad, deterministic=True, allow_tf32=False)
    with (
        restored(stepper),
        torch.set_grad_enabled(grad),
        torch.random.fork_rng(),
        cudnn if session.device.type == "cuda" else nullcontext(),
    ):
        stepper.eval()
        substitute(agent.net, agent.weights)
        dispatcher.install()
        yield session
    dispatcher.check_fired()
