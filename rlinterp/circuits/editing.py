"""`edit_weights`: a permanent swap of a concept's two classes, learned from a few pairs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rlinterp import codec
from rlinterp.agents.agent import Agent
from rlinterp.circuits.contrasts import Contrasted, Contrasts, Outcome
from rlinterp.circuits.finding import Circuit
from rlinterp.circuits.mask import Mask
from rlinterp.circuits.objectives import Objective, one_step, whole_episode
from rlinterp.concepts.concept import ConceptLike
from rlinterp.errors import UnknownNameError, require_count
from rlinterp.intervals import Estimate, Resampler
from rlinterp.progress import progress
from rlinterp.report.film import EPISODES, filming
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METHODS = {"episode": whole_episode, "paper": one_step}
_CHECK_EVERY = 25


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WeightEdit(Result):
    """``table`` has a row for each measure, before and after the edit, on test episodes.

    "success" is the share that reach the other class's outcome. The side effects are "neither"
    (an outcome of neither class), "length" (in steps), and, where some episodes have no label,
    "others_changed" (the share of those whose outcome is not what it was).
    """

    concept: str
    method: str
    #: The new value of each parameter that changed.
    weights: dict[str, Tensor]
    #: The number of single weights that changed.
    changed: int
    #: The edited agent. The one that was passed in is untouched.
    agent: Agent | None = field(default=None, metadata=codec.TRANSIENT)

    def row(self, measure: str = "success", source: str = "edited") -> Any:
        return self.table.set_index(["measure", "source"]).loc[measure, source]

    @property
    def success(self) -> float:
        return float(self.row().value)

    def state_dict(self) -> dict[str, Tensor]:
        """For ``load_state_dict`` of the user's own module."""
        if self.agent is None:
            raise ValueError(
                "A reloaded edit has no agent: use agent.with_parameters(edit.weights)."
            )
        return self.agent.state_dict()

    def summary(self) -> str:
        own = self.row()
        longer = self.row("length").value - self.row("length", "unedited").value
        return (
            f"With {self.changed:,} weights changed, the agent acts on the other {self.concept} in "
            f"{own.value:.0%} of test episodes ({own.low:.0%} to {own.high:.0%}). "
            f"{self.row('neither').value:.0%} end in neither outcome, and episodes change in "
            f"length by {longer:+.1f} steps."
        )

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        table, title = self.table[self.table.measure != "length"], f"Swapping {self.concept}"
        return figures.intervals(table, "measure", "source", "value", title, "share of episodes")


def _examples(data: Contrasted, count: int) -> Contrasts:
    """Pairs that began differently come first. Each is used both ways round."""
    pairs = data.demonstrations(data.pairs(data.training))[0]
    pairs = pairs[data.label[pairs.recipients] == data.label[pairs.recipients[0]]]
    openings = data.played.opening_groups(pairs.recipients, pairs.steps + 1)
    repeats = [np.count_nonzero(openings[:i] == group) for i, group in enumerate(openings)]
    few = pairs[np.argsort(repeats, kind="stable")[:count]]
    both = np.concatenate([few.recipients, few.donors])
    return Contrasts(both, np.roll(both, len(few)), np.tile(few.steps, 2))


def _learn(
    agent: Agent,
    objective: Objective,
    free: dict[str, Tensor],
    steps: int,
    score: Callable[[Agent], float],
) -> dict[str, Tensor]:
    """The parameters that score best along the way. Only entries that are ``free`` move."""
    start = agent.parameters()
    scales = {
        n: f * start[n][start[n] != 0].square().mean().sqrt().nan_to_num(0.1)
        for n, f in free.items()
    }
    changes = {name: torch.zeros_like(start[name], requires_grad=True) for name in free}
    adam, best = torch.optim.Adam(changes.values(), fused=True), (-np.inf, start)
    # Adam moves every weight at one speed, so the fewer there are, the further each must go.
    rate = min(3 / sum(float(f.expand_as(start[n]).sum()) for n, f in free.items()) ** 0.5, 0.1)

    def current() -> dict[str, Tensor]:
        return {name: start[name] + scales[name] * change for name, change in changes.items()}

    with progress("Editing weights", steps) as advance:
        for step in range(1, steps + 1):
            with torch.enable_grad():
                adam.zero_grad()
                loss = objective(agent.with_parameters(current()))
                loss.backward(inputs=[*changes.values()])
            torch.nn.utils.clip_grad_norm_(changes.values(), 1.0)
            adam.param_groups[0]["lr"] = rate * min(1, step / 10, 2 * (1.02 - step / steps))
            adam.step()
            if step % _CHECK_EVERY == 0 or step == steps:
                weights = {name: weight.detach() for name, weight in current().items()}
                best = max(
                    (score(agent.with_parameters(weights)), weights), best, key=lambda b: b[0]
                )
            advance(1)
            if best[0] == 1:
                break
    return {name: weight for name, weight in best[1].items() if not weight.equal(start[name])}


