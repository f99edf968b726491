"""Sums of hashes, which do not depend on the order of what they cover."""

import numpy as np
from numba import uint64

from .jit import Array, kernel, random_bits

_BITS_OF_ONE = 0x3F800000


@kernel
def add_edge_hashes(
    rowptr: Array, col: Array, relation: Array, weight_bits: Array, first_node: Array, out: Array
) -> None:
    """Per relation, `out` sums its links in per-type ids, and their weights other than 1."""
    for row in range(len(rowptr) - 1):
        for edge in range(rowptr[row], rowptr[row + 1]):
            own = relation[edge]
            link = random_bits(0, (row - first_node[own, 0] << 32) + col[edge] - first_node[own, 1])
            out[own, 0] += link
            if len(weight_bits) and weight_bits[edge] != _BITS_OF_ONE:
                out[own, 1] += random_bits(link, weight_bits[edge])


@kernel
def sum_entry_hashes(position: Array, value: Array) -> int:
    """Over the entries other than 0. Without a `position`, they stand in order."""
    total = uint64(0)
    for i in range(len(value)):
        if value[i] != 0:
            place = random_bits(0, position[i] if len(position) else i)
            total += random_bits(place, np.float64(value[i]).view(np.uint64))
    return total
