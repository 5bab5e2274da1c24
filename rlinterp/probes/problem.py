"""One concept on one set of episodes: the rows, split and resampling that all fits share."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.errors import UnknownNameError
from rlinterp.intervals import Resampler
from rlinterp.probes import metrics
from rlinterp.probes.base import Probe
from rlinterp.probes.decoder import Arrays, Decoder
from rlinterp.probes.linear import LinearProbe
from rlinterp.probes.mlp import MLPProbe
from rlinterp.probes.splits import VALIDATION, split_episodes
from rlinterp.report.film import EPISODES, Film, filming
from rlinterp.rollout.disk import blocks
from rlinterp.rollout.episodes import Episodes

_MODELS: dict[str, type[Probe]] = {"linear": LinearProbe, "mlp": MLPProbe}
#: Tried on validation data where there are many features for the number of episodes.
_PENALTIES = (1.0, 100.0, 10_000.0)
#: With more labels than this, a random share of the rows stands for them all.
MAX_SAMPLES = 2**22


def finite(episodes: Episodes, key: str) -> NDArray[Any]:
    """A site's activations, refused if any is NaN or infinite."""
    array = episodes[key]
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        row = np.concatenate(
            [np.isfinite(x).reshape(len(x), -1).all(1) for x in blocks(array)]
        ).argmin()
        raise ValueError(
            f"{key} has NaN or infinity, first at step {episodes.step_of_row[row]} of episode "
            f"{episodes.episode_of_row[row]}."
        )
    return array


