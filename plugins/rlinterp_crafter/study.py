"""``rlinterp study dreamer-symbols``: which single latents track Crafter's symbols."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

import rlinterp
from rlinterp.report.study import Findings
from rlinterp_crafter.agent import CODES


def _null(found: Findings, played: rlinterp.Episodes) -> None:
    """Slow units share information with slow symbols by chance, and dense ones the most."""
    later = np.roll(np.arange(len(played.actions)), len(played.actions) // 3)
    shifted = replace(played, labels={k: own.take(later) for k, own in played.labels.items()})
    table = rlinterp.match(shifted, shifted.labels, sites=["state.h", "code"]).table
    for source, own in table.groupby("source", sort=False):
        found.mean(f"nmi_sparse_{str(source).removeprefix('state.')}_shifted", own.nmi)


def run(full: bool = False, episodes: int | None = None) -> rlinterp.Study:
    found, count = Findings(), episodes or (200 if full else 60)
    for code in CODES:
        agent = rlinterp.load("crafter-dreamerv3", code=code)
        sites = ["state.h", "state.z", "encoder", *(["code"] if code != "none" else [])]
        played = rlinterp.collect(agent, count, sites=sites, concepts=agent.concepts, seed=1)
        found.mean(f"return_{code}", played.returns)
        saes = {}
        if code == "none":
            steps = 25 * count
            saes["sae"] = rlinterp.train_sae(
                played, "state.h", latents=128, steps=steps, controls="basic"
            ).sae
            actor = {k: torch.zeros_like(w) for k, w in agent.parameters().items() if "actor" in k}
            uniform = rlinterp.collect(agent.with_parameters(actor), count, sites=[], seed=1)
            found.mean("return_random", uniform.returns)
            plain = played.returns, uniform.returns
        matched = rlinterp.match(played, played.labels, sites=sites, saes=saes)
        nmi = matched.table.pivot(index="symbol", columns="source", values="nmi")
        for source, own in matched.table.groupby("source", sort=False):
            name = f"{code}_{str(source).removeprefix('state.')}"
            found.mean(f"nmi_{name}", own.nmi)
            found.mean(f"correlation_{name}", own.correlation.abs())
        found.mean(
            f"{'sae' if saes else code}_symbol_gain",
            nmi["sae" if saes else "code"] - nmi["state.h"],
        )
        if code == "sparse":
            found.mean("sparse_gain_over_encoder", nmi["code"] - nmi["encoder"])
            found.mean("sparse_code_active", [(e["code"] > 0).sum(1).mean() for e in played])
            _null(found, played)
            found.mean("return_over_random", played.returns - plain[1])
        found.drawings += [
            partial(matched.plot, m, f"Trained with {code} code") for m in ("nmi", "correlation")
        ]
    found.notes.append(
        "Scores are the mean, over symbols, of the best single latent's. Their intervals are over "
        "symbols, and hold for one training run of each variant. A gain is against that agent's h. "
        "A code reads the image's embedding as well as h, so the encoder's units are scored too."
    )
    return found.study("Symbols in a Dreamer (Saldyt and Zand), on Crafter.", played, 1)
