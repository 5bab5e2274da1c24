"""`train_sae`: collect, fit, and judge on held-out episodes and in live play."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rlinterp import codec
from rlinterp.agents.agent import Agent
from rlinterp.concepts.concept import ConceptLike
from rlinterp.edits.edit import Edit
from rlinterp.errors import UnknownNameError
from rlinterp.intervals import Estimate, Resampler
from rlinterp.probes.gathering import recorded
from rlinterp.probes.splits import MIN_DISTINCT, deal
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import collect, replay
from rlinterp.rollout.episodes import Episodes, Ints
from rlinterp.rollout.frames import frames
from rlinterp.sae.fitting import Recipe, buffers, fit
from rlinterp.sae.matching import Matching, match
from rlinterp.sae.model import SAE, Kind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEST_VECTORS, _LIVE_EPISODES, _MOMENTS = 200_000, 100, 6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dictionary(Result):
    """``table`` has a row per measure and source, on test episodes.

    "variance_explained", "active" and "dead" are given for the "sae", for "pca" with as many
    components as are active, and for an SAE of an "untrained" agent. "return_kept" is the spliced
    agent's return, from 0 with the site held at its mean to 1 unedited.
    """

    sae: SAE
    #: For each feature, the share of test vectors on which it is active, and its largest value.
    features: Any
    #: Where each feature is largest, once in an episode: its episode, step, square and value.
    moments: Any
    episodes: Episodes | None = field(default=None, metadata=codec.TRANSIENT)

    def row(self, measure: str, source: str = "sae") -> Any:
        return self.table.set_index(["measure", "source"]).loc[measure, source]

    def summary(self) -> str:
        value = self.table.set_index(["measure", "source"]).value
        text = (
            f"With {value['active', 'sae']:.1f} of {len(self.sae):,} latents active, the SAE "
            f"explains {value['variance_explained', 'sae']:.1%} of the held-out variance of "
            f"{self.sae.recorded_as}, against {value['variance_explained', 'pca']:.1%} for PCA; "
            f"{value['dead', 'sae']:.0%} never fire."
        )
        if ("return_kept", "sae") in value:
            text += f" Spliced in, it keeps {value['return_kept', 'sae']:.0%} of the return."
        return text

    def _played(self) -> Episodes:
        if self.episodes is None:
            raise ValueError("A reloaded result has no episodes: use rlinterp.match with its sae.")
        return self.episodes

    def match(self, concepts: Iterable[ConceptLike] | ConceptLike) -> Matching:
        """Each symbol's best feature, beside its best raw unit."""
        return match(self._played(), concepts, sites=self.sae.recorded_as, saes={"sae": self.sae})

    def top(self, *features: int) -> Any:
        """The features' strongest moments, with a ``frame`` each if the environment renders."""
        found = pd.concat([self.moments[self.moments.feature == f] for f in features])
        film = frames(self._played(), found.episode, found.step)
        return found.assign(frame=film)

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        shares = self.table[self.table.measure.isin(["variance_explained", "dead", "return_kept"])]
        return figures.intervals(
            shares, "measure", "source", "value", repr(self.sae)[1:-1], "share"
        )

    def plot_features(self, *features: int) -> "Figure":
        """By default the five strongest of those that are neither rare nor usual."""
        from rlinterp.report import figures

        table = self.features.assign(telling=self.features.frequency.between(0.002, 0.2))
        chosen = features or table.sort_values(["telling", "largest"]).index[:-6:-1]
        rows = {
            f"feature {feature}": [
                (m.frame, f"{m.value:.2g}, step {m.step}" + (f", {m.square}" if m.square else ""))
                for m in own.itertuples()
            ]
            for feature, own in self.top(*chosen).groupby("feature", sort=False)
        }
        return figures.gallery(rows, "Where features are strongest")

    def figures(self) -> list["Figure"]:
        drawn = self.episodes is not None and frames(self.episodes, [0], [0])
        return [self.plot(), *([self.plot_features()] if drawn else [])]


