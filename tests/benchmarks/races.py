"""Races rlinterp against the alternatives, and writes build/bench.json."""

import argparse
import json
from pathlib import Path

import race_circuits
import race_fitting
import race_planning
import race_stepping

RACES = {
    "paper": race_planning.probes,
    "probe_fit": race_fitting.probe_fit,
    "sae_train": race_fitting.sae_train,
    "steering_sweep": race_planning.steering_sweep,
    "circuit_search": race_circuits.circuit_search,
    "hook_overhead": race_stepping.hook_overhead,
    "sokoban_env": race_stepping.sokoban_env,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RACES, default=RACES)
    parser.add_argument("--scale", type=float, default=1, help="a share of the work, for a trial")
    parser.add_argument("--out", type=Path, default=Path("build/bench.json"))
    arguments, rows = parser.parse_args(), []
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        rows += RACES[name](arguments.scale)
        arguments.out.write_text(json.dumps(rows, indent=1), encoding="utf-8")
