"""`find_circuit`: the sparsest mask that keeps the return, judged in live play."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlinterp import codec
from rlinterp.agents.agent import Agent
from rlinterp.circuits.mask import Level, Mask
from rlinterp.circuits.search import MaskSearch
from rlinterp.errors import UnknownNameError, require_count
from rlinterp.intervals import Resampler
from rlinterp.progress import progress
from rlinterp.report.film import filming
from rlinterp.report.provenance import provenance
from rlinterp.report.result import Result
from rlinterp.rollout.collecting import collect, episode_seeds, replay, without_store
from rlinterp.rollout.episodes import Episodes, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHECK_EVERY, _CHECK_EPISODES, _PATIENCE, _RANDOM_MASKS = 20, 32, 5, 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Circuit(Result):
    """``table`` has the live return and success on test episodes, for each source.

    The sources are "full", "circuit", "complement", "random" (as many in each layer) and
    "untrained" (the same search, to the same size, in a network with random weights).
    """

    mask: Mask
    tolerance: float
    #: The size and validation return of the mask at each check during the search.
    history: Any
    #: The masked agent.
    agent: Agent | None = field(default=None, metadata=codec.TRANSIENT)

    def row(self, source: str = "circuit") -> Any:
        return self.table.set_index("source").loc[source]

    def summary(self) -> str:
        mask, returns = self.mask, self.table.set_index("source")["return"]
        controls = ", ".join(f"{source} {value:.3g}" for source, value in returns.iloc[2:].items())
        return (
            f"{mask.kept:,} of {mask.total:,} {mask.level} ({mask.kept / mask.total:.2%}) give a "
            f"return of {returns['circuit']:.3g}, against {returns['full']:.3g} with all. "
            f"Controls: {controls}."
        )

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        table = self.table.assign(kind="")
        return figures.intervals(table, "source", "kind", "return", "The mask in play", "return")

    def figures(self) -> list["Figure"]:
        return [self.plot(), self.mask.plot()]


def _anneal(search: MaskSearch, steps: int, affordable: Callable[[Mask], bool]) -> None:
    """The penalty rises while the mask is ``affordable``, and falls while it is not.

    A memory that is lost outright gives no gradient to rebuild it, so after several failures the
    search goes back to the last mask that passed.
    """
    pressure, size, failures, safe = 0.1, len(search.logits), 0, search.logits.clone()
    with progress("Searching for a circuit", steps) as advance:
        for step in range(1, steps + 1):
            search.step(
                pressure / size,
                0.1 * min(1, 3 * (1.02 - step / steps)) / 2 ** (failures // _PATIENCE),
            )
            if step % _CHECK_EVERY == 0 or step == steps:
                if affordable(mask := search.mask()):
                    size, failures = max(min(size, mask.kept), 1), 0
                    pressure, safe = 1.4 * pressure, search.logits.clone()
                else:
                    pressure, failures = 0.7 * pressure, failures + 1
                    if failures % _PATIENCE == 0:
                        search.logits.copy_(safe)
            advance(1)


class _Judge:
    """Plays masks live, and compares them with the full agent on the same seeds."""

    def __init__(self, agent: Agent, seeds: Ints, options: dict[str, Any]) -> None:
        self.agent, self.seeds, self.options = agent, seeds, options
        self.full = collect(agent, seeds, sites=[], **options)

    def play(self, mask: Mask, among: Any = slice(None), agent: Agent | None = None) -> Episodes:
        return collect(mask.apply(agent or self.agent), self.seeds[among], sites=[], **self.options)

    def losses(self, mask: Mask, among: Any = slice(None)) -> NDArray[np.float64]:
        return self.full.returns[among] - self.play(mask, among).returns


def _within(losses: NDArray[np.float64], tolerance: float) -> bool:
    """With a margin of one standard error."""
    return bool(losses.mean() + losses.std() / len(losses) ** 0.5 <= tolerance)


def _candidates(
    search: MaskSearch, judge: _Judge, practice: Ints, tolerance: float, steps: int
) -> tuple[list[Mask], Any]:
    """The masks that pass on the judge's episodes, sparsest first, and the record of all checks."""
    passed, history, rng = [search.mask()], [], np.random.default_rng(0)

    def affordable(mask: Mask) -> bool:
        order, losses = rng.permutation(len(judge.seeds)), np.zeros(0)
        for part in filter(len, np.split(order, [_CHECK_EPISODES])):
            losses = np.append(losses, judge.losses(mask, part))
            if losses.mean() > 2 * tolerance:
                break
        history.append({"kept": mask.kept, "loss": losses.mean()})
        if passes := _within(losses, tolerance):
            passed.append(mask)
        else:  # it has strayed from what it was shown, so it is shown what to do from there
            seeds = rng.permutation(practice)[:_CHECK_EPISODES]
            strayed = collect(mask.apply(judge.agent), seeds, sites=[], **judge.options)
            search.teach(replay(judge.agent, strayed, sites=[]))
        return passes

    _anneal(search, steps, affordable)
    return sorted(passed, key=lambda mask: mask.kept), pd.DataFrame(history)


