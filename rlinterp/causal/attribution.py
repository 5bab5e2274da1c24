"""Integrated gradients through time: what a decision owes to each earlier observation and site."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlinterp import trees
from rlinterp.agents.agent import Agent
from rlinterp.errors import require_count
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import Sites
from rlinterp.rollout.episodes import Episode

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Attribution(Result):
    """``table`` sums ``values`` for each source and step."""

    #: (steps, ...) attributions for "observation" (or its parts) and for each site.
    values: dict[str, NDArray[Any]]
    #: The target on the real observations less that on the baseline. The observations' sum to it.
    total: float

    def summary(self) -> str:
        seen = (
            self.table[self.table.source.str.startswith("observation")]
            .groupby("step")
            .attribution.sum()
        )
        return (
            f"The decision at step {self.table.step.max()} owes most to the observation at step "
            f"{seen.abs().idxmax()}. "
            f"The observations account for {seen.sum():.3g} of {self.total:.3g}."
        )

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        table = self.table.assign(low=self.table.attribution, high=self.table.attribution)
        return figures.curves(
            table, "step", "source", "attribution", "Integrated gradients", "attribution"
        )


def attribute(
    agent: Agent,
    episode: Episode,
    *,
    step: int = -1,
    output: int | None = None,
    sites: Sites = None,
    baseline: Any = 0.0,
    resolution: int = 32,
) -> Attribution:
    """Attributes one step's policy to the observations so far, and to the sites that carried them.

    The observations fade in from ``baseline`` (a number, or an observation). A site gets the share
    that flows through it. int64 observations and text are indices, so they stay as they are. This
    is a replay: it explains the computation, and does not show what the agent would have done.

    Args:
        output: The action whose logit, less the mean of the legal ones, is explained; by default
            the action taken. For continuous actions, the dimension; by default the first.
    """
    require_count("resolution", resolution, 4096)
    steps, copies = range(len(episode))[step] + 1, np.zeros(resolution + 1, np.int64)
    data = episode.episodes.sequences(copies + episode.index, copies + steps)
    alphas, paths = torch.linspace(0, 1, resolution + 1), {}
    starts = trees.leaves(baseline, "observation")

    def fade(name: str, leaf: NDArray[Any]) -> Any:
        if leaf.dtype in (object, np.int64):
            return leaf
        start = torch.as_tensor(starts.get(name, baseline)).float()
        paths[name] = torch.lerp(
            start, torch.tensor(leaf).float(), alphas.view(-1, *[1] * (leaf.ndim - 2))
        )
        return paths[name].requires_grad_()

    data = replace(data, observations=trees.map_named(fade, data.observations, "observation"))
    if not paths:
        raise ValueError("These observations are all indices or text, so none can be faded in.")
    names = agent.state_sites if sites is None else agent.anatomy.select(sites)
    with torch.enable_grad():
        policy, cache = agent.run_with_cache(data, names, grad=True)
        target = agent.head.preference(policy[-1], episode.actions[steps - 1], output)
        slopes = torch.autograd.grad(
            target.sum(), [*paths.values()], retain_graph=True, materialize_grads=True
        )
        pairs = {
            name: (path, slope) for (name, path), slope in zip(paths.items(), slopes, strict=True)
        }
        pairs |= {name: (cache[name], cache.gradient(target.sum(), name)) for name in names}

    def integral(path: Tensor, slope: Tensor) -> NDArray[Any]:
        return torch.trapezoid(slope, path.detach(), dim=1).cpu().numpy()

    values = {name: integral(*pair) for name, pair in pairs.items()}
    rows = [
        {"source": n, "step": t, "attribution": float(v[t].sum())}
        for n, v in values.items()
        for t in range(steps)
    ]
    facts = provenance(
        replace(episode.episodes[[episode.index]], agent=agent, mode="replayed"), episode.seed
    )
    return Attribution(
        table=pd.DataFrame(rows),
        provenance=facts,
        values=values,
        total=float((target[-1] - target[0]).detach()),
    )
