"""Products of a sparse and a dense matrix."""

from typing import Any, TypeAlias

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from ...kernels.rows import add_to_columns, combine_rows
from .dispatch import as_array, has_kernels, run_on_rows
from .memory import new_rows

Sparse: TypeAlias = csr_array | Tensor
Factors = tuple[float, float, float]


def sparse_rows(rowptr: np.ndarray, col: np.ndarray, value: np.ndarray, width: int) -> csr_array:
    # SciPy gives both index arrays one type, and would copy `col` to widen it.
    index = np.int32 if len(col) < 2**31 else np.int64
    arrays = (value, col.astype(index, copy=False), rowptr.astype(index, copy=False))
    return csr_array(arrays, shape=(len(rowptr) - 1, width))


def as_tensor(matrix: Sparse, device: torch.device) -> Tensor:
    if isinstance(matrix, Tensor):
        return matrix
    rowptr, col, value = (
        torch.from_numpy(x).to(device) for x in (matrix.indptr, matrix.indices, matrix.data)
    )
    index = torch.stack([torch.repeat_interleave(rowptr.diff(), output_size=len(col)), col])
    return torch.sparse_coo_tensor(index, value, matrix.shape, check_invariants=False).coalesce()


def beside(matrix: Sparse, x: Tensor) -> Sparse:
    """The matrix as products with `x` read it. Convert it once for many of them."""
    return matrix if has_kernels(x) else as_tensor(matrix, x.device)


def sparse_matmul_twin(matrix: Sparse, x: Tensor, transposed: bool = False) -> Tensor:
    dtype, left = torch.promote_types(x.dtype, torch.float32), as_tensor(matrix, x.device)
    return torch.sparse.mm((left.t() if transposed else left).to(dtype), x.to(dtype)).to(x.dtype)


def _arrays(matrix: csr_array, dense: np.ndarray) -> tuple[np.ndarray, ...]:
    return matrix.indptr, matrix.indices, matrix.data.astype(dense.dtype, copy=False)


def _combine(matrix: csr_array, factors: Factors, *tensors: Tensor) -> Tensor:
    x, start, out = map(as_array, tensors)
    arrays = (_arrays(matrix, x), tuple(map(x.dtype.type, factors)), x, start, out)
    run_on_rows(
        combine_rows,
        len(out),
        (len(matrix.data) + len(out)) * x.shape[1],
        *arrays,
        rowptr=matrix.indptr,
    )
    return tensors[-1]


class _SparseMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: csr_array, x: Tensor, transposed: bool) -> Tensor:
        ctx.matrix, ctx.transposed = matrix, transposed
        out = new_rows(x, matrix.shape[transposed], x.size(1), zeroed=transposed)
        if not transposed:
            return _combine(matrix, (1, 0, 0), x, out, out)
        arrays = (*_arrays(matrix, rows := as_array(x)), rows, out.numpy())
        run_on_rows(add_to_columns, len(out), len(matrix.data) * x.size(1), *arrays)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, _SparseMatmul.apply(ctx.matrix, grad, not ctx.transposed), None


def sparse_matmul(matrix: Sparse, x: Tensor, transposed: bool = False) -> Tensor:
    """`matrix @ x`, or `matrix.T @ x`."""
    return (_SparseMatmul.apply if has_kernels(x) else sparse_matmul_twin)(matrix, x, transposed)


def add_sparse_matmul(
    start: Tensor, matrix: Sparse, x: Tensor, out: Tensor, factors: Factors = (1, 0, 1)
) -> Tensor:
    """`matrix @ x`, `x` and `start`, each times its factor, added in one pass.

    It may overwrite `out`, which must be contiguous, and may be `start` but not `x`.
    """
    needs_gradient = torch.is_grad_enabled() and (start.requires_grad or x.requires_grad)
    if has_kernels(x) and not needs_gradient:
        return _combine(matrix, factors, x, start, out)
    total = sparse_matmul(matrix, x).mul_(factors[0])
    for factor, term in zip(factors[1:], (x, start), strict=True):
        total = total.add_(term, alpha=factor) if factor else total
    return total
