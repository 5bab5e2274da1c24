"""What every race shares: a clock, and the row that it reports."""

import gc
import time
from statistics import median


def timed(function, *args, **kwargs):
    gc.collect()
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def interleaved(rounds, **contenders):
    """Each contender's last result and median seconds, taking turns."""
    results, seconds = {}, {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            results[name], spent = timed(run)
            seconds[name].append(spent)
    return results, {name: median(own) for name, own in seconds.items()}


def row(name, ours, peer, peer_name, **details):
    """``ours`` and ``peer`` are seconds for the same work. ``details`` show the equal quality."""
    figures = {"ours": ours, "peer": peer, "peer_name": peer_name, "ratio": peer / ours}
    print(name, figures, details, flush=True)
    return {"name": name, **figures, **details}


def lowest(rows):
    return min(rows, key=lambda own: own["ratio"]) | {"cases": rows}
