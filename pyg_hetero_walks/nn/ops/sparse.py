"""Products of a sparse and a dense matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...kernels.rows import add_to_columns, combine_rows
from .dispatch import as_array, has_kernels, run_on_rows
from .memory import new_rows


class SparseRows(NamedTuple):
    """A CSR matrix: int64 `rowptr`, int32 `col` and floating-point `value`."""

    rowptr: Tensor
    col: Tensor
    value: Tensor

    @classmethod
    def from_numpy(cls, rowptr: np.ndarray, col: np.ndarray, value: np.ndarray) -> "SparseRows":
        return cls(
            torch.from_numpy(rowptr).long(), torch.from_numpy(col).int(), torch.from_numpy(value)
        )

    @classmethod
    def stack(cls, parts: Sequence["SparseRows"]) -> "SparseRows":
        rowptr, col, value = zip(*parts, strict=True)
        sizes = torch.cat([rowptr[0][:1], *(bounds.diff() for bounds in rowptr)])
        return cls(sizes.cumsum(0), torch.cat(col), torch.cat(value))

    def like(self, dense: Tensor) -> "SparseRows":
        device = dense.device
        return SparseRows(self.rowptr.to(device), self.col.to(device), self.value.to(dense))

    @property
    def num_rows(self) -> int:
        return len(self.rowptr) - 1

    def entry_rows(self) -> Tensor:
        return torch.repeat_interleave(self.rowptr.diff(), output_size=len(self.col))


def sparse_matmul_twin(matrix: SparseRows, x: Tensor, num_columns: int | None = None) -> Tensor:
    row, col = matrix.entry_rows(), matrix.col.long()
    target, source = (row, col) if num_columns is None else (col, row)
    out = x.new_zeros(matrix.num_rows if num_columns is None else num_columns, x.size(1))
    return out.index_add_(0, target, x[source] * matrix.value.unsqueeze(1))


def _run(kernel: Any, matrix: SparseRows, x: Tensor, *outputs: Tensor) -> Tensor:
    work = len(matrix.col) * x.size(1)
    run_on_rows(kernel, len(outputs[-1]), work, *map(as_array, (*matrix, x, *outputs)))
    return outputs[-1]


class _SparseMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseRows, x: Tensor, num_columns: int | None) -> Tensor:
        ctx.matrix, ctx.backward_columns = matrix, len(x) if num_columns is None else None
        if num_columns is None:
            return _run(combine_rows, matrix, x, x[:0], new_rows(x, matrix.num_rows, x.size(1)))
        return _run(add_to_columns, matrix, x, new_rows(x, num_columns, x.size(1), zeroed=True))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, _SparseMatmul.apply(ctx.matrix, grad, ctx.backward_columns), None


def sparse_matmul(matrix: SparseRows, x: Tensor, num_columns: int | None = None) -> Tensor:
    """`matrix @ x`, or `matrix.T @ x` if the matrix's `num_columns` is given."""
    multiply = _SparseMatmul.apply if has_kernels(x) else sparse_matmul_twin
    return multiply(matrix.like(x), x, num_columns)


def add_sparse_matmul(start: Tensor, matrix: SparseRows, x: Tensor, out: Tensor) -> Tensor:
    """`start + matrix @ x` in one pass. It may overwrite `out`, which must be contiguous."""
    needs_gradient = torch.is_grad_enabled() and (start.requires_grad or x.requires_grad)
    if needs_gradient or not has_kernels(x):
        return start + sparse_matmul(matrix, x)
    return _run(combine_rows, matrix.like(x), x, start, out)
