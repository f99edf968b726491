"""Hands tensors to the kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...kernels.threads import run_split

# Multiply-adds that are worth starting a thread for.
_WORK_PER_THREAD = 2**24


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64)


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def run_on_rows(kernel: Callable[..., None], num_rows: int, work: int, *arrays: Any) -> None:
    """Calls `kernel(*arrays, first, last)` on as many threads as `work` multiply-adds merit."""
    min_share = _WORK_PER_THREAD * num_rows // max(work, 1)
    run_split(lambda first, last: kernel(*arrays, first, last), num_rows, min_share)
