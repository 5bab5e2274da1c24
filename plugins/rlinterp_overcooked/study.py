"""``rlinterp study overcooked``: a flat GRU, read and steered square by square."""

import re
from functools import partial
from typing import Any

import numpy as np

import rlinterp
from rlinterp import Agent, Episodes
from rlinterp.intervals import Resampler
from rlinterp.report.study import Findings
from rlinterp.storage import PathLike

_SQUARES = (
    "items",
    "pot_state",
    "position",
    "partner_position",
    "next_square",
    "partner_next_square",
)
#: How many features to try edits of, and how often each edit is made.
_CANDIDATES, _PULSES = 6, range(20, 100, 10)


def _behaviour(found: Findings, agent: Agent, played: Episodes, count: int) -> None:
    play = partial(rlinterp.collect, episodes=played.seeds[:count], sites=[])
    whole = played.returns[:count]
    found.mean("score_memoryless", wiped := play(agent, memoryless=True).returns)
    found.mean("memory_cost", whole - wiped)
    dish = rlinterp.direction(played, "held", method="probe").with_norm()
    size = float(np.linalg.norm(played["state"], axis=1).mean())  # as in the post: the state's norm
    result = rlinterp.steer(
        agent,
        dish.add("dish", size),
        lambda e: e.rewards.sum() > 0,
        doses=[1],
        episodes=count,
        seed=2,
    )
    for name, source in (("dish_injection", "edit"), ("dish_injection_random", "random")):
        row = result.row(source)
        change = {"change": row.return_change, "low": row.return_low, "high": row.return_high}
        found.copy(name, change, "change", count, -20 if source == "edit" else None)


def _heading_for(agent: Agent, seeds: Any, edits: Any) -> Any:
    """(episodes, x, y): the share of pulses after which the next interaction is at each square."""
    played = rlinterp.collect(
        agent, seeds, sites=[], edits=edits, concepts=["next_square"], max_steps=120
    )
    labels = played.labels["next_square"]
    return (
        (labels.values * labels.known)
        .reshape(len(seeds), 120, *labels.values.shape[1:])[:, _PULSES]
        .mean(1)
    )


def _locality(found: Findings, agent: Agent, dictionary: Any, matched: Any, count: int) -> None:
    """Turns on the feature of "I interact at this square next", for three steps now and then."""
    table = matched.table[
        (matched.table.source == "sae") & matched.table.symbol.str.startswith("next_square")
    ]
    steps = {pulse + lag for pulse in _PULSES for lag in range(3)}

    def effects(row: Any, seeds: Any) -> tuple[Any, Any]:
        square = tuple(map(int, re.findall(r"\d+", row.symbol)))
        edit = dictionary.sae.set(
            row.f1_unit, 2 * dictionary.features.largest[row.f1_unit], steps=steps
        )
        change = _heading_for(agent, seeds, edit) - _heading_for(agent, seeds, [])
        own, others = change[:, *square].copy(), change.copy()
        others[:, *square] = 0
        most = np.unravel_index(abs(others.mean(0)).argmax(), others.shape[1:])
        return own, others[:, *most] * np.sign(others[:, *most].mean())

    choosing, test = np.arange(count // 2), np.arange(count) + 10**6
    best = max(
        table.nlargest(_CANDIDATES, "f1").itertuples(),
        key=lambda row: np.subtract(*effects(row, choosing)).mean(),
    )
    own, other = effects(best, test)
    found.mean("feature_edit_own_square", own)
    found.mean("feature_edit_other_square", other)
    found.mean("feature_edit_locality", own - other)
    found.notes.append(
        f"The edited feature is {best.f1_unit} ({best.symbol}), chosen on other episodes. Its "
        "effect is the "
        "change in how often the cook next interacts at a square; the other square is the one "
        "that changes most."
    )
    found.drawings.append(partial(dictionary.plot_features, *table.nlargest(4, "f1").f1_unit))


def run(
    full: bool = False, checkpoint: PathLike | None = None, episodes: int | None = None
) -> rlinterp.Study:
    found, count = Findings(), episodes or (400 if full else 120)
    agent = rlinterp.load("overcooked-gru", checkpoint=checkpoint, partner="unseen")
    played = rlinterp.collect(agent, count, concepts=[*_SQUARES, "held"], seed=1)
    found.mean("score", played.returns)
    familiar = rlinterp.load(
        "overcooked-gru", checkpoint=checkpoint, partner=checkpoint or "training"
    )
    found.mean(
        "score_training_partners", rlinterp.collect(familiar, count, sites=[], seed=1).returns
    )
    _behaviour(found, agent, played, count // 2)
    for concept in ("partner_type", "partner_next_interaction", "items", "partner_next_square"):
        read = rlinterp.probe(
            played[: count // 2 + 5],
            concept,
            controls="all" if concept == "partner_type" else "basic",
        )
        found.probe(f"{concept}_f1", read, ["observation", *({"untrained"} & read.above.keys())])
    found.films += read.films
    dictionary = rlinterp.train_sae(played, "state", latents=512, steps=25 * count)
    for row in dictionary.table[dictionary.table.measure != "return"].to_dict("records"):
        name = f"sae_{row['measure']}_{row['source']}".removesuffix("_sae")
        found.copy(name, row, "value", count // 4)
    matched = dictionary.match(_SQUARES)
    scores = matched.table.pivot(index="symbol", columns="source", values="f1")
    for name, source in (("features", "sae"), ("units", "state")):
        share = Resampler(np.arange(len(scores))).mean(len(scores) * (scores[source] >= 0.8))
        found.report(f"square_concepts_by_{name}", share)
        found.mean(f"square_f1_by_{name}", scores[source])
    found.notes.append(
        f"A square concept counts if one feature or unit has an F1 of 0.8. There are {len(scores)}."
    )
    found.drawings.append(matched.plot)
    _locality(found, agent, dictionary, matched, count // 2)
    return found.study("A flat GRU in Overcooked, square by square.", played, 1)
