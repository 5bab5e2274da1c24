"""What the linear and MLP probes share: checking, standardising, and scikit-learn's methods."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rlinterp.probes.solver import chunks


def _array(value: ArrayLike | Tensor) -> NDArray[Any]:
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)


def _matrix(value: ArrayLike | Tensor) -> Tensor:
    array = _array(value)
    if array.ndim != 2 or not len(array):
        raise ValueError(f"X must be (rows, features) with at least one row, not {array.shape}.")
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean, and the reciprocal of its deviation: zero if it is constant."""
    shift, sums = chunks(x)[0].mean(0), torch.zeros(2, x.shape[1], dtype=torch.float64)
    for block in chunks(x):
        centred = block - shift
        sums[0] += centred.sum(0)
        sums[1] += centred.square_().sum(0)
    if not sums.isfinite().all():
        raise ValueError(
            f"X has NaN or infinity in column {int((~sums[1].isfinite()).nonzero()[0])}."
        )
    offset = sums[0] / len(x)
    mean, deviation = shift + offset, (sums[1] / len(x) - offset**2).clamp(min=0).sqrt()
    varies = deviation > 1e-6 * mean.abs() + 1e-12  # more than rounding does
    return mean.float(), torch.where(varies, 1 / deviation, 0).float()


@dataclass(eq=False, kw_only=True)
class Probe(ABC):
    """``task`` defaults to regression if ``y`` has fractions or several columns."""

    task: Literal["classification", "regression"] | None = None
    #: The L2 penalty on standardised features, against the summed loss: scikit-learn's 1 / C.
    penalty: float = 1.0
    classes_: NDArray[Any] | None = field(default=None, repr=False)
    #: The fitted tensors, which act on raw features.
    weights_: list[Tensor] = field(default_factory=list, repr=False)
    output_shape_: tuple[int, ...] = field(default=(), repr=False)

    @abstractmethod
    def _fit(self, x: Tensor, y: Tensor) -> list[Tensor]:
        """Layers as (outputs, inputs + 1) matrices. ``x`` is standardised, and ends in ones."""

    def fit(self, X: ArrayLike | Tensor, y: ArrayLike | Tensor) -> Self:
        x, labels = _matrix(X), _array(y)
        if len(labels) != len(x):
            raise ValueError(f"X has {len(x)} rows and y has {len(labels)}.")
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            raise ValueError("y has NaN or infinity: leave unlabelled rows out.")
        numbers = labels.ndim > 1 or (labels.dtype.kind == "f" and bool((labels % 1).any()))
        if self.task == "regression" or (self.task is None and numbers):
            self.classes_, self.output_shape_ = None, labels.shape[1:]
            target = torch.tensor(labels.reshape(len(x), -1), dtype=torch.float64)
        else:
            self.classes_ = np.unique(labels)
            target = torch.from_numpy(np.searchsorted(self.classes_, labels))
        mean, scale = _moments(x)
        # NumPy asks for huge pages, which take a tenth as long to fill for the first time.
        standard = torch.from_numpy(np.empty((len(x), x.shape[1] + 1), np.float32))
        for block, out in zip(chunks(x), standard.split(len(chunks(x)[0])), strict=True):
            out[:, :-1], out[:, -1] = (block - mean).mul_(scale), 1
        with torch.inference_mode(False):
            first, *rest = self._fit(standard, target)
        self.weights_ = [mean, (first[:, :-1] * scale).float(), first[:, -1].float()]
        self.weights_ += [part.float() for layer in rest for part in (layer[:, :-1], layer[:, -1])]
        return self

    def decision_function(self, X: ArrayLike | Tensor) -> NDArray[np.float32]:
        """(rows, outputs): a logit for each class, or the predicted numbers."""
        if not self.weights_:
            raise ValueError("This probe has not been fitted.")
        x, (mean, *layers) = _matrix(X), self.weights_
        if x.shape[1] != len(mean):
            raise ValueError(f"The probe was fitted on {len(mean)} features, not {x.shape[1]}.")

        def forward(block: Tensor) -> Tensor:
            block = block - mean
            for depth, (weight, bias) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
                block = torch.addmm(bias, block.relu_() if depth else block, weight.T)
            return block

        return torch.cat([forward(block) for block in chunks(x)]).numpy()

    def predict(self, X: ArrayLike | Tensor) -> NDArray[Any]:
        outputs = self.decision_function(X)
        if self.classes_ is None:
            return outputs.reshape(len(outputs), *self.output_shape_)
        return self.classes_[outputs.argmax(1)]

    def score(self, X: ArrayLike | Tensor, y: ArrayLike | Tensor) -> float:
        """Accuracy, or R² averaged over the outputs, as in scikit-learn."""
        guess, truth = self.predict(X), _array(y)
        if self.classes_ is None:
            return float(np.mean(1 - ((truth - guess) ** 2).mean(0) / truth.var(0)))
        return float((guess == truth).mean())

    def predict_proba(self, X: ArrayLike | Tensor) -> NDArray[np.float64]:
        """(rows, classes) probabilities, in the order of ``classes_``."""
        logits = torch.from_numpy(self.decision_function(X))
        if self.classes_ is None:
            raise ValueError('This probe predicts numbers. For classes, set task="classification".')
        return logits.double().softmax(1).numpy()