def find_circuit(
    agent: Agent,
    *,
    tolerance: float | None = None,
    level: Level = "weights",
    steps: int = 600,
    horizon: int = 32,
    episodes: int | Episodes = 300,
    controls: Literal["all", "basic"] = "all",
    seed: int = 0,
    **options: Any,
) -> Circuit:
    """Finds the fewest weights or units that keep the agent's return. There is no penalty to tune.

    Args:
        tolerance: The loss of mean return that is acceptable. By default 2% of what the agent
            gains over one whose weights are all zero.
        level: "weights", or "units": outputs of linear layers, channels, and cells of RNNs.
        steps: Gradient steps. More find a smaller circuit.
        horizon: Only this many steps of each episode are cloned.
        episodes: The number to clone, or recorded Episodes. Three other sets of as many, and
            at most 300, guide the search, confirm the mask and test it.
        controls: "basic" leaves out the search in an untrained network, and takes half the time.
        options: Passed to `collect`.
    """
    for value, known in ((level, ("weights", "units")), (controls, ("all", "basic"))):
        if value not in known:
            raise UnknownNameError("option of find_circuit", value, known)
    require_count("steps", steps, 10**8)
    require_count("horizon", horizon, 10**8)
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"tolerance is a loss of return, so it cannot be {tolerance}.")
    shown = (
        episodes
        if isinstance(episodes, Episodes)
        else collect(agent, episodes, sites=[], seed=seed, **options)
    )
    count = min(len(shown), 300)
    fresh = np.setdiff1d(episode_seeds(3 * count + len(shown), seed), shown.seeds)[: 3 * count]
    # A broken agent may wander for ever, so it gets a few times as long as the whole one needs.
    options = {"max_steps": 4 * int(shown.lengths.max())} | without_store(options)
    validation, test, second = (_Judge(agent, seeds, options) for seeds in np.split(fresh, 3))
    search = MaskSearch(agent, shown, level, horizon, seed)
    if tolerance is None:
        tolerance = 0.02 * abs(float(validation.losses(search.mask(0)).mean()))
    masks, history = _candidates(search, validation, shown.seeds, tolerance, steps)
    # The sparsest of many to pass is partly lucky, so it must pass again on other episodes.
    mask = next((mask for mask in masks if _within(second.losses(mask), tolerance)), masks[-1])
    played = {"full": [test.full], "circuit": [test.play(mask)]}
    played["complement"] = [test.play(mask.complement())]
    played["random"] = [test.play(mask.shuffled(seed + i)) for i in range(_RANDOM_MASKS)]
    if controls == "all":
        blank = MaskSearch(agent.untrained(seed), shown, level, horizon, seed)
        _anneal(blank, steps, lambda other: other.kept > mask.kept)
        played["untrained"] = [test.play(blank.mask(mask.kept), agent=blank.agent)]
    resampler, rows = Resampler(test.seeds, seed), []
    for source, runs in played.items():
        kept = {"full": mask.total, "complement": mask.total - mask.kept}.get(source, mask.kept)
        mean = resampler.mean(np.mean([run.returns for run in runs], 0))
        rows.append({"source": source, "kept": kept, **mean.columns("return")})
        if test.full.successes is not None:
            wins = [np.zeros(len(run)) if run.successes is None else run.successes for run in runs]
            rows[-1] |= resampler.mean(np.mean(wins, 0)).columns("success", "success_")
    lost, notes = (test.full.returns - played["circuit"][0].returns).mean(), []
    if lost > tolerance:
        notes.append(
            f"On test episodes it loses {lost:.3g}, more than the {tolerance:.3g} allowed."
        )
    return Circuit(
        table=pd.DataFrame(rows),
        provenance=provenance(test.full, seed),
        notes=notes,
        films=filming({source: played[source][0] for source in ("full", "circuit")}),
        mask=mask,
        tolerance=tolerance,
        history=history,
        agent=mask.apply(agent),
    )
