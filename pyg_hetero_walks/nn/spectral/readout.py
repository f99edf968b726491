"""Averages vectors over a walk's steps."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...graph import Schema
from ...sampler.transitions import Steps
from ..ops import (
    Sparse,
    add_sparse_matmul,
    beside,
    grouped_gram,
    grouped_matmul,
    new_rows,
    sparse_rows,
)

LARGE_TABLE = 2**25
_START_ROUNDS = 12
_HOPS_PER_ROUND = 4
_RIDGE = 1e-3
_ROWS_PER_CHUNK = 2**14


def step_matrix(steps: Steps) -> Sparse:
    """Row `i` holds the probabilities of a walk's next node after `i`."""
    return sparse_rows(steps.rowptr, steps.col, steps.probabilities(), len(steps.rowptr) - 1)


def _centre_types_(x: Tensor, schema: Schema, isolated: Tensor) -> Tensor:
    """In place: each type's linked nodes get the mean 0, and isolated nodes the vector 0."""
    rows = isolated.nonzero().squeeze(1)
    x.index_fill_(0, rows, 0)
    for span in map(schema.node_range, schema.node_types):
        # Centring a type's only node would make it look isolated.
        if (num_linked := int((~isolated[span]).sum())) > 1:
            x[span] -= x[span].sum(0) / num_linked
    return x.index_fill_(0, rows, 0)


def hop_average(x: Tensor, step: Sparse, hops: int) -> Tensor:
    """The mean of `x` and its expected values after 1 to `hops` steps."""
    total, buffers = x, [new_rows(x, *x.shape) for _ in range(2)]
    for hop in range(hops):
        total = add_sparse_matmul(x, step, total, out=buffers[hop % 2])
    return total.div_(hops + 1)


def smoothed_projection(
    table: Tensor, projections: Tensor, steps: Steps, schema: Schema, isolated: Tensor, hops: int
) -> Tensor:
    """Each type's projected rows. Unless `hops` is 0, they are centred and averaged over a walk."""
    step = beside(step_matrix(steps), table) if hops else None

    def columns(projection: Tensor) -> Tensor:
        f = grouped_matmul(table, projection, schema.offsets.tolist())
        if step is None:
            return f.masked_fill_(isolated.unsqueeze(1), 0)
        smooth = hop_average(_centre_types_(f, schema, isolated), step, hops)
        return _centre_types_(smooth, schema, isolated)

    # Columns do not interact, so a large table is smoothed in strips, with smaller copies.
    z = new_rows(table, *table.shape)
    width = z.size(1) if z.numel() < LARGE_TABLE else max(z.size(1) // 8, 16)
    for first in range(0, z.size(1), width):
        strip = slice(first, first + width)
        z[:, strip] = columns(projections[:, :, strip])
    return z


def spectral_start(x: Tensor, step: Sparse, schema: Schema, isolated: Tensor) -> Tensor:
    """Unit rows that span the walk's slowest modes, from the noise `x`, which is overwritten.

    This is subspace iteration. It finds in a few passes over the edges the broad layout that
    pairs from short windows take many epochs to agree on.
    """
    spare = new_rows(x, *x.shape)
    for _ in range(_START_ROUNDS):
        for _ in range(_HOPS_PER_ROUND):
            x, spare = add_sparse_matmul(x, step, x, out=spare), x
        F.normalize(_centre_types_(x, schema, isolated), out=x)
        _whiten_(x)
    return F.normalize(x, out=x)


def _whiten_(x: Tensor) -> None:
    gram = grouped_gram(x, [0, len(x)])[0].double()
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-12)
    transform = torch.linalg.inv(torch.linalg.cholesky(gram)).t().to(x.dtype).contiguous()
    for rows in x.split(_ROWS_PER_CHUNK):
        rows.copy_(grouped_matmul(rows, transform[None], [0, len(rows)]))
