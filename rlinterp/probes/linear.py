"""The linear probe."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from rlinterp.probes import solver
from rlinterp.probes.base import Probe


@dataclass(eq=False, kw_only=True)
class LinearProbe(Probe):
    """Logistic or ridge regression, in scikit-learn's style. It standardises features itself."""

    def _fit(self, x: Tensor, y: Tensor) -> list[Tensor]:
        if self.classes_ is None:
            return [solver.ridge(x, y, self.penalty)]
        return [solver.logistic(x, y, len(self.classes_), self.penalty)]

    @property
    def coef_(self) -> NDArray[Any]:
        """(classes or outputs, features), in the features' own units."""
        return self.weights_[1].numpy()

    @property
    def intercept_(self) -> NDArray[Any]:
        mean, weight, bias = self.weights_
        return (bias - weight @ mean).numpy()
