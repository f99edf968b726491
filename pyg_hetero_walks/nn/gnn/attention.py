"""Attention along edges, with no tensor of edges by dimensions."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ...kernels.rows import add_pair_gradients
from ..ops import gather_dot, new_rows
from ..ops.dispatch import as_array, has_kernels, run_on_rows


def distinct(ids: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """As `ids.unique(return_inverse=True)` for ids below `size`, which seldom needs a sort."""
    if 32 * len(ids) < size:
        return ids.unique(return_inverse=True)
    is_used = ids.new_zeros(size, dtype=torch.bool).index_fill_(0, ids, True)
    return is_used.nonzero().squeeze(1), (is_used.cumsum(0) - 1).index_select(0, ids)


class Edges:
    """Pairs of a row of one [rows, heads, dim] table, the source, and a row of another."""

    def __init__(self, source: Tensor, target: Tensor, heads: int) -> None:
        self.heads = heads
        head = torch.arange(heads, device=source.device, dtype=torch.int32)
        self._source_rows = (heads * source.int()[:, None] + head).view(-1, 1)
        self._target_rows = (heads * target.int()[:, None] + head).view(-1)

    def dots(self, of_sources: Tensor, of_targets: Tensor) -> Tensor:
        """[edges, heads]"""
        tables = (of_targets.flatten(0, 1), of_sources.flatten(0, 1))
        return gather_dot(*tables, self._target_rows, self._source_rows).view(-1, self.heads)

    def softmax(self, logits: Tensor, num_targets: int) -> Tensor:
        """Over the edges of each target."""
        return _Softmax.apply(logits.flatten(), self._target_rows, num_targets * self.heads)

    def sums(self, attention: Tensor, values: Tensor, num_targets: int) -> Tensor:
        """[targets, heads * dim] The sources' values, weighted by attention."""
        rows, (_, heads, dim) = (self._target_rows, self._source_rows), values.shape
        add = _WeightedSums.apply if has_kernels(values) else weighted_sums_twin
        weights = attention.to(values.dtype).view(-1, 1)
        return add(weights, values.flatten(0, 1), *rows, num_targets * heads).view(-1, heads * dim)


class _Softmax(torch.autograd.Function):
    """PyG's `softmax` keeps four tensors for the backward pass, where one is enough."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, group: Tensor, size: int) -> Tensor:
        ctx.group, ctx.size = group.long(), size
        top = logits.new_full((size,), -torch.inf).scatter_reduce_(0, ctx.group, logits, "amax")
        out = (logits - top.index_select(0, group)).exp_()
        ctx.save_for_backward(out.div_(_group_totals(out, ctx.group, size)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (out,) = ctx.saved_tensors
        return out * (grad - _group_totals(out * grad, ctx.group, ctx.size)), None, None


def _group_totals(values: Tensor, group: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).scatter_add_(0, group, values).index_select(0, group)


def weighted_sums_twin(weights: Tensor, b: Tensor, i: Tensor, j: Tensor, size: int) -> Tensor:
    return b.new_zeros(size, b.size(1)).index_add_(0, i, weights * b.index_select(0, j[:, 0]))


def _weighted_sums(weights: Tensor, b: Tensor, i: Tensor, j: Tensor, size: int) -> Tensor:
    out, table = new_rows(b, size, b.size(1), zeroed=True), as_array(b)
    arrays = (*map(as_array, (i, j, weights)), out.numpy(), table, out.numpy(), out.numpy()[:0])
    run_on_rows(add_pair_gradients, size, len(i) * b.size(1), *arrays)
    return out


class _WeightedSums(torch.autograd.Function):
    """`out[i[p]] += weights[p] * b[j[p]]`, which is the backward pass of `gather_dot`."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, b: Tensor, i: Tensor, j: Tensor, size: int) -> Tensor:
        ctx.save_for_backward(weights, b, i, j)
        return _weighted_sums(weights, b, i, j, size)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (weights, b, i, j), grad = ctx.saved_tensors, grad.contiguous()
        to_b = _weighted_sums(weights, grad, j[:, 0], i[:, None], len(b))
        return gather_dot(grad, b, i, j), to_b, None, None, None
