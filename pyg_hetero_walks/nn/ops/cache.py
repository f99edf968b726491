"""Lets a model read many rows off one whole-graph computation."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ...kernels.threads import own_torch
from .table import Table

_SAMPLED_VALUES = 251


def _version(p: Tensor) -> tuple[Any, ...]:
    return p.data_ptr(), p.dtype, p.is_inference() or p._version, getattr(p, "data_reads", 0)


def _contents(p: Tensor) -> Tensor:
    """Shows edits that leave the version alone. A `Table` counts them, so a sample is enough."""
    if isinstance(p, Table):
        return p.detach().flatten()[:: p.numel() // _SAMPLED_VALUES | 1].clone()
    return p.detach().sum(-1)


class ReadoutCache:
    """Keeps a whole-graph function of some parameters until one of them changes."""

    def __init__(self) -> None:
        self._value: Tensor | None = None
        self._versions: list[Any] = []
        self._contents: list[Tensor] = []

    def value(self, readout: Callable[[], Tensor], parameters: Sequence[Tensor]) -> Tensor:
        versions, contents = [*map(_version, parameters)], [*map(_contents, parameters)]
        if versions != self._versions or not all(map(torch.equal, contents, self._contents)):
            self._value = None
        if self._value is None:
            with own_torch(), torch.no_grad():
                self._value = readout()
            self._versions, self._contents = versions, contents
        return self._value

    def rows(
        self, readout: Callable[[], Tensor], parameters: Sequence[Tensor], rows: Tensor
    ) -> Tensor:
        """`readout()[rows]`, with gradients to `parameters`."""
        return _CachedRows.apply(self.value(readout, parameters), readout, rows, *parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


class _CachedRows(torch.autograd.Function):
    """Runs the readout again for each backward pass, so that they can all share one value."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, readout: Any, rows: Tensor, *parameters: Tensor) -> Tensor:
        ctx.readout, ctx.rows = readout, rows
        ctx.save_for_backward(*parameters)
        return value.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        trained = [p for p in ctx.saved_tensors if p.requires_grad]
        with torch.enable_grad():
            rows = ctx.readout().index_select(0, ctx.rows)
            grads = iter(torch.autograd.grad(rows, trained, grad, allow_unused=True))
        return (
            None,
            None,
            None,
            *(next(grads) if p.requires_grad else None for p in ctx.saved_tensors),
        )
