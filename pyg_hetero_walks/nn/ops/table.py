"""Reads and fills a table of vectors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .memory import new_rows

_ROWS_PER_DRAW = 2**12


class _SparseGradientRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.rows, ctx.shape = rows, table.shape
        return torch.index_select(table, 0, rows, out=new_rows(table, len(rows), table.size(1)))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        index = ctx.rows.unsqueeze(0)
        return torch.sparse_coo_tensor(index, grad, ctx.shape, check_invariants=False), None


def take_rows(table: Tensor, rows: Tensor, sparse_gradient: bool) -> Tensor:
    """`table[rows]`. A sparse gradient costs nothing for the rows that are not taken."""
    if sparse_gradient:
        return _SparseGradientRows.apply(table, rows)
    return table.index_select(0, rows)


def fill_uniform(parameter: Tensor, bound: float, generator: torch.Generator) -> None:
    """Draws on the CPU, so that a seed gives the same start on every device."""
    rng = np.random.default_rng(int(torch.randint(2**63 - 1, (), generator=generator)))
    for rows in parameter.split(_ROWS_PER_DRAW):
        # NumPy's generator is several times faster than torch's.
        values = rng.random(rows.shape, np.float32)
        rows.copy_(torch.from_numpy((values - 0.5) * (2 * bound)))
