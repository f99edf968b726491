"""When links first appear, and which of them are the latest."""

from typing import Any

import numpy as np
from torch import Tensor

from .schema import EdgeType


def read_times(edge_type: EdgeType, store: Any, time_attr: str, num_edges: int) -> np.ndarray:
    if not isinstance(time_attr, str) or time_attr not in store:
        raise ValueError(
            f"{edge_type} has no attribute {time_attr!r}. Set it, or correct 'time_attr'"
        )
    time = store[time_attr]
    if not isinstance(time, Tensor) or time.shape not in ((num_edges,), (num_edges, 1)):
        raise ValueError(f"{time_attr!r} of {edge_type} must be a tensor with one time per edge")
    time = time.detach().cpu().reshape(-1)
    if not time.isfinite().all():
        raise ValueError(f"{time_attr!r} of {edge_type} holds NaN or infinity. Fill in those times")
    return (time.double() if time.is_floating_point() else time.long()).numpy()


def latest_cut(times: np.ndarray, count: int) -> Any:
    """The time that about `count` of `times` reach, and some do not. None if all are equal."""
    values, repeats = np.unique(times, return_counts=True)
    if len(values) < 2:
        return None
    reaching = len(times) - repeats.cumsum()[:-1]
    return values[1 + np.abs(reaching - count).argmin()]