def score_on(
    decoder: Decoder, episodes: Episodes, name: str, arrays: Arrays, rows: Any = slice(None)
) -> metrics.Score:
    """A fitted decoder's score on other episodes, or on some ``rows`` of them."""
    labels, known = episodes.labels[name], np.zeros_like(episodes.labels[name].known)
    known[rows] = labels.known[rows]
    samples = np.flatnonzero(known)
    groups = episodes.groups[episodes.episode_of_row[samples // math.prod(labels.grid or ())]]
    guess, classes = decoder.predict(arrays, samples), labels.classes and len(labels.classes)
    return metrics.score(labels.values[known], guess, classes or None, Resampler(groups))


@dataclass(frozen=True)
class Fit:
    """A decoder for each fold, and their score on the validation episodes."""

    decoders: list[Decoder]
    validation: float


class Problem:
    def __init__(
        self,
        episodes: Episodes,
        name: str,
        seed: int = 0,
        size: int = 1,
        model: str | Probe = "linear",
        cross_fit: bool = True,
    ) -> None:
        if size < 1 or size % 2 == 0:
            raise ValueError(f"size must be odd and positive, not {size}.")
        if isinstance(model, str) and model not in _MODELS:
            raise UnknownNameError("probe model", model, _MODELS)
        self.episodes, self.labels, self.size = episodes, episodes.labels[name], size
        labels, known = self.labels, self.labels.known
        if (count := np.count_nonzero(known)) > MAX_SAMPLES:
            kept = np.random.default_rng(seed).random(len(known)) < MAX_SAMPLES / count
            known = known & kept.reshape(-1, *[1] * (known.ndim - 1))
        self.samples, self.targets = np.flatnonzero(known), labels.values[known]
        if not len(self.samples):
            raise ValueError(f"The concept {name!r} labelled no row.")
        if (self.targets == self.targets[0]).all():
            only = self.targets[0] if labels.classes is None else labels.classes[self.targets[0]]
            raise ValueError(
                f"The concept {name!r} has a single class or value, {only}: nothing to probe."
            )
        self.classes = None if labels.classes is None else len(labels.classes)
        self.metric = "r2" if labels.classes is None else "macro_f1"
        self.split = split_episodes(episodes, labels, seed, cross_fit)
        self.rows = self.samples // math.prod(labels.grid or ())
        self.owner = episodes.episode_of_row[self.rows]
        self.role, group = self.split.role[self.owner], self.split.group[self.owner]
        self.validation, self.test = (
            np.flatnonzero(self.role == VALIDATION),
            np.flatnonzero(self.role >= 0),
        )
        self._validator = Resampler(np.zeros(len(self.validation)))
        # Folds share training episodes, so their errors are correlated. The usual correction
        # scales the variance by 1 + test / train, which is folds / (folds - 1).
        share = 1 - 1 / len(self.split.folds) or 1
        self._by_group = self.resampler = Resampler(group[self.test], seed, share)
        if self.split.exhausted:  # fresh episodes would be these again, in other proportions
            self.resampler = Resampler(self.owner[self.test], seed)
        self._tune = isinstance(model, str)
        template = _MODELS[model]() if isinstance(model, str) else model
        self._model = replace(
            template, task="regression" if self.classes is None else "classification"
        )

    def training(self, fold: int = 0) -> NDArray[np.int64]:
        return np.flatnonzero((self.role != VALIDATION) & (self.role != fold))

    def _validate(
        self, decoders: Iterable[Decoder], arrays: Arrays, targets: NDArray[Any]
    ) -> float:
        truth, scores = targets[self.validation], []
        for decoder in decoders:
            guess = decoder.predict(arrays, self.samples[self.validation])
            value = metrics.score(truth, guess, self.classes, self._validator).overall.value
            # R² is undefined if the few validation episodes share one value; the error still ranks.
            scores.append(-float(np.mean((truth - guess) ** 2)) if math.isnan(value) else value)
        return float(np.mean(scores))

    def fit(self, arrays: Arrays, targets: NDArray[Any] | None = None) -> Fit:
        y = self.targets if targets is None else targets
        blank = Decoder.for_arrays(arrays, self.labels.grid, self.size)

        def fitted(fold: int, penalty: float) -> Decoder:
            train = self.training(fold)
            return blank.fitted(
                arrays, self.samples[train], y[train], replace(self._model, penalty=penalty)
            )

        wide = (
            self._tune and not blank.is_local and 4 * blank.width(arrays) > self.split.group.max()
        )
        tried = {p: fitted(0, p) for p in (_PENALTIES if wide else [self._model.penalty])}
        scores = {p: self._validate([decoder], arrays, y) for p, decoder in tried.items()}
        penalty = max(scores, key=lambda p: scores[p])
        decoders = [tried[penalty], *(fitted(fold, penalty) for fold in self.split.folds[1:])]
        return Fit(
            decoders, self._validate(decoders, arrays, y) if decoders[1:] else scores[penalty]
        )

    def predict(self, fit: Fit, arrays: Arrays) -> NDArray[Any]:
        """A guess for each test sample, from the decoder that did not train on it."""
        guess = np.zeros_like(self.targets[self.test])
        for fold, decoder in enumerate(fit.decoders):
            own = np.flatnonzero(self.role[self.test] == fold)
            guess[own] = decoder.predict(arrays, self.samples[self.test[own]])
        return guess

    def score(
        self, guess: NDArray[Any], targets: NDArray[Any] | None = None, among: Any = slice(None)
    ) -> metrics.Score:
        truth = (self.targets if targets is None else targets)[self.test]
        return metrics.score(truth, guess, self.classes, self.resampler, among)

    def beats_chance(self, guess: NDArray[Any]) -> bool:
        """Duplicates always count once here: a lucky guess on one is lucky on all its copies."""
        score = metrics.score(self.targets[self.test], guess, self.classes, self._by_group)
        return score.overall.clearly_above(score.chance)

    def evaluate(
        self, arrays: Arrays, targets: NDArray[Any] | None = None
    ) -> tuple[Fit, metrics.Score]:
        fit = self.fit(arrays, targets)
        return fit, self.score(self.predict(fit, arrays), targets)

    def films(self, name: str, decoders: Mapping[str, Decoder]) -> list[Callable[[], Film]]:
        """The first test episodes of the first fold, for a result's player."""
        shown = self.episodes[np.flatnonzero(self.split.role == 0)[:EPISODES]]
        return filming({"": shown}, name, decoders)

    def best(self, keys: Mapping[str, str]) -> tuple[str, Fit]:
        """The site, of ``{site: recorded key}``, that scores highest on validation data."""
        fits = {site: self.fit([finite(self.episodes, key)]) for site, key in keys.items()}
        return max(fits.items(), key=lambda item: item[1].validation)
