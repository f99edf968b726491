"""Averages projected vectors over a walk's steps."""

from torch import Tensor

from ...graph import Schema
from ..ops import grouped_matmul, new_rows
from .walk_operator import WalkOperator

LARGE_TABLE = 2**25


def smoothed_projection(
    table: Tensor, projections: Tensor, walk: WalkOperator, schema: Schema, first: int, last: int
) -> Tensor:
    """Each type's projected rows, centred, and averaged over steps `first` to `last` of a walk."""

    def columns(projection: Tensor) -> Tensor:
        f = grouped_matmul(table, projection, schema.offsets.tolist())
        return walk.centre_(walk.average(walk.centre_(f), first, last))

    if table.numel() < LARGE_TABLE:
        return columns(projections)
    # Columns do not interact, so a large table is smoothed in strips, with smaller copies.
    z, width = new_rows(table, *table.shape), max(table.size(1) // 8, 16)
    for begin in range(0, z.size(1), width):
        strip = slice(begin, begin + width)
        z[:, strip] = columns(projections[:, :, strip])
    return z
