"""The Agent: everything that the engines know about a policy."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from rlinterp.agents.actions import Head
from rlinterp.agents.sequences import Cache, run_sequences
from rlinterp.envs.factory import env_factory
from rlinterp.envs.games import Player
from rlinterp.envs.world import World
from rlinterp.errors import UnknownNameError
from rlinterp.hooks.anatomy import Anatomy
from rlinterp.hooks.attributes import restored, substitute
from rlinterp.hooks.sites import Hook

if TYPE_CHECKING:
    from rlinterp.concepts.concept import Concept


@dataclass(frozen=True)
class Noise:
    """How an agent that samples internally gets noise of its own for each episode."""

    #: The batch axis of each random operation in a step.
    axes: tuple[int | None, ...]
    #: Set where the noise cannot be told apart by row, so that episodes run one at a time.
    serial: bool


@dataclass(frozen=True, eq=False, repr=False)
class Agent:
    """An unmodified network with its environment. Made by `rlinterp.wrap` or `rlinterp.load`."""

    net: nn.Module
    initial_state: Callable[[Any, int], Any]
    #: The step's optional parameters, and what each receives.
    extras: Mapping[str, str]
    world: World
    head: Head
    anatomy: Anatomy
    greedy: bool = True
    noise: Noise | None = None
    name: str = "agent"
    #: Tensors that stand in for the network's own while it runs.
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    #: The agent of each player. If empty, this one plays them all.
    team: Mapping[Player, "Agent"] = field(default_factory=dict)
    #: Concepts that can be asked for by name.
    concepts: Mapping[str, "Concept"] = field(default_factory=dict)
    #: ``draw(axes, observation, labels, concept name)`` shows per-square labels on the board.
    draw: Callable[..., None] | None = None

    def __repr__(self) -> str:
        player = "" if self.world.player is None else f" as {self.world.player!r}"
        state = ", ".join(self.state_sites) or "no memory"
        return f"<Agent {self.name}{player}: {len(self.sites)} sites; {state}>"

    @property
    def sites(self) -> list[str]:
        """The name of every site that needs no tracing. State leaves start with ``state``."""
        return list(self.anatomy.listed)

    @property
    def state_sites(self) -> list[str]:
        return list(self.anatomy.leaves)

    def sites_in(self, module: str) -> list[str]:
        """The sites inside one module (``"self"`` for the network), found with torch.fx."""
        return self.anatomy.sites_in(module)

    def shape(self, site: str) -> tuple[int, ...]:
        """The shape of a site for one episode at one step."""
        return self.anatomy.sites[self.anatomy.one(site).partition("@")[0]].shape

    def edit_site(self, key: str) -> str:
        """Where to change what was recorded under a key: at that call, or else on the next step."""
        if not self.anatomy.can_write(key.partition("@")[0]):
            return f"prev_{key}"
        return key if "@" in key else f"{key}@-1"

    def replace(self, **changes: Any) -> "Agent":
        """A copy with other fields, such as ``greedy=False``."""
        return dataclasses.replace(self, **changes)

    def in_env(self, env: Any) -> "Agent":
        """The same agent in another environment with the same spaces, such as other levels."""
        world = dataclasses.replace(self.world, make=env_factory(env))
        return self.replace(world=world, team={p: a.in_env(env) for p, a in self.team.items()})

    def as_player(self, player: Player) -> "Agent":
        """The same team, with another player as the one that is studied."""
        if not self.team:
            return self.replace(world=dataclasses.replace(self.world, player=player))
        if player not in self.team:
            raise UnknownNameError("network for the player", player, self.team)
        return self.team[player].replace(team=self.team)

    @property
    def gradient_batch(self) -> int:
        """How many episodes an engine feeds at once when it needs gradients."""
        return 1 if self.noise and self.noise.serial else 16

    def state_dict(self) -> dict[str, Tensor]:
        """The weights that it plays with, for ``load_state_dict`` of the user's own module."""
        return {k: self.weights.get(k, v) for k, v in self.net.state_dict().items()}

    def parameters(self) -> dict[str, Tensor]:
        """The floating-point parameters that it plays with. Tied ones appear once."""
        named = self.net.named_parameters()
        return {k: self.weights.get(k, v).detach() for k, v in named if v.is_floating_point()}

    def with_parameters(self, changes: Mapping[str, Tensor]) -> "Agent":
        """A new agent that plays with these in place of its own. The module is not touched."""
        named = dict(self.net.named_parameters(remove_duplicate=False))
        for name in changes.keys() - named.keys():
            raise UnknownNameError("parameter", name, named)
        new = {named[name]: tensor.to(named[name].device) for name, tensor in changes.items()}
        tied = {name: new[old] for name, old in named.items() if old in new}
        return self.replace(weights={**self.weights, **tied})

    def fingerprint(self) -> str:
        """A short hash of the weights."""
        digest = hashlib.sha256()
        for name, tensor in (self.net.state_dict() | dict(self.weights)).items():
            if isinstance(tensor, Tensor):
                digest.update(name.encode())
                digest.update(
                    tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data
                )
        return digest.hexdigest()[:16]

    def untrained(self, seed: int = 0) -> "Agent":
        """The same network with fresh random weights. The user's module is not touched."""
        net = self.net
        named = [
            *net.named_parameters(remove_duplicate=False),
            *net.named_buffers(remove_duplicate=False),
        ]
        copies = {tensor: tensor.detach().clone() for _, tensor in named}  # tied weights stay tied
        with restored(net), torch.no_grad(), torch.random.fork_rng():
            torch.manual_seed(seed)
            for parameter in net.parameters():  # for those that no reset_parameters covers
                if parameter.is_floating_point() and parameter.numel():
                    fan_in = parameter[0].numel() if parameter.ndim > 1 else parameter.numel()
                    copies[parameter].normal_(std=fan_in**-0.5)
            weights = {name: copies[tensor] for name, tensor in named}
            substitute(net, weights)
            for module in net.modules():
                if callable(reset := getattr(module, "reset_parameters", None)):
                    reset()
        return self.replace(weights=weights, name=f"{self.name}, untrained")

    def run_with_hooks(self, inputs: Any, hooks: Iterable[tuple[str, Hook]] = ()) -> Tensor:
        """Like `run_with_cache`, but returns only the (steps, batch, n) policy."""
        return self.run_with_cache(inputs, (), hooks)[0]

    def run_with_cache(
        self,
        inputs: Any,
        sites: str | Iterable[str] | Callable[[str], bool] = "*",
        hooks: Iterable[tuple[str, Hook]] = (),
        grad: bool = False,
    ) -> tuple[Tensor, Cache]:
        """Feeds fixed observations through the agent from its initial state. No environment runs.

        ``inputs`` is (steps, batch, ...) observations, an Episode, or Episodes (padded to the
        longest). ``sites`` is names, globs or a filter. ``hooks`` are ``(site, hook)`` pairs.
        Returns the logits (or likeliest continuous actions) and the cache, both time first.
        With ``grad``, both carry gradients through time.
        """
        names = list(filter(sites, self.sites)) if callable(sites) else self.anatomy.select(sites)
        return run_sequences(self, inputs, names, hooks, grad)
