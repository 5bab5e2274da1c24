"""Runs a function over many items: here, in local processes, or on a Ray cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from rlinterp.errors import require_count

Item = TypeVar("Item")
Value = TypeVar("Value")

#: None for this process, a number of local processes, "ray", or a Ray cluster's address.
Workers = int | str | None


def _cluster(address: str) -> Any:
    if address != "ray" and ":" not in address:
        raise ValueError(f'workers is a number, "ray" or a Ray address, not {address!r}.')
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ModuleNotFoundError:
        raise ModuleNotFoundError("A Ray cluster needs ray. Install the extra 'ray'.") from None
    if not ray.is_initialized():
        ray.init("auto" if address == "ray" else address)
    return ray


def worker_count(workers: Workers) -> int:
    if isinstance(workers, str):
        return max(int(_cluster(workers).cluster_resources().get("CPU", 1)), 1)
    require_count("workers", 1 if workers is None else workers, 4096)
    return workers or 1


def _on_ray(
    function: Callable[[Item], Value], items: Iterable[Item], address: str
) -> Iterator[Value]:
    """Ray runs a task again elsewhere if its worker or its node dies."""
    ray, ahead = _cluster(address), 2 * worker_count(address)
    shared, pending = ray.put(function), deque[Any]()
    task = ray.remote(max_retries=10)(lambda function, item: function(item))
    try:
        for item in items:
            pending.append(task.remote(shared, item))
            if len(pending) > ahead:  # results wait in memory, so only a few run ahead
                yield ray.get(pending.popleft())
        while pending:
            yield ray.get(pending.popleft())
    finally:
        for unfinished in pending:
            ray.cancel(unfinished)


def each(
    function: Callable[[Item], Value], items: Iterable[Item], workers: Workers
) -> Iterator[Value]:
    """The results in order, as they come."""
    if isinstance(workers, str):
        return _on_ray(function, items, workers)
    if worker_count(workers) == 1:
        return map(function, items)
    import joblib

    pool = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
    return pool(map(joblib.delayed(function), items))


def spread(
    function: Callable[[Item], Value], items: Iterable[Item], workers: Workers = None
) -> list[Value]:
    """``[function(item) for item in items]``, for sweeps over sites, seeds, doses or checkpoints.

    Args:
        function: May be a lambda, and may use agents and episodes: they are sent along.
        workers: A number of local processes; "ray" for the running Ray cluster; or its address.
    """
    return list(each(function, items, workers))
