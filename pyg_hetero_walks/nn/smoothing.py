"""Averages vectors over a walk's steps: RFRL's start, its readout, and its new nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..graph import Schema
from ..sampler.transitions import Steps
from .ops import SparseRows, sparse_matmul

_START_ROUNDS = 8
_HOPS_PER_ROUND = 4
_TAIL = 0
_RIDGE = 1e-3
_ROWS_PER_CHUNK = 2**14


def step_matrix(steps: Steps) -> SparseRows:
    """Row `i` holds the probabilities of a walk's next node after `i`."""
    return SparseRows.from_numpy(steps.rowptr, steps.col, steps.probabilities())


def centre_types_(x: Tensor, schema: Schema, isolated: Tensor) -> Tensor:
    """In place: each type's linked nodes get the mean 0, and isolated nodes the vector 0."""
    rows = isolated.nonzero().squeeze(1)
    x.index_fill_(0, rows, 0)
    for span in map(schema.node_range, schema.node_types):
        # Centring a type's only node would make it look isolated.
        if (num_linked := int((~isolated[span]).sum())) > 1:
            x[span] -= x[span].sum(0) / num_linked
    return x.index_fill_(0, rows, 0)


def hop_average(x: Tensor, step: SparseRows, hops: int) -> Tensor:
    """The mean of `x` and its expected values after 1 to `hops` steps."""
    total = x
    for _ in range(hops):
        total = sparse_matmul(step, total).add_(x)
    return total.div_(hops + 1)


def spectral_start_(x: Tensor, step: SparseRows, schema: Schema, isolated: Tensor) -> Tensor:
    """In place: turns noise into unit rows that span the walk's slowest modes.

    This is subspace iteration. It finds in a few passes over the edges the broad layout that
    pairs from short windows take many epochs to agree on.
    """
    for round_ in range(_START_ROUNDS):
        centre_types_(x, schema, isolated)
        for _ in range(_HOPS_PER_ROUND):
            x += sparse_matmul(step, x)
        F.normalize(centre_types_(x, schema, isolated), out=x)
        _whiten_(x)
    for _ in range(_TAIL):
        x += sparse_matmul(step, x)
    return F.normalize(x, out=x)


def _whiten_(x: Tensor) -> None:
    gram = (x.t() @ x).double()
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-12)
    transform = torch.linalg.inv(torch.linalg.cholesky(gram)).t().to(x.dtype)
    for rows in x.split(_ROWS_PER_CHUNK):
        rows.copy_(rows @ transform)


class ReadoutCache:
    """Keeps a whole-graph function of some parameters until one of them changes."""

    def __init__(self) -> None:
        self._value: Tensor | None = None
        self._versions: list[Any] = []
        self._row_sums: list[Tensor] = []

    def value(self, readout: Callable[[], Tensor], parameters: Sequence[Tensor]) -> Tensor:
        # Edits through `.data` leave a tensor's version as it was, so its contents are checked too.
        versions = [(p.data_ptr(), p.device, p.dtype, p.is_inference() or p._version) for p in parameters]
        row_sums = [p.detach().sum(-1) for p in parameters]
        if versions != self._versions or not all(map(torch.equal, row_sums, self._row_sums)):
            self._value = None
        if self._value is None:
            with torch.no_grad():
                self._value = readout()
            self._versions, self._row_sums = versions, row_sums
        return self._value

    def rows(self, readout: Callable[[], Tensor], parameters: Sequence[Tensor], rows: Tensor) -> Tensor:
        """`readout()[rows]`, with gradients to `parameters`."""
        return _CachedRows.apply(self.value(readout, parameters), readout, rows, *parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadoutCache, ()


class _CachedRows(torch.autograd.Function):
    """Runs the readout again for a backward pass, so that any number of them can share one value."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, readout: Any, rows: Tensor, *parameters: Tensor) -> Tensor:
        ctx.readout, ctx.rows = readout, rows
        ctx.save_for_backward(*parameters)
        return value.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        trained = [p for p in ctx.saved_tensors if p.requires_grad]
        with torch.enable_grad():
            grads = iter(torch.autograd.grad(ctx.readout().index_select(0, ctx.rows), trained, grad))
        return None, None, None, *(next(grads) if p.requires_grad else None for p in ctx.saved_tensors)
