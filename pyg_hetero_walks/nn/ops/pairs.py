"""Dot products of pairs of rows."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ...kernels.rows import add_pair_gradients, pair_dots
from .dispatch import as_array, has_kernels, run_on_rows
from .memory import new_rows


def gather_dot_twin(a: Tensor, b: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return (a[i].unsqueeze(1) * b[j]).sum(-1) * (j >= 0)


class _GatherDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, i: Tensor, j: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.same_table, ctx.pairs = a is b, (as_array(i), as_array(j))
        out = a.new_empty(j.shape)
        arrays = (*ctx.pairs, as_array(a), as_array(b), out.numpy())
        run_on_rows(pair_dots, len(i), j.numel() * a.size(1), *arrays)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors
        needs_a, needs_b = ctx.needs_input_grad[:2]
        grad_a = new_rows(a, len(a) * needs_a, a.size(1), zeroed=True)
        grad_b = grad_a if ctx.same_table else new_rows(b, len(b) * needs_b, b.size(1), zeroed=True)
        arrays = (*ctx.pairs, *map(as_array, (grad, a, b, grad_a, grad_b)))
        num_rows = max(len(grad_a), len(grad_b))
        run_on_rows(add_pair_gradients, num_rows, grad.numel() * a.size(1), *arrays)
        needs_b = needs_b and not ctx.same_table
        return grad_a if needs_a else None, grad_b if needs_b else None, None, None


def gather_dot(a: Tensor, b: Tensor, i: Tensor, j: Tensor) -> Tensor:
    """`out[p, k] = a[i[p]] @ b[j[p, k]]`, and 0 where `j` is -1."""
    if has_kernels(a) and a.dtype == b.dtype:
        return _GatherDot.apply(a, b, i.int(), j.int())
    return gather_dot_twin(a, b, i, j)
