"""Collects and probes 20 GB of activations, and a tenth of that, each in a fresh process."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from racing import timed

import rlinterp

SITES = ["layers.*.input", "layers.*.forget", "layers.*.candidate", "layers.*.c"]


def run(episodes):
    """Every tick of four tensors in each layer of the Sokoban agent: 0.3 MB a step."""
    agent = rlinterp.load("sokoban-drc")
    with tempfile.TemporaryDirectory() as folder:
        played, collecting = timed(rlinterp.collect, agent, episodes, sites=SITES, store=folder)
        result, probing = timed(rlinterp.probe, played, "box_push_direction", controls="basic")
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # KiB, on Linux
    print(
        f"{episodes} episodes, {size / 1e9:.1f} GB: collected in {collecting:.0f} s, "
        f"{len(played.sites)} sites probed in {probing:.0f} s (F1 {result.score:.2f}), "
        f"peak memory {peak * 1024 / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        run(int(sys.argv[1]))
    else:
        for episodes in ("210", "2100"):
            subprocess.run([sys.executable, __file__, episodes], check=True)
