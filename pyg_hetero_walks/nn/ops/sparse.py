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


def _run(kernel: Any, matrix: csr_array, x: Tensor, *outputs: Tensor) -> Tensor:
    dense = [as_array(tensor) for tensor in (x, *outputs)]
    own = (matrix.indptr, matrix.indices, matrix.data.astype(dense[0].dtype, copy=False))
    run_on_rows(kernel, len(outputs[-1]), len(matrix.data) * x.size(1), *own, *dense)
    return outputs[-1]


class _SparseMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: csr_array, x: Tensor, transposed: bool) -> Tensor:
        ctx.matrix, ctx.transposed = matrix, transposed
        out = new_rows(x, matrix.shape[transposed], x.size(1), zeroed=transposed)
        if transposed:
            return _run(add_to_columns, matrix, x, out)
        return _run(combine_rows, matrix, x, x[:0], out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, _SparseMatmul.apply(ctx.matrix, grad, not ctx.transposed), None


def sparse_matmul(matrix: Sparse, x: Tensor, transposed: bool = False) -> Tensor:
    """`matrix @ x`, or `matrix.T @ x`."""
    return (_SparseMatmul.apply if has_kernels(x) else sparse_matmul_twin)(matrix, x, transposed)


def add_sparse_matmul(start: Tensor, matrix: Sparse, x: Tensor, out: Tensor) -> Tensor:
    """`start + matrix @ x` in one pass. It may overwrite `out`, which must be contiguous."""
    needs_gradient = torch.is_grad_enabled() and (start.requires_grad or x.requires_grad)
    if needs_gradient or not has_kernels(x):
        return start + sparse_matmul(matrix, x)
    return _run(combine_rows, matrix, x, start, out)
