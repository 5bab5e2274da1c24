"""Times the probe solver beside scikit-learn's, and the commands."""

import subprocess
import sys
import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rlinterp import LinearProbe


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def probe_fit(rows, features, solvers):
    """Five uneven classes from correlated features. Both sides use their default tolerance."""
    rng, held_out = np.random.default_rng(0), 20_000
    spectrum = np.geomspace(1, 0.05, features, dtype=np.float32)[:, None]
    latent = rng.standard_normal((rows + held_out, features), np.float32)
    x = latent @ (spectrum * rng.standard_normal((features, features), np.float32))
    logits = 3 * latent @ rng.standard_normal((features, 5), np.float32) / features**0.5
    y = (logits - np.arange(5) + rng.gumbel(size=logits.shape)).argmax(1)
    models = {
        name: make_pipeline(StandardScaler(), LogisticRegression(solver=name, max_iter=1000))
        for name in solvers
    }
    for name, model in {"rlinterp": LinearProbe(), **models}.items():
        # In single precision this solver finds the Hessian singular, and falls back to a slow one.
        given = x[:rows].astype(float) if name == "newton-cholesky" else x[:rows]
        _, seconds = timed(model.fit, given, y[:rows])
        loss = log_loss(y[rows:], model.predict_proba(x[rows:]))
        print(
            f"fit {rows:,} x {features}, {name}: {seconds:.2f} s, held-out loss {loss:.4f}",
            flush=True,
        )


def command(*words):
    _, seconds = timed(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
    print(f"{' '.join(words)}: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    probe_fit(2_000_000, 32, ["newton-cholesky"])
    probe_fit(30_000, 1024, ["lbfgs", "newton-cg"])
    command("-c", "import torch")
    command("-c", "import torch, rlinterp")
    command("-m", "rlinterp", "list")
    command("-m", "rlinterp", "evaluate", "sokoban-drc", "--episodes", "100")
    command("-m", "rlinterp", "probe", "sokoban-drc", "box_push_direction", "--episodes", "200")
