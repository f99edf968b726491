"""Hands tensors to the kernels."""

from bisect import bisect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...kernels.threads import run_split

# Multiply-adds that are worth starting a thread for.
_WORK_PER_THREAD = 2**24
# A row of a sparse product takes as long as this many entries.
_ROW_COST = 3


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64)


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def run_on_rows(
    kernel: Callable[..., None],
    num_rows: int,
    work: int,
    *arrays: Any,
    rowptr: np.ndarray | None = None,
) -> None:
    """Calls `kernel(*arrays, first, last)` on as many threads as `work` multiply-adds merit.

    With a `rowptr`, the threads get equal shares of its rows and entries together.
    """

    def row_at(share: int) -> int:
        if rowptr is None or share in (0, num_rows):
            return share
        cost = (int(rowptr[-1]) + _ROW_COST * num_rows) * share // num_rows
        return bisect(range(num_rows), cost, key=lambda row: int(rowptr[row]) + _ROW_COST * row)

    min_share = _WORK_PER_THREAD * num_rows // max(work, 1)
    run_split(lambda *bounds: kernel(*arrays, *map(row_at, bounds)), num_rows, min_share)
