"""Times each feature through Python and the command line, on a small and a large input."""

import subprocess
import sys
import tempfile
from pathlib import Path

from racing import timed

import rlinterp

#: The agent, the function, its arguments, the command if there is one, and two numbers of episodes.
FEATURES = [
    ("sokoban-drc", "evaluate", [], "evaluate", (20, 500)),
    ("sokoban-drc", "probe", ["box_push_direction"], "probe", (20, 200)),
    ("minigrid-lstm", "probe", ["cue_shape"], "probe", (200, 5000)),
    ("minigrid-lstm", "investigate", ["cue_shape"], "investigate", (200, 2000)),
    ("overcooked-gru", "train_sae", [], "sae", (20, 400)),
    ("minigrid-lstm", "find_circuit", [], "circuit", (30, 1000)),
    ("minigrid-dreamerv3", "minimal_patch", ["cue_shape"], None, (100, 2000)),
    ("minigrid-dreamerv3", "edit_weights", ["cue_shape"], None, (100, 2000)),
    ("navigation", "tuning", ["position"], None, (100, 5000)),
]


def command(*words):
    words = [sys.executable, "-m", "rlinterp", *map(str, words)]
    return timed(subprocess.run, words, check=True, capture_output=True)[1]


if __name__ == "__main__":
    print(f"list: {command('list'):.1f} s")
    print("| Call | Agent | Episodes | Python | Its report | Command, with `--report` |")
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        for name, function, arguments, verb, sizes in FEATURES:
            agent, times = rlinterp.load(name), []
            for count in sizes if function in (sys.argv[1:] or [function]) else ():
                result, seconds = timed(
                    getattr(rlinterp, function), agent, *arguments, episodes=count
                )
                times.append([seconds, timed(result.save, page)[1]])
                if verb:
                    times[-1].append(
                        command(verb, name, *arguments, "--episodes", count, "--report", page)
                    )
            columns = ["; ".join(f"{s:.1f}" for s in column) for column in zip(*times, strict=True)]
            print(
                f"| `{function}` | {name} | {sizes[0]}; {sizes[1]}", *columns, sep=" | ", flush=True
            )
