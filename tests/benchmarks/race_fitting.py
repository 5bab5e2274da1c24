"""The two solvers: probes against scikit-learn, and SAEs against SAELens."""

from functools import partial

import numpy as np
import torch
from racing import interleaved, lowest, row, timed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rlinterp


def one_fit(rows, features, solver):
    """Five uneven classes from correlated features. All use their default tolerance."""
    rng, held_out = np.random.default_rng(0), 20_000
    spectrum = np.geomspace(1, 0.05, features, dtype=np.float32)[:, None]
    latent = rng.standard_normal((rows + held_out, features), np.float32)
    x = latent @ (spectrum * rng.standard_normal((features, features), np.float32))
    logits = 3 * latent @ rng.standard_normal((features, 5), np.float32) / features**0.5
    y = (logits - np.arange(5) + rng.gumbel(size=logits.shape)).argmax(1)
    model = make_pipeline(StandardScaler(), LogisticRegression(solver=solver, max_iter=1000))
    # In single precision this solver finds the Hessian singular, and falls back to a slow one.
    given = x[:rows].astype(float) if solver == "newton-cholesky" else x[:rows]
    ours = partial(rlinterp.LinearProbe().fit, x[:rows], y[:rows])
    models, seconds = interleaved(1, ours=ours, peer=partial(model.fit, given, y[:rows]))
    losses = {name: log_loss(y[rows:], m.predict_proba(x[rows:])) for name, m in models.items()}
    details = {"shape": [rows, features], "held_out_loss": losses}
    return row("probe_fit", seconds["ours"], seconds["peer"], f"scikit-learn {solver}", **details)


def probe_fit(scale):
    """Each shape has scikit-learn's best solver. On the tall one, others take many minutes."""
    tall = one_fit(round(5_000_000 * scale), 32, "newton-cholesky")
    return [lowest([tall, one_fit(round(50_000 * scale), 2048, "newton-cg")])]


def saelens(rows, total, batch=256, rate=1e-2, autocast=True):
    """The defaults here explained most per second, of the rates and batch sizes tried."""
    from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig
    from sae_lens.config import SAETrainerConfig
    from sae_lens.training.sae_trainer import SAETrainer

    torch.manual_seed(0)
    shape = TopKTrainingSAEConfig(d_in=256, d_sae=4096, k=32, use_sparse_activations=True)
    schedule = {"lr_end": 0.0, "lr_warm_up_steps": 10, "lr_decay_steps": total // batch // 2}
    settings = SAETrainerConfig(total, batch, rate, autocast=autocast, **schedule)
    mean, spread = rows.mean(0), rows.var(0).mean().sqrt()

    def batches():
        while True:
            for part in torch.randperm(len(rows))[: len(rows) // batch * batch].split(batch):
                yield (rows[part] - mean) / spread

    sae = SAETrainer(settings, TopKTrainingSAE(shape), batches()).fit()
    return lambda x: sae((x - mean) / spread) * spread + mean


@torch.no_grad()
def explained(reconstruct, x):
    return float(1 - (reconstruct(x) - x).square().sum() / (x - x.mean(0)).square().sum())


def hidden_layer(episodes):
    """The Sokoban agent's 256 dense units: rows to train on, and those of other episodes."""
    agent = rlinterp.load("sokoban-drc", device="cpu")
    rows = torch.tensor(rlinterp.collect(agent, episodes, sites="hidden")["hidden"])
    return rows[:-5000], rows[-4800:]


def sae_train(scale):
    """The peer sets the bar. Ours is the first of ever longer runs to reach it."""
    train, test = hidden_layer(max(round(2000 * scale), 400))
    saelens(train, 2048)
    model, peer = timed(saelens, train, total := round(200_000 * scale))
    bar = explained(model, test)
    for share in (0.6, 0.8, 1, 1.2, 1.4, 1.7, 2, 3, 5):
        steps = round(share * total / 256)
        sae, ours = timed(rlinterp.SAE.fit, train, latents=4096, active=32, steps=steps, batch=256)
        if (reached := explained(lambda x, sae=sae: sae.decode(sae.encode(x)), test)) >= bar:
            break
    details = {"explained": reached, "peer_explained": bar, "steps": steps}
    return [row("sae_train", ours, peer, "SAELens", **details)]
