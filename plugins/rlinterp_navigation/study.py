"""``rlinterp study navigation``: the engines on models whose answers are known."""

from functools import partial

import numpy as np
import pandas as pd

import rlinterp
from rlinterp.intervals import Resampler
from rlinterp.report import figures
from rlinterp.report.study import Findings
from rlinterp_navigation.agent import MODELS
from rlinterp_navigation.env import SIMULATE, MazeEnv
from rlinterp_navigation.mazes import TESTS

_load = partial(rlinterp.load, "navigation")


def _attractor(found: Findings, count: int) -> None:
    agent = _load(model="attractor", task="field")
    played = rlinterp.collect(
        agent, count // 4, sites="sheet", concepts=["position", "heading"], seed=1
    )
    cells = rlinterp.tuning(played, "position", "heading", sites="sheet@0", shifts=9)
    for measure, own in cells.table.groupby("measure", sort=False):
        found.mean(f"attractor_{measure}_score", own.score)
        found.mean(f"attractor_{measure}_score_shuffled", own.shuffled)
    sweeps = rlinterp.look_ahead(played, "position", site="sheet")
    last = sweeps.table[sweeps.table.source == "agent"].iloc[-1]
    found.copy("attractor_sweep_lead", last, "lead", len(played) // 2)
    found.notes.append(f"The attractor's scores are means over all units. {sweeps.summary()}")
    found.drawings += [cells.plot, sweeps.plot]


def _behaviour(found: Findings, count: int) -> None:
    rows = []
    for model in MODELS:
        agent = _load(model=model)
        for task in TESTS:
            played = rlinterp.collect(agent.in_env(partial(MazeEnv, task)), count, sites=[], seed=1)
            name = f"{task}_{model.replace('-', '_')}"
            found.mean(name, [info["shortest"] for info in played.infos])
            rows.append(found.rows[-1] | {"model": model, "task": task})
            found.mean(f"{name}_arrives", played.successes)
    found.notes.append("A maze test counts the episodes that take the new shortest route at once.")
    found.drawings.append(
        partial(
            figures.intervals,
            pd.DataFrame(rows),
            "model",
            "task",
            "measured",
            "After the maze changes",
            "takes the shortest route",
        )
    )


def _simulation(found: Findings, count: int) -> rlinterp.Episodes:
    agent = _load()
    played = rlinterp.collect(agent, 5 * count, sites=[], concepts=["goal_distance"], seed=1)
    thinks, resampler = played.actions == SIMULATE, Resampler(played.episode_of_row)
    arrived = (played.step_of_row == 0) | ~np.roll(thinks, 1)
    distance, doors = played.labels["goal_distance"].values, played.observations[:, :4].sum(1)
    later = arrived & (played.step_of_row > 0)
    moments = {
        "at_the_start": played.step_of_row == 0,
        "at_junctions": later & (doors > 2),
        "in_corridors": later & (doors <= 2),
        "far_from_the_goal": later & (distance > 3),
        "near_the_goal": later & (distance <= 3),
    }
    for name, when in moments.items():
        found.report(f"simulates_{name}", resampler.ratio(thinks & when, when))
    bias = agent.parameters()["policy.bias"].clone()
    bias[SIMULATE] = -1e4
    barred = rlinterp.collect(agent.with_parameters({"policy.bias": bias}), played.seeds, sites=[])
    found.mean("simulation_return_gain", played.returns - barred.returns)
    return played


def run(full: bool = False, episodes: int | None = None) -> rlinterp.Study:
    found, count = Findings(), episodes or (800 if full else 160)
    _attractor(found, count)
    planner = _load(model="value-iteration")
    values = rlinterp.probe(
        planner,
        "values",
        sites="rates",
        episodes=max(3 * count, 480),
        max_steps=2,
        controls="basic",
    )
    found.probe("value_decoding_r2", values, ("observation", "shuffled"))
    _behaviour(found, count)
    return found.study("Models of navigation with known answers.", _simulation(found, count), 1)
