"""Reads RFRL's training pairs off walks. Nodes are numbered within the batch."""

import numpy as np
from numba import int64, uint64

from .jit import Array, below, kernel, prefetch, random_bits

MAX_TRIES = 16
LOOKAHEAD = 8


@kernel
def fill_queues(
    values: Array, group: Array, cursor: Array, queue: Array, queue_place: Array
) -> None:
    """Stable counting sort of `values` by group, dropping group -1. Keeps each one's place."""
    for i in range(len(values)):
        if group[i] >= 0:
            slot = cursor[group[i]]
            cursor[group[i]] = slot + 1
            queue[slot] = values[i]
            queue_place[slot] = i


@kernel
def window_pairs(
    queue: Array, queue_walk: Array, queue_ptr: Array, window: int, ptr: Array, out: Array
) -> None:
    """Pairs each queued node with the next `window` of its queue and walk, itself excepted."""
    size = 0
    for group in range(len(queue_ptr) - 1):
        ptr[group] = size
        end = queue_ptr[group + 1]
        for i in range(queue_ptr[group], end):
            for j in range(i + 1, min(i + window + 1, end)):
                if queue_walk[uint64(j)] != queue_walk[i]:
                    break
                out[0, uint64(size)] = queue[i]
                out[1, uint64(size)] = queue[uint64(j)]
                size += queue[i] != queue[uint64(j)]
    ptr[len(queue_ptr) - 1] = size


@kernel
def find_edge(
    rowptr: Array, col: Array, relation: Array, source: int, relation_id: int, target: int
) -> int:
    """Binary search in a row that is sorted by relation, then by neighbour. -1 if it is absent."""
    wanted = (relation_id << 32) + target
    low, size = rowptr[source], rowptr[source + 1] - rowptr[source]
    while size > 1:
        middle = uint64(low + size // 2)
        low += size // 2 * ((np.int64(relation[middle]) << 32) + col[middle] <= wanted)
        size -= size // 2
    return low if size > 0 and relation[low] == relation_id and col[low] == target else -1


@kernel
def is_edge(
    rowptr: Array, col: Array, relation: Array, source: int, relation_id: int, target: int
) -> bool:
    return find_edge(rowptr, col, relation, source, relation_id, target) >= 0


@kernel
def find_edges(
    rowptr: Array,
    col: Array,
    relation: Array,
    source: Array,
    relation_id: int,
    target: Array,
    out: Array,
) -> None:
    for i in range(len(out)):
        out[i] = find_edge(rowptr, col, relation, source[i], relation_id, target[i])


@kernel
def are_edges(
    rowptr: Array,
    col: Array,
    relation: Array,
    source: Array,
    relation_id: Array,
    target: Array,
    out: Array,
) -> None:
    for i in range(len(out)):
        out[i] = is_edge(rowptr, col, relation, source[i], relation_id[i], target[i])


@kernel
def draw_negatives(
    anchor: Array,
    positive: Array,
    ptr: Array,
    pool_begin: Array,
    pool_end: Array,
    key: int,
    node_id: Array,
    rowptr: Array,
    col: Array,
    relation: Array,
    out: Array,
) -> None:
    """Fills each row of `out` with its positive, then nodes from its group's pool of numbers.

    A draw is repeated while it is one of the pair's own nodes or, unless `rowptr` is empty, while
    the relation `group` links the anchor to it. It is -1 if nothing else turns up.
    """
    width = out.shape[1]
    for group in range(len(ptr) - 1):
        begin, first, last = pool_begin[group], uint64(ptr[group]), uint64(ptr[group + 1])
        size = pool_end[group] - begin
        # First tries nearly always stand, and a loop without branches draws them much faster.
        for k in range(1, width):
            for pair in range(first, last):
                counter = (int64(pair) * width + k) * MAX_TRIES
                out[pair, k] = begin + below(random_bits(key, counter), size)
        for pair in range(first, last):
            own = anchor[pair]
            out[pair, 0] = partner = positive[pair]
            if len(rowptr):
                prefetch(rowptr, node_id[anchor[min(int64(pair) + 2 * LOOKAHEAD, len(out) - 1)]])
                upcoming = node_id[anchor[min(int64(pair) + LOOKAHEAD, len(out) - 1)]]
                middle = (rowptr[upcoming] + rowptr[upcoming + 1]) >> 1
                prefetch(col, middle)
                prefetch(relation, middle)
            for k in range(1, width):
                node, attempt = out[pair, k], 0
                while node in (own, partner) or (
                    len(rowptr) > 0
                    and is_edge(rowptr, col, relation, node_id[own], group, node_id[node])
                ):
                    attempt += 1
                    if attempt == MAX_TRIES:
                        out[pair, k] = -1
                        break
                    counter = (int64(pair) * width + k) * MAX_TRIES + attempt
                    out[pair, k] = node = begin + below(random_bits(key, counter), size)


@kernel
def number_within_groups(
    values: Array, ptr: Array, num_values: int, distinct: Array, distinct_ptr: Array, out: Array
) -> None:
    """Lists each group's distinct values, and writes every value's place in that list to `out`."""
    place = np.full(num_values, -1, np.int32)
    size = 0
    for group in range(len(ptr) - 1):
        begin = distinct_ptr[group] = size
        for i in range(ptr[group], ptr[group + 1]):
            if place[values[i]] < begin:
                place[values[i]] = size
                distinct[size] = values[i]
                size += 1
            out[i] = place[values[i]]
    distinct_ptr[len(ptr) - 1] = size