def _measures(data: Contrasted, pairs: Contrasts, agent: Agent, seed: int) -> dict[str, Estimate]:
    played, resampler = data.play(agent, pairs.recipients), Resampler(pairs.recipients, seed)
    flipped = data.flipped(pairs, played)
    stayed = data.outcomes_of(played) == data.outcomes[pairs.recipients]
    values = {"success": flipped, "neither": ~flipped & ~stayed, "length": played.lengths}
    measures = {name: resampler.mean(value) for name, value in values.items()}
    if len(others := data.test[data.label[data.test] < 0]):
        changed = data.outcomes_of(data.play(agent, others)) != data.outcomes[others]
        measures["others_changed"] = Resampler(others, seed).mean(changed)
    return measures


def edit_weights(
    agent: Agent,
    concept: ConceptLike,
    *,
    circuit: Circuit | Mask | None = None,
    method: Literal["episode", "paper"] = "episode",
    pairs: int = 4,
    steps: int = 400,
    outcome: Outcome | None = None,
    step: int | None = None,
    episodes: int = 300,
    seed: int = 0,
    **options: Any,
) -> WeightEdit:
    """Changes weights so that the agent remembers each of a concept's two classes as the other.

    Args:
        concept: Two classes, fixed for an episode. Episodes with no label are to stay as they are.
        circuit: The agent is masked by it first, and only its weights change.
        method: "episode" matches the rest of the episode to what a transplanted memory would do,
            and preserves other transitions. "paper" is Sobotka et al.'s loss on a single step.
        pairs: The number of contrasting pairs to learn from.
        steps: Gradient steps. The weights that do best on validation episodes are kept, and
            the run stops if all of those succeed.
        outcome: As in `minimal_patch`.
        step: The step by which the concept is in memory. By default halfway from the first label
            to where the two episodes' actions part.
        options: Passed to `collect`.
    """
    if method not in _METHODS:
        raise UnknownNameError("method", method, _METHODS)
    require_count("pairs", pairs, 10_000)
    require_count("steps", steps, 10**8)
    mask = circuit.mask if isinstance(circuit, Circuit) else circuit
    agent = agent if mask is None else mask.apply(agent)
    data = Contrasted(agent, concept, outcome, step, episodes, seed, options)
    if (classes := len({*data.label} - {-1})) != 2:
        raise ValueError(
            f"An edit swaps two classes, and {data.name!r} has {classes}. Label the others None."
        )
    data.options = {"max_steps": 4 * int(data.played.lengths.max())} | data.options
    objective = _METHODS[method](data, _examples(data, pairs))
    free = {name: weight.new_ones(()) for name, weight in agent.parameters().items()}
    free |= {} if mask is None else mask.factors(agent)
    validation, test = data.pairs(data.validation), data.pairs(data.test)

    def score(edited: Agent) -> float:
        return float(data.flipped(validation, data.play(edited, validation.recipients)).mean())

    weights = _learn(agent, objective, free, steps, score)
    edited, before = agent.with_parameters(weights), agent.parameters()
    rows = [
        {"measure": measure, "source": source, **estimate.columns("value")}
        for source, who in (("edited", edited), ("unedited", agent))
        for measure, estimate in _measures(data, test, who, seed).items()
    ]
    return WeightEdit(
        table=pd.DataFrame(rows),
        provenance=provenance(data.played, seed),
        films=filming(
            {
                name: data.play(who, test.recipients[:EPISODES])
                for name, who in (("unedited", agent), ("edited", edited))
            }
        ),
        concept=data.name,
        method=method,
        weights=weights,
        changed=sum(int((weight != before[name]).sum()) for name, weight in weights.items()),
        agent=replace(edited, name=f"{agent.name}, edited"),
    )
