"""Reads and fills a table of vectors."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .memory import new_rows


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
    values = parameter if parameter.is_cpu else torch.empty_like(parameter, device="cpu")
    parameter.copy_(values.uniform_(-bound, bound, generator=generator))
