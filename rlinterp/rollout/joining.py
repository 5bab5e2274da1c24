"""Lays batches of episodes end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from rlinterp import codec, trees
from rlinterp.concepts.labels import Labels, encode
from rlinterp.rollout.episodes import Episodes


def _labels(name: str, parts: Sequence[Labels], kind: str | None) -> Labels:
    """Each part chose its classes from its own rows, so unless they agree, all choose again."""
    if len({(part.classes, part.values.shape[1:]) for part in parts}) == 1:
        values, known = (
            np.concatenate([getattr(p, n) for p in parts]) for n in ("values", "known")
        )
        return Labels(values, known, parts[0].classes)
    given = [part.masked() if part.known.any() else None for part in parts]
    like = next((own for own in given if own is not None), np.zeros(0, np.int64))
    blanks = (
        np.ma.array(np.zeros((len(p.known), *like.shape[1:]), like.dtype), mask=True) for p in parts
    )
    return encode(
        [blank if own is None else own for own, blank in zip(given, blanks, strict=True)],
        name,
        kind,
    )


def join(parts: Sequence[Episodes], kinds: Mapping[str, str | None]) -> Episodes:
    """``kinds`` says which concepts were declared to be classes or numbers."""
    joined: dict[str, Any] = {}
    for name in (
        f.name for f in fields(Episodes) if f.metadata != codec.TRANSIENT and f.name != "mode"
    ):
        values = [getattr(part, name) for part in parts]
        if name == "labels":
            joined[name] = {n: _labels(n, [v[n] for v in values], kinds.get(n)) for n in values[0]}
        elif name in ("final_observations", "infos"):
            joined[name] = [item for own in values for item in own]
        elif any(value is not None for value in values):
            if name == "legal":
                values = [
                    np.ones_like(p.policy, bool) if p.legal is None else p.legal for p in parts
                ]
            joined[name] = trees.combine(np.concatenate, values)
    return replace(parts[0], **joined)
