"""Reads and fills a table of vectors."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ...kernels.rows import draw_uniform
from .dispatch import as_array, has_kernels, run_on_rows
from .memory import new_rows

_DATA: Any = Tensor.data
_GRAD: Any = Tensor.grad


class Table(torch.nn.Parameter):
    """A parameter that is too large to touch whole for the sake of a few rows.

    Its gradient may be stored sparse. It turns dense when `.grad` is read, as torch's optimisers
    need. Reads of `.data` are counted, since an edit through that leaves the version as it was.
    """

    data_reads = 0

    def _read_data(self) -> Tensor:
        self.data_reads += 1
        return _DATA.__get__(self)

    def _dense_gradient(self) -> Tensor | None:
        if (gradient := stored_gradient(self)) is not None and gradient.is_sparse:
            self.grad = gradient.to_dense()
        return stored_gradient(self)

    data: Any = property(_read_data, _DATA.__set__)
    grad: Any = property(_dense_gradient, _GRAD.__set__)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Table, (self.detach(), self.requires_grad)


def stored_gradient(parameter: Tensor) -> Tensor | None:
    return _GRAD.__get__(parameter)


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


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, with a sparse gradient that costs nothing for the rows that are not taken."""
    if table.is_leaf and not isinstance(table, Table):
        return table.index_select(0, rows.to(table.device))
    return _SparseGradientRows.apply(table, rows.to(table.device))


def fill_uniform(parameter: Tensor, bound: float, generator: torch.Generator) -> None:
    """Draws on the CPU, so that a seed gives the same start on every device."""
    key = int(torch.randint(2**63 - 1, (), generator=generator))
    is_direct = has_kernels(parameter) and parameter.is_contiguous()
    out = parameter if is_direct else torch.empty(parameter.shape, dtype=torch.float32)
    run_on_rows(draw_uniform, out.numel(), 8 * out.numel(), key, bound, as_array(out).ravel())
    parameter.copy_(out)
