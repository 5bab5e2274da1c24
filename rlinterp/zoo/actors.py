"""A small recurrent actor, and a file of several actors trained together."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from rlinterp.agents.agent import Agent
from rlinterp.agents.wrapping import wrap
from rlinterp.storage import PathLike
from rlinterp.zoo.drc import DRC, DRCConfig
from rlinterp.zoo.weights import load_own

KIND = "actor weights"


@dataclass(frozen=True)
class ActorConfig:
    observation: tuple[int, ...]
    actions: int
    core: Literal["gru", "lstm"] = "gru"
    hidden: int = 64
    #: The encoder reads ``(observation - centre) * scale``. The last axis may have a scale each.
    scale: float | tuple[float, ...] = 1.0
    centre: float = 0.0


class LSTMState(NamedTuple):
    h: Tensor
    c: Tensor


class RecurrentActor(nn.Module):
    """An MLP, a GRU or LSTM, and linear heads. Like `DRC`, it gives (logits, value, state)."""

    scale: Tensor

    def __init__(self, config: ActorConfig) -> None:
        super().__init__()
        self.config, hidden = config, config.hidden
        self.register_buffer("scale", torch.tensor(config.scale), persistent=False)
        self.encoder = nn.Sequential(
            nn.Linear(math.prod(config.observation), hidden),
            nn.LayerNorm(hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.LayerNorm(hidden),
            nn.ReLU(),
        )
        self.core = (nn.GRUCell if config.core == "gru" else nn.LSTMCell)(hidden, hidden)
        self.head = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU())
        self.policy, self.value = nn.Linear(hidden, config.actions), nn.Linear(hidden, 1)

    def initial_state(self, batch: int) -> Any:
        zeros = self.policy.weight.new_zeros(batch, self.config.hidden)
        return zeros if self.config.core == "gru" else LSTMState(zeros, zeros.clone())

    def encode(self, observation: Tensor) -> Tensor:
        """Takes any leading axes, so that a trainer can encode all steps at once."""
        flat = ((observation - self.config.centre) * self.scale).flatten(
            -len(self.config.observation)
        )
        encoded: Tensor = self.encoder(flat)
        return encoded

    def remember(self, encoded: Tensor, state: Any) -> tuple[Tensor, Any]:
        state = self.core(encoded, state)
        return (state, state) if isinstance(state, Tensor) else (state[0], LSTMState(*state))

    def decide(self, h: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.head(h)
        return self.policy(hidden), self.value(hidden)[..., 0]

    def forward(self, observation: Tensor, state: Any) -> tuple[Tensor, Tensor, Any]:
        h, state = self.remember(self.encode(observation), state)
        return *self.decide(h), state


@dataclass(frozen=True)
class CastConfig:
    """The fields of each actor's `ActorConfig` or `DRCConfig`."""

    actors: tuple[dict[str, Any], ...]

    @classmethod
    def of(cls, configs: Sequence[ActorConfig | DRCConfig]) -> "CastConfig":
        return cls(tuple(map(asdict, configs)))


def make_actors(actors: Sequence[dict[str, Any]]) -> nn.ModuleList:
    def make(fields: dict[str, Any]) -> nn.Module:
        fields = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        return (
            DRC(DRCConfig(**fields)) if "ticks" in fields else RecurrentActor(ActorConfig(**fields))
        )

    return nn.ModuleList(map(make, actors))


def load_actors(checkpoint: PathLike) -> Any:
    """The actors in one of our files or training folders, as a ModuleList."""
    return load_own(checkpoint, KIND, make_actors)


def _act(net: Any, observation: Tensor, state: Any) -> tuple[Tensor, Any]:
    logits, _, state = net(observation, state)
    return logits, state


def actor_agent(net: Any, env: Any, **options: Any) -> Agent:
    """Wraps any network that gives (logits, value, state) and has an ``initial_state``."""
    return wrap(net, env, step=_act, initial_state=type(net).initial_state, **options)
