"""The one probe solver: L2-penalised multinomial logistic regression, and ridge regression.

Inputs are standardised, with a last column of ones. Logistic regression is L-BFGS under a strong
preconditioner. It first converges on a sample, so few passes over all the rows are left to do.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Preconditioner = Callable[[Tensor], Tensor]

_SAMPLE = 20_000
#: Up to this many weights the whole Hessian is formed; up to that many inputs, their covariance.
_EXACT_WEIGHTS, _WHITENED_INPUTS = 1_500, 4_200
_TOLERANCE = 1e-5


def chunks(x: Tensor) -> tuple[Tensor, ...]:
    """Row blocks that stay in the processor's cache."""
    return x.split(max(2**18 // max(x.shape[1], 1), 256))


class _Logistic:
    def __init__(self, x: Tensor, y: Tensor, classes: int, penalty: float) -> None:
        self.x, self.y, self.classes = x, y, classes
        self.blocks = chunks(x)
        self.targets = y[None].split(len(self.blocks[0]), 1)
        self.decay = torch.full((x.shape[1],), penalty / len(x), dtype=torch.float64)
        self.decay[-1] *= 1e-3  # the intercept is all but free

    def __call__(self, weights: Tensor) -> tuple[float, Tensor]:
        """The mean loss and its gradient."""
        single, loss, gradient = weights.float(), 0.0, torch.zeros_like(weights)
        for x, y in zip(self.blocks, self.targets, strict=True):
            # Classes come first, so that the softmax runs along whole vectors of rows.
            logits = (x @ single.T).T.contiguous()
            logits -= logits.amax(0)
            right = logits.gather(0, y).sum()
            total = logits.clamp_(min=-60).exp_().sum(0)  # subnormal floats are very slow
            logits /= total
            loss += float(total.log_().sum() - right)
            gradient += logits.scatter_(0, y, -1.0, reduce="add") @ x
        shrink = self.decay * weights
        return loss / len(self.x) + float((shrink * weights).sum()) / 2, gradient / len(
            self.x
        ) + shrink

    def preconditioner(self, weights: Tensor) -> Preconditioner:
        x = self.x[:: max(len(self.x) // (2 * _SAMPLE), 1)]
        (rows, inputs), classes = x.shape, self.classes
        decay = (self.decay * len(self.x) / rows).clamp(min=1e-6)
        if inputs > _WHITENED_INPUTS:
            return lambda gradient: gradient
        if weights.numel() > _EXACT_WEIGHTS:
            x = x[:: max(rows // (4 * inputs), 1)]
            inverse = _inverse((x.T @ x).double() / (4 * classes * len(x)), decay + 0.01 / classes)
            return lambda gradient: gradient @ inverse
        hessian = torch.zeros(classes, inputs, classes, inputs, dtype=torch.float64)
        for block in chunks(x.contiguous()):
            p = (weights.float() @ block.T).softmax(0).clamp_(min=1e-9)
            for k in range(classes):
                for j in range(k):
                    shared = (block.T * (p[k] * p[j])) @ block
                    hessian[k, :, j] -= shared
                    hessian[j, :, k] -= shared
                    hessian[k, :, k] += shared
                    hessian[j, :, j] += shared
        inverse = _inverse(hessian.reshape(weights.numel(), -1) / rows, decay.repeat(classes))
        return lambda gradient: (inverse @ gradient.flatten()).view_as(gradient)


def _inverse(matrix: Tensor, diagonal: Tensor) -> Tensor:
    """Summed in single precision, a singular matrix may come out indefinite: it is then damped."""
    for damping in (1e-6, 1e-4, 1e-2, 1.0):
        damped = matrix + torch.diag(diagonal + damping * matrix.diagonal().max())
        factor, failed = torch.linalg.cholesky_ex(damped)
        if not failed:
            break
    return torch.cholesky_inverse(factor)


def _direction(
    gradient: Tensor, history: list[tuple[Tensor, Tensor]], apply: Preconditioner
) -> Tensor:
    """L-BFGS's two-loop recursion."""
    q, factors = gradient.clone(), []
    for s, y in reversed(history):
        factors.append((s * q).sum() / (s * y).sum())
        q -= factors[-1] * y
    q = apply(q)
    if history:
        s, y = history[-1]
        q = q * (s * y).sum() / (y * apply(y)).sum()
    for (s, y), factor in zip(history, reversed(factors), strict=True):
        q = q + (factor - (y * q).sum() / (s * y).sum()) * s
    return -q


def _minimise(problem: _Logistic, weights: Tensor, refresh: int, tolerance: float) -> Tensor:
    loss, gradient = problem(weights)
    history: list[tuple[Tensor, Tensor]] = []
    for iteration in range(500):
        if iteration % refresh == 0:
            apply, history = problem.preconditioner(weights), []
        step = _direction(gradient, history, apply)
        slope = float((gradient * step).sum())
        if -slope < tolerance:
            break
        for _ in range(25):
            new_loss, new_gradient = problem(weights + step)
            if new_loss <= loss + 1e-4 * slope:
                break
            step, slope = step / 3, slope / 3
        else:
            break  # no further progress in single precision
        if (step * (change := new_gradient - gradient)).sum() > 0:
            history = [*history[-15:], (step, change)]
        weights, loss, gradient = weights + step, new_loss, new_gradient
    return weights


def logistic(x: Tensor, y: Tensor, classes: int, penalty: float) -> Tensor:
    """(classes, inputs) weights that minimise summed log loss + penalty / 2 * their square."""
    weights = torch.zeros(classes, x.shape[1], dtype=torch.float64)
    weights[:, -1] = (y.bincount(minlength=classes) / len(y)).log()
    weights[:, -1] -= weights[:, -1].mean()
    exact = weights.numel() <= _EXACT_WEIGHTS
    refresh = 2 + weights.numel() // 150 if exact else 500
    if len(x) > 3 * _SAMPLE and exact:
        rows = torch.randint(len(x), (_SAMPLE,), generator=torch.Generator().manual_seed(0))
        sample = _Logistic(x[rows], y[rows], classes, penalty)
        weights, refresh = _minimise(sample, weights, refresh, 20 * _TOLERANCE), 20
    return _minimise(_Logistic(x, y, classes, penalty), weights, refresh, _TOLERANCE)


def ridge(x: Tensor, y: Tensor, penalty: float) -> Tensor:
    """(outputs, inputs) weights that minimise the squared error plus penalty times their square."""
    mean, centred = y.mean(0), x[:, :-1]
    if centred.shape[1] > len(x):  # wide: solve among the rows instead
        kernel = (centred @ centred.T).double()
        kernel.diagonal().add_(penalty)
        weights = (centred.T @ torch.linalg.solve(kernel, y - mean).float()).double()
    else:
        gram = penalty * torch.eye(centred.shape[1], dtype=torch.float64)
        moments = y.new_zeros(centred.shape[1], y.shape[1])
        blocks = chunks(centred)
        for block, target in zip(blocks, (y - mean).split(len(blocks[0])), strict=True):
            gram += (block := block.double()).T @ block
            moments += block.T @ target
        weights = torch.linalg.solve(gram, moments)
    return torch.cat([weights, mean[None]]).T
