"""Products of groups of rows with a small matrix each."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ...kernels.jit import LANES
from ...kernels.products import add_outer_products, multiply_groups
from .dispatch import as_array, run_on_rows
from .memory import new_rows

# Wider matrices leave the cache, and torch's BLAS blocks them better.
_MAX_KERNEL_WIDTH = 512
# A dense multiply-add takes about this much less time than one on rows read at random.
_DENSE_SPEEDUP = 8


class _Groups(NamedTuple):
    ptr: np.ndarray
    choices: np.ndarray

    @classmethod
    def of(cls, ptr: Sequence[int], choices: Sequence[int] | None) -> "_Groups":
        return cls(np.array(ptr, np.int64), np.array(choices or range(len(ptr) - 1), np.int64))

    def filled(self) -> list[tuple[slice, int]]:
        spans = zip(pairwise(self.ptr.tolist()), self.choices.tolist(), strict=True)
        return [(slice(begin, end), choice) for (begin, end), choice in spans if begin < end]


def chosen(matrices: Tensor, choice: int) -> Tensor:
    """The choice `~k` stands for `matrices[k].T`."""
    return matrices[choice] if choice >= 0 else matrices[~choice].t()


def _fits_kernels(*tensors: Tensor) -> bool:
    widths = range(LANES, _MAX_KERNEL_WIDTH + 1, LANES)
    return all(t.is_cpu and t.dtype == torch.float32 and t.size(-1) in widths for t in tensors)


def _multiply(groups: _Groups, x: Tensor, matrices: Tensor, out: Tensor) -> Tensor:
    width = out.size(1)
    if _fits_kernels(x, matrices, out):
        arrays = map(as_array, (x, matrices, out))
        run_on_rows(multiply_groups, len(x), x.numel() * width // _DENSE_SPEEDUP, *groups, *arrays)
    else:
        for rows, choice in groups.filled():
            torch.mm(x[rows], chosen(matrices, choice), out=out[rows])
    return out


def _outer_products(groups: _Groups, x: Tensor, y: Tensor, num_matrices: int) -> Tensor:
    height, width = x.size(1), y.size(1)
    out = new_rows(x, num_matrices, height * width, zeroed=True).view(-1, height, width)
    if _fits_kernels(x, y):
        work, arrays = x.numel() * width // _DENSE_SPEEDUP, map(as_array, (x, y, out))
        run_on_rows(add_outer_products, height, work, *groups, *arrays)
    else:
        for rows, choice in groups.filled():
            chosen(out, choice).addmm_(x[rows].t(), y[rows])
    return out


class _GroupedMatmul(torch.autograd.Function):
    """One graph node and no copies, where in plain torch every slice has a full-size gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrices: Tensor, groups: _Groups) -> Tensor:
        ctx.save_for_backward(x, matrices)
        ctx.groups = groups
        return _multiply(groups, x, matrices, new_rows(x, len(x), matrices.size(2)))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, matrices), groups, grad = ctx.saved_tensors, ctx.groups, grad.contiguous()
        grad_x = grad_matrices = None
        if ctx.needs_input_grad[0]:
            backwards = groups._replace(choices=~groups.choices)
            grad_x = _multiply(backwards, grad, matrices, new_rows(x, *x.shape))
        if ctx.needs_input_grad[1]:
            grad_matrices = _outer_products(groups, x, grad, len(matrices))
        return grad_x, grad_matrices, None


def grouped_matmul(
    x: Tensor, matrices: Tensor, ptr: Sequence[int], choices: Sequence[int] | None = None
) -> Tensor:
    """Multiplies rows `ptr[g]` to `ptr[g + 1]` of `x` by `matrices[g]`; `ptr` covers all rows.

    With `choices`, group `g` uses `chosen(matrices, choices[g])`.
    """
    return _GroupedMatmul.apply(x, matrices, _Groups.of(ptr, choices))


def matmul_into(x: Tensor, matrix: Tensor, out: Tensor) -> Tensor:
    """`x @ matrix`, written to the contiguous `out` without a gradient."""
    return _multiply(_Groups.of([0, len(x)], None), x, matrix[None], out)


def grouped_gram(x: Tensor, ptr: Sequence[int], y: Tensor | None = None) -> Tensor:
    """Each group's rows of `x`, transposed, times those of `y` (default: `x`). No gradient."""
    right = (x if y is None else y).detach()
    return _outer_products(_Groups.of(ptr, None), x.detach(), right, len(ptr) - 1)
