"""Labels that look ahead within one finished episode."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Masked = np.ma.MaskedArray[Any, Any]


def next_event(events: ArrayLike, *, complete: bool, horizon: int | None = None) -> Masked:
    """What next happens to each square: the first non-zero event from this row on, or 0 for never.

    Args:
        events: (steps, ...) classes: what each row's action does to each square; 0 for nothing.
        complete: Whether nothing can follow the last row, usually ``episode.terminated``. If not,
            "never" is unknown wherever the horizon reaches past the end, and is left unlabelled.
        horizon: How many rows to look at, this one included. None looks to the end.
    """
    events = np.asarray(events)
    steps = len(events)
    now = np.arange(steps).reshape(-1, *[1] * (events.ndim - 1))
    when = np.minimum.accumulate(np.where(events != 0, now, steps)[::-1], axis=0)[::-1]
    stop = now + (steps + 1 if horizon is None else horizon)
    found = when < np.minimum(stop, steps)
    labels = np.where(found, np.take_along_axis(events, when.clip(max=steps - 1), 0), 0)
    return np.ma.array(labels.astype(events.dtype), mask=~found & (stop > steps) & (not complete))


def steps_ahead(values: ArrayLike, steps: int) -> Masked:
    """Each row labelled with the value ``steps`` rows later. The last rows have no label."""
    values = np.asarray(values)
    labels = np.ma.array(np.zeros_like(values), mask=True)
    labels[: max(len(values) - steps, 0)] = values[steps:]
    return labels
