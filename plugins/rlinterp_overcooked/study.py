"""``rlinterp study overcooked``: a flat GRU, read and steered square by square."""

import re
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import rlinterp
from rlinterp import Agent, Episodes
from rlinterp.causal.controls import randomised
from rlinterp.intervals import Resampler
from rlinterp.report import figures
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
#: How many features of each square to try edits of, how hard, and when.
_CANDIDATES, _DOSES, _PULSES = 3, (3, 5), range(20, 100, 10)


def _behaviour(found: Findings, agent: Agent, played: Episodes, count: int) -> None:
    play = partial(rlinterp.collect, episodes=played.seeds[:count], sites=[])
    whole = played.returns[:count]
    found.mean("score_memoryless", wiped := play(agent, memoryless=True).returns)
    found.mean("memory_cost", whole - wiped)
    dish = rlinterp.direction(played, "held", method="probe").with_norm()
    size = float(np.linalg.norm(played["state"], axis=1).mean())
    edit, scores = dish.add("dish", size), lambda episode: episode.rewards.sum() > 0
    table = rlinterp.steer(
        agent, edit, scores, doses=(0.03, 0.1, 0.3, 1), episodes=count, seed=2
    ).table
    table = table.assign(low=table.return_low, high=table.return_high)
    for row in table[table.source != "none"].to_dict("records"):
        share = "" if row["dose"] == 1 else f"_{row['dose']:g}"
        control = "" if row["source"] == "edit" else "_random"
        name = f"dish_injection{share}{control}"
        found.copy(
            name, row, "return_change", 2 * count // 3, -20 if name == "dish_injection" else None
        )
    found.notes.append(
        "The post gives no dose. Here dish_injection adds the state's mean norm on every step, and "
        "its other rows that share of it. Each is the change in score."
    )
    title = "Dish injection, as a share of the state's norm"
    found.drawings.append(partial(figures.doses, table, "return_change", title))


def _heading_for(agent: Agent, seeds: range, edits: Any) -> Any:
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


def _candidates(matched: Any) -> list[tuple[int, tuple[int, ...]]]:
    """For each square, the features that correlate most with the cook's next interacting there."""
    symbols = matched.table[matched.table.source == "sae"].symbol
    wanted = symbols.str.startswith("next_square").to_numpy()
    best = np.argsort(-matched.matrices["sae"]["correlation"][:, wanted], 0)[
        :_CANDIDATES
    ].T.tolist()
    squares = [tuple(map(int, re.findall(r"\d+", symbol))) for symbol in symbols[wanted]]
    return [(feature, square) for square, own in zip(squares, best, strict=True) for feature in own]


def _locality(found: Findings, agent: Agent, dictionary: Any, matched: Any, count: int) -> None:
    """Adds a feature of "I interact at this square next", for three steps now and then."""
    steps = {pulse + lag for pulse in _PULSES for lag in range(3)}
    choosing, test = range(count // 2), range(10**6, 10**6 + count)
    usual = {seeds: _heading_for(agent, seeds, []) for seeds in (choosing, test)}

    def edit(feature: int, dose: float) -> rlinterp.Edit:
        return dictionary.sae.add(feature, dose * dictionary.features.largest[feature], steps=steps)

    def effects(edits: Any, square: tuple[int, ...], seeds: range) -> tuple[Any, Any]:
        others = _heading_for(agent, seeds, edits) - usual[seeds]
        own, others[:, *square] = others[:, *square].copy(), 0
        most = np.unravel_index(abs(others.mean(0)).argmax(), others.shape[1:])
        return own, others[:, *most] * np.sign(others[:, *most].mean())

    (feature, square), dose = max(
        product(candidates := _candidates(matched), _DOSES),
        key=lambda c: np.subtract(*effects(edit(c[0][0], c[1]), c[0][1], choosing)).mean(),
    )
    own, other = effects(chosen := edit(feature, dose), square, test)
    found.mean("feature_edit_own_square", own)
    found.mean("feature_edit_other_square", other)
    found.mean("feature_edit_locality", own - other)
    rng = np.random.default_rng(0)
    controls = [[randomised(agent, chosen, rng)] for _ in test]
    found.mean("feature_edit_own_square_random", effects(controls, square, test)[0])
    found.notes.append(
        f"The edit adds feature {feature}, of square {square}, at {dose} times its largest value; "
        "both were chosen on other episodes. Its effect is the change in how often the cook next "
        "interacts at a square. The other square is the one that changes most."
    )
    shown = dict.fromkeys([feature, *(own for own, _ in candidates[::_CANDIDATES])])
    found.drawings.append(partial(dictionary.plot_features, *[*shown][:4]))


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
