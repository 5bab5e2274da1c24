"""What `probe` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rlinterp import codec
from rlinterp.probes.decoder import Decoder
from rlinterp.report.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DECISIVE = ("shuffled", "time", "observation", "chance")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProbeResult(Result):
    """``table`` has a row per site and source, scored on test episodes with a 95% interval."""

    concept: str
    classes: tuple[Any, ...] | None
    #: Chosen on validation episodes.
    best_site: str
    #: For each control, and for chance: whether the best site is clearly above it.
    above: dict[str, bool]
    #: Like ``table``, with a row for each class (or output) and its count among the test labels.
    per_class: Any
    validation: dict[str, float]
    distinct_episodes: int
    #: The share of rows, or squares, that have no label.
    unlabelled: float
    #: ``decoders[site](activations)`` gives class indices or numbers.
    decoders: dict[str, Decoder]
    examples: dict[str, Any] | None
    #: For each control, the best site's ``gain`` over it, with ``low`` and ``high``.
    gains: dict[str, dict[str, float]] = field(default_factory=dict)
    test_episodes: int = 0
    draw: Callable[..., None] | None = field(default=None, metadata=codec.TRANSIENT)

    def _best(self) -> Any:
        return self.table[self.table.site == self.best_site].set_index("source")

    @property
    def score(self) -> float:
        return float(self._best().score["agent"])

    @property
    def represented(self) -> bool:
        """Clearly above the shuffled, time-step and observation controls, and above chance."""
        return all(self.above[control] for control in _DECISIVE)

    @property
    def needs_training(self) -> bool | None:
        """Clearly above an untrained network. None if that control did not run."""
        return self.above.get("untrained")

    @property
    def needs_memory(self) -> bool | None:
        return self.above.get("memoryless")

    def summary(self) -> str:
        best = self._best()
        own, metric = best.loc["agent"], {"macro_f1": "macro F1", "r2": "R²"}[best.metric["agent"]]
        text = (
            f"{self.concept} is {'' if self.represented else 'not shown to be '}represented: "
            f"{metric} {own.score:.2f} ({own.low:.2f} to {own.high:.2f}) at {self.best_site}, "
            f"against {best.score['observation']:.2f} from the observation."
        )
        if not self.represented:
            level = [control for control in _DECISIVE if not self.above[control]]
            return f"{text} It is not clearly above: {', '.join(level)}."
        for control, rival in (
            ("untrained", "an untrained network"),
            ("memoryless", "one without memory"),
        ):
            if control in self.above:
                verb = "beats" if self.above[control] else "does not clearly beat"
                text += f" It {verb} {rival} ({best.score[control]:.2f})."
        return text

    def display_table(self) -> Any:
        table = self.table
        wide = table.pivot(index="site", columns="source", values="score")
        wide = wide.loc[table.site.unique(), table.source.unique()].rename_axis(columns=None)
        own = table[table.source == "agent"]
        wide.insert(
            1,
            "95%",
            [f"{low:.2f}..{high:.2f}" for low, high in zip(own.low, own.high, strict=True)],
        )
        return wide.reset_index()

    def footer(self) -> str:
        counts = f"{self.distinct_episodes} distinct episodes; {self.unlabelled:.0%} unlabelled."
        return f"{super().footer()} {counts}"

    def plot(self) -> "Figure":
        from rlinterp.report import figures

        return figures.intervals(
            self.table, "site", "source", "score", self.concept, self.table.metric[0]
        )

    def plot_boards(self) -> "Figure":
        """A per-square concept as decoded from the best site on test episodes, above the truth."""
        from rlinterp.report import figures

        if self.examples is None:
            raise ValueError(f"{self.concept} has no squares to draw: use plot().")
        size = self.decoders[self.best_site].size
        source = self.best_site + f" ({size}x{size})" * (size > 1)
        return figures.boards(self.examples, self.concept, source, self.draw)

    def figures(self) -> list["Figure"]:
        return [self.plot(), *([self.plot_boards()] if self.examples else [])]