class _Test:
    """One pass over held-out episodes, keeping sums for each."""

    def __init__(self, sae: SAE, episodes: Episodes, key: str, chosen: Ints, basis: Tensor) -> None:
        self.sums, self.peaks, self.fired = [], [], torch.zeros(len(sae))
        self.chosen, self.resampler = chosen, Resampler(episodes.groups[chosen])
        recipe, array = Recipe(channels_last=sae.channels_last), episodes[key]
        size = max(2**24 * len(sae.centre) // len(sae), math.prod(array.shape[1:]))
        total = torch.zeros(len(sae.centre), dtype=torch.float64)
        for episode in chosen:
            sums, peak, seen = torch.zeros(5, dtype=torch.float64), torch.zeros(2, len(sae)), 0
            for x in buffers(array, episodes.rows_of(episode[None]), recipe, size):
                latents, centred = sae.encode(x), x - basis[0]
                rests = (
                    x - sae.decode(latents),
                    centred - centred @ basis[1:].T @ basis[1:],
                    centred,
                )
                active = (latents > 0).sum(0)
                sums += torch.tensor([*(r.square().sum() for r in rests), active.sum(), len(x)])
                value, place = latents.max(0)
                peak = torch.where(value > peak[0], torch.stack([value, place + seen]), peak)
                self.fired, seen, total = self.fired + active, seen + len(x), total + centred.sum(0)
            self.sums.append(sums.numpy())
            self.peaks.append(peak)
        self.error, self.pca_error, spread, self.active, self.count = np.transpose(self.sums)
        self.spread = spread - self.count * float((total / self.count.sum()).square().sum())

    def explained(self, error: Any) -> Estimate:
        return self.resampler.ratio(self.spread - error, self.spread)

    def rows(self, source: str) -> list[dict[str, Any]]:
        dead = float((self.fired == 0).float().mean())
        measures = {
            "variance_explained": self.explained(self.error).columns("value"),
            "active": self.resampler.ratio(self.active, self.count).columns("value"),
            "dead": {"value": dead, "low": dead, "high": dead},
        }
        return [{"measure": m, "source": source, **own} for m, own in measures.items()]

    def moments(self, grid: tuple[int, ...]) -> Any:
        values, places = torch.stack(self.peaks).unbind(1)
        values, which = values.topk(min(_MOMENTS, len(values)), 0)
        step, square = np.divmod(
            places.gather(0, which).long().T.flatten().numpy(), math.prod(grid)
        )
        table = {
            "feature": np.repeat(np.arange(values.shape[1]), len(values)),
            "episode": self.chosen[which.T.flatten()],
            "step": step,
            "square": [divmod(s, grid[1]) if grid else None for s in square.tolist()],
            "value": values.T.flatten().numpy(),
        }
        return pd.DataFrame(table).query("value > 0").reset_index(drop=True)


def _principal(array: Any, rows: Ints, recipe: Recipe) -> Tensor:
    """The mean, and then as many principal directions as latents are active."""
    x = next(buffers(array, np.random.default_rng(0).permutation(rows), recipe, 2**23)).cpu()
    axes = torch.linalg.eigh(x.T.cov().reshape(x.shape[1], -1).double())[1].T[-recipe.active :]
    return torch.cat([x.mean(0, keepdim=True), axes.float()])


def _live(sae: SAE, mean: Tensor, played: Episodes, chosen: Ints) -> list[dict[str, Any]]:
    assert played.agent is not None
    assert played.settings is not None
    chosen, settings = chosen[:_LIVE_EPISODES], dict(played.settings)
    settings["max_steps"] = settings["max_steps"] or 4 * int(played.lengths.max())
    flat = Edit.set(sae.site, mean, channels_last=sae.channels_last)
    resampler, returns = Resampler(chosen), {"unedited": played.returns[chosen]}
    for source, edit in (("sae", sae.splice()), ("mean", flat)):
        returns[source] = collect(
            played.agent, played.seeds[chosen], sites=[], edits=edit, **settings
        ).returns
    rows = [
        {"measure": "return", "source": s, **resampler.mean(r).columns("value")}
        for s, r in returns.items()
    ]
    if (at_stake := returns["unedited"] - returns["mean"]).sum() > 0:
        kept = resampler.ratio(returns["sae"] - returns["mean"], at_stake)
        rows.append({"measure": "return_kept", "source": "sae", **kept.columns("value")})
    return rows


def train_sae(
    subject: Agent | Episodes,
    site: str | None = None,
    *,
    kind: Kind = "topk",
    latents: int | None = None,
    active: int = 16,
    steps: int = 1500,
    batch: int = 512,
    channels_last: bool = False,
    episodes: int | Sequence[int] = 200,
    controls: Literal["all", "basic"] = "all",
    seed: int = 0,
    **options: Any,
) -> Dictionary:
    """Trains a sparse autoencoder of one site. A spatial site has a vector for each square.

    Args:
        site: By default the largest state leaf, or the last site that the Episodes hold.
        kind: "topk", "batchtopk", "jumprelu", or "relu" (with L1).
        latents: By default 16 for each unit.
        active: Latents per vector: at most for "topk", and on average for the others, whose
            penalty or threshold is tuned to it.
        channels_last: The spatial site is (rows, columns, channels).
        controls: "basic" leaves out the untrained agent and live play.
        options: Passed to `collect`, such as ``store``.
    """
    if controls not in ("all", "basic"):
        raise UnknownNameError("set of controls", controls, ("all", "basic"))
    recipe = Recipe(kind, latents, active, steps, batch, seed, channels_last)
    if isinstance(subject, Agent):
        leaves = sorted(subject.state_sites, key=lambda leaf: math.prod(subject.shape(leaf)))
        site = subject.anatomy.one(site) if site else next(reversed(leaves), None)
    played, keys = recorded(subject, site, episodes, seed=seed, **options)
    key, agent = [*keys.values()][-1], played.agent
    groups = played.groups if played.groups.max() >= MIN_DISTINCT else np.arange(len(played))
    held = deal(
        np.zeros(groups.max() + 1, np.int64), np.array([1, 0, 0, 0]), np.random.default_rng(seed)
    )[groups]
    train, test = played.rows_of(np.flatnonzero(held == 0)), np.flatnonzero(held * played.lengths)
    if not len(train):
        raise ValueError("An SAE needs at least two episodes: some to train on, and one to test.")
    shape = played[key].shape[1:]
    grid = (shape[:2] if channels_last else shape[1:]) if len(shape) == 3 else ()
    test = test[
        np.cumsum(played.lengths[test]) - played.lengths[test] < _TEST_VECTORS / math.prod(grid)
    ]
    if agent is not None:
        recipe = replace(recipe, device=str(agent.anatomy.stepper.precision()[0]))
    sae = replace(
        fit(played[key], train, recipe),
        recorded_as=key,
        site=agent.edit_site(key) if agent else key,
    )
    basis = _principal(played[key], train, recipe)
    own = _Test(sae, played, key, test, basis)
    pca = own.explained(own.pca_error).columns("value")
    rows, notes = [*own.rows("sae"), {"measure": "variance_explained", "source": "pca", **pca}], []
    if controls == "all" and agent is not None:
        blank = replay(agent.untrained(seed), played, sites=key)
        rows += _Test(
            fit(blank[key], train, recipe), blank, key, test, _principal(blank[key], train, recipe)
        ).rows("untrained")
    if controls == "all" and played.settings is not None:
        rows += _live(sae, basis[0], played, test)
    if groups is not played.groups:
        notes.append("So few distinct episodes occur that the test episodes repeat training ones.")
    largest = torch.stack(own.peaks)[:, 0].amax(0)
    return Dictionary(
        table=pd.DataFrame(rows),
        provenance=provenance(played, seed),
        notes=notes,
        sae=sae,
        features=pd.DataFrame({"frequency": own.fired / own.count.sum(), "largest": largest}),
        moments=own.moments(grid),
        episodes=played,
    )
