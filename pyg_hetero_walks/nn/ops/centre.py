"""Centres and scales the rows of a table in place."""

import torch
from torch import Tensor

from ...kernels.rows import TINY, centre_rows, sum_rows
from .dispatch import as_array, has_kernels, run_on_rows

# Sums of blocks keep their precision, and do not depend on the threads.
_BLOCK = 1024


def centre_twin_(x: Tensor, kept: Tensor, count: int, length: float = 0) -> None:
    if count:
        x -= x.mul_(kept.unsqueeze(1)).sum(0) / count
    x *= kept.unsqueeze(1)
    if length:
        x *= length * (x.float().square().sum(1, keepdim=True) + TINY).rsqrt()


def centre_(x: Tensor, kept: Tensor, count: int, length: float = 0) -> None:
    """Subtracts the `kept` rows' sum over `count`, unless that is 0, and zeroes the other rows.

    With a `length`, each row is then scaled to it.
    """
    if not has_kernels(x) or (torch.is_grad_enabled() and x.requires_grad):
        centre_twin_(x, kept, count, length)
        return
    sums, rows = x.new_zeros(-(-len(x) // _BLOCK) if count else 0, x.size(1)), x.detach().numpy()
    run_on_rows(sum_rows, len(sums), x.numel(), rows, as_array(kept), sums.numpy(), _BLOCK)
    mean = sums.numpy().sum(0, keepdims=True) / rows.dtype.type(count or 1)
    run_on_rows(centre_rows, len(x), 2 * x.numel(), rows, mean, as_array(kept), float(length))
