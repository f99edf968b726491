"""The walk kernel behind every sampler."""

import numpy as np
from numba import uint64

from .jit import Array, below, kernel, prefetch, random_bits

BLOCK = 128


@kernel
def walk(
    rowptr: Array,
    col: Array,
    relation: Array,
    alias: Array,
    row_shift: Array,
    starts: Array,
    streams: Array,
    walks_per_start: int,
    key: int,
    stratified: bool,
    first_walk: int,
    last_walk: int,
    walk_stride: int,
    step_stride: int,
    node_out: Array,
    relation_out: Array,
) -> None:
    """Takes walks `first_walk` to `last_walk`, of `len(row_shift)` steps each.

    Step `s` from `node` picks an edge of row `node + row_shift[s]`: uniformly if `alias` is empty.
    Its random bits depend only on the key, the start's stream, which of that start's walks this
    is, and `s`. Position `p` of walk `w` goes to `w * walk_stride + p * step_stride` in the flat
    outputs, with -1 after a dead end. `relation_out` holds the relation that led to each
    position after the first, and is skipped if empty.

    If `stratified`, a start's walks each get their own slice of [0, 1), and every step reads the
    next digit of a number from that slice. Together they then cover the possible first steps
    evenly, with the same expected frequencies as independent walks.

    A block of walks advances together, and each pass prefetches what the next one reads, so
    their cache misses overlap.
    """
    walk_key = np.empty(BLOCK, np.uint64)
    bits = np.empty(BLOCK, np.uint64)
    fraction = np.empty(BLOCK, np.uint64)
    slice_width = uint64(0xFFFFFFFFFFFFFFFF) // uint64(walks_per_start)
    current = np.empty(BLOCK, np.int64)
    chosen = np.empty(BLOCK, np.int64)
    start, repeat = divmod(first_walk, walks_per_start)
    for block_begin in range(first_walk, last_walk, BLOCK):
        size = min(BLOCK, last_walk - block_begin)
        for w in range(size):
            current[w] = starts[start]
            walk_key[w] = random_bits(key, (streams[start] << 32) + repeat)
            if stratified:
                within = uint64(below(walk_key[w], slice_width))
                fraction[w] = uint64(repeat) * slice_width + within
            node_out[uint64((block_begin + w) * walk_stride)] = current[w]
            repeat += 1
            if repeat == walks_per_start:
                start, repeat = start + 1, 0

        for step in range(len(row_shift)):
            shift = row_shift[step]
            next_shift = row_shift[min(step + 1, len(row_shift) - 1)]
            position = block_begin * walk_stride + (step + 1) * step_stride
            for w in range(size):
                bits[w] = random_bits(walk_key[w], step)

            for w in range(size):
                edge = -1
                if current[w] >= 0:
                    begin = rowptr[uint64(current[w] + shift)]
                    degree = rowptr[uint64(current[w] + shift + 1)] - begin
                    if degree:
                        edge = begin + below(bits[w], degree)
                        if stratified:
                            # The fresh draw refills the low bits that reading a digit uses up.
                            rest = fraction[w] * uint64(degree) + uint64(edge - begin)
                            edge, fraction[w] = begin + below(fraction[w], degree), rest
                        prefetch(col, edge)
                        if len(alias):
                            prefetch(alias, 2 * edge)
                chosen[w] = edge

            if len(alias):
                for w in range(size):
                    edge = chosen[w]
                    if edge >= 0:
                        coin = np.int64(bits[w] & uint64(0x7FFFFFFF))
                        edge += alias[uint64(edge), 1] * (coin > alias[uint64(edge), 0])
                        prefetch(col, edge)
                        chosen[w] = edge

            for w in range(size):
                node = col[uint64(chosen[w])] if chosen[w] >= 0 else -1
                prefetch(rowptr, node + next_shift)
                current[w] = node
                node_out[uint64(position + w * walk_stride)] = node

            if len(relation_out):
                for w in range(size):
                    taken = relation[uint64(chosen[w])] if chosen[w] >= 0 else -1
                    relation_out[uint64(position + w * walk_stride)] = taken
