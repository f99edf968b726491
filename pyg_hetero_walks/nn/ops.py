"""The tuned primitives under every objective.

Each has a plain torch twin, which serves other devices and dtypes and is what tests compare
it with. Indices are trusted: they come from samplers, never straight from a user.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..kernels.rows import add_to_columns, add_to_rows, entry_dots
from ..kernels.threads import run_split

# Multiply-adds that are worth starting a thread for.
_WORK_PER_THREAD = 2**24
_NO_ROW_IDS = np.empty(0, np.int32)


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


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64)


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def run_on_rows(kernel: Callable[..., None], num_rows: int, work: int, *arrays: Any) -> None:
    """Calls `kernel(*arrays, first, last)` on as many threads as `work` multiply-adds merit."""
    min_share = _WORK_PER_THREAD * num_rows // max(work, 1)
    run_split(lambda first, last: kernel(*arrays, first, last), num_rows, min_share)


def _accumulate(
    kernel: Callable[..., None], csr: Sequence[np.ndarray], value: Tensor, x: Tensor, out: Tensor
) -> Tensor:
    work = value.numel() * x.size(1)
    run_on_rows(kernel, len(out), work, *csr, as_array(value).ravel(), as_array(x), out.numpy())
    return out


def gather_dot_twin(a: Tensor, b: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return (a[i].unsqueeze(1) * b[j]).sum(-1) * (j >= 0)


class _GatherDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, i: Tensor, j: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.same_table = a is b
        ctx.csr = (np.arange(len(i) + 1) * j.size(1), as_array(i), as_array(j).ravel())
        out = a.new_empty(j.shape)
        arrays = (*ctx.csr, as_array(a), as_array(b), out.numpy().ravel())
        run_on_rows(entry_dots, len(i), j.numel() * a.size(1), *arrays)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors
        grad_a = grad_b = None
        if ctx.needs_input_grad[0]:
            grad_a = _accumulate(add_to_rows, ctx.csr, grad, b, a.new_zeros(a.shape))
        if grad_a is not None and ctx.same_table:
            _accumulate(add_to_columns, ctx.csr, grad, a, grad_a)
        elif ctx.needs_input_grad[1]:
            grad_b = _accumulate(add_to_columns, ctx.csr, grad, a, b.new_zeros(b.shape))
        return grad_a, grad_b, None, None


def gather_dot(a: Tensor, b: Tensor, i: Tensor, j: Tensor) -> Tensor:
    """`out[p, k] = a[i[p]] @ b[j[p, k]]`, and 0 where `j` is -1."""
    if has_kernels(a) and a.dtype == b.dtype:
        return _GatherDot.apply(a, b, i.int(), j.int())
    return gather_dot_twin(a, b, i, j)


def sparse_matmul_twin(matrix: SparseRows, x: Tensor, num_columns: int | None = None) -> Tensor:
    row, col = matrix.entry_rows(), matrix.col.long()
    target, source = (row, col) if num_columns is None else (col, row)
    out = x.new_zeros(matrix.num_rows if num_columns is None else num_columns, x.size(1))
    return out.index_add_(0, target, x[source] * matrix.value.unsqueeze(1))


class _SparseMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseRows, x: Tensor, num_columns: int | None) -> Tensor:
        ctx.matrix, ctx.backward_columns = matrix, len(x) if num_columns is None else None
        csr = (as_array(matrix.rowptr), _NO_ROW_IDS, as_array(matrix.col))
        kernel = add_to_rows if num_columns is None else add_to_columns
        out = x.new_zeros(matrix.num_rows if num_columns is None else num_columns, x.size(1))
        return _accumulate(kernel, csr, matrix.value, x, out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, _SparseMatmul.apply(ctx.matrix, grad, ctx.backward_columns), None


def sparse_matmul(matrix: SparseRows, x: Tensor, num_columns: int | None = None) -> Tensor:
    """`matrix @ x`, or `matrix.T @ x` if the matrix's `num_columns` is given."""
    multiply = _SparseMatmul.apply if has_kernels(x) else sparse_matmul_twin
    return multiply(matrix.like(x), x, num_columns)


def _chosen(matrices: Tensor, choice: int) -> Tensor:
    return matrices[choice] if choice >= 0 else matrices[~choice].t()


def grouped_matmul_twin(
    x: Tensor, matrices: Tensor, ptr: Sequence[int], choices: Sequence[int] | None = None
) -> Tensor:
    groups = zip(pairwise(ptr), choices or range(len(matrices)), strict=True)
    return torch.cat([x[begin:end] @ _chosen(matrices, choice) for (begin, end), choice in groups])


class _GroupedMatmul(torch.autograd.Function):
    """One graph node and no copies, where the twin's every slice has a full-size gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrices: Tensor, groups: list[tuple[slice, int]]) -> Tensor:
        ctx.save_for_backward(x, matrices)
        ctx.groups = groups
        out = x.new_empty(len(x), matrices.size(2))
        for rows, choice in groups:
            torch.mm(x[rows], _chosen(matrices, choice), out=out[rows])
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, matrices = ctx.saved_tensors
        grad_x = x.new_empty(x.shape) if ctx.needs_input_grad[0] else None
        grad_matrices = matrices.new_zeros(matrices.shape) if ctx.needs_input_grad[1] else None
        for rows, choice in ctx.groups:
            if grad_x is not None:
                torch.mm(grad[rows], _chosen(matrices, choice).t(), out=grad_x[rows])
            if grad_matrices is not None:
                _chosen(grad_matrices, choice).addmm_(x[rows].t(), grad[rows])
        return grad_x, grad_matrices, None


def grouped_matmul(
    x: Tensor, matrices: Tensor, ptr: Sequence[int], choices: Sequence[int] | None = None
) -> Tensor:
    """Multiplies rows `ptr[g]` to `ptr[g + 1]` of `x` by `matrices[g]`; `ptr` covers all rows.

    With `choices`, group `g` uses `matrices[choices[g]]`, and `~k` stands for `matrices[k].T`.
    """
    spans = zip(pairwise(ptr), choices or range(len(matrices)), strict=True)
    groups = [(slice(begin, end), choice) for (begin, end), choice in spans if begin < end]
    return _GroupedMatmul.apply(x, matrices, groups)


class _SparseGradientRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.rows, ctx.shape = rows, table.shape
        return table.index_select(0, rows)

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
