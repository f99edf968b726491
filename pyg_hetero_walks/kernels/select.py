"""Keeps the best few of many scores, and counts the scores that beat a given one."""

import numpy as np
from numba import uint64

from .jit import Array, kernel

_SPAN = 64


@kernel
def find_above(values: Array, floor: Array, row_out: Array, column_out: Array) -> int:
    """Lists the entries that exceed their row's floor, and returns how many there are."""
    found, width = 0, values.shape[1]
    for row in range(len(values)):
        line, limit = values[row], floor[row]
        for begin in range(0, width, _SPAN):
            # Few spans hold any, and one of fixed length is checked with a few SIMD compares.
            if begin + _SPAN <= width:
                hits = np.int32(0)
                for j in range(_SPAN):
                    hits |= np.int32(line[uint64(begin + j)] > limit)
                if hits == 0:
                    continue
            for column in range(begin, min(begin + _SPAN, width)):
                row_out[found], column_out[found] = row, column
                found += line[column] > limit
    return found


@kernel
def keep_best(
    rows: Array,
    nodes: Array,
    scores: Array,
    barred_ptr: Array,
    barred: Array,
    best_score: Array,
    best_node: Array,
) -> None:
    """Offers each node to its row's heap, whose worst is first, unless the row bars it.

    Each row's part of `barred` is sorted.
    """
    k = best_score.shape[1]
    for i in range(len(rows)):
        row, node, score = rows[i], nodes[i], scores[i]
        if not score > best_score[row, 0]:
            continue
        low, high = barred_ptr[row], barred_ptr[row + 1]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if barred[middle] < node else (low, middle)
        if low < barred_ptr[row + 1] and barred[low] == node:
            continue
        place = 0
        while 2 * place + 1 < k:
            child = 2 * place + 1
            if child + 1 < k and best_score[row, child + 1] < best_score[row, child]:
                child += 1
            if best_score[row, child] >= score:
                break
            best_score[row, place] = best_score[row, child]
            best_node[row, place] = best_node[row, child]
            place = child
        best_score[row, place], best_node[row, place] = score, node


@kernel
def count_rivals(scores: Array, rows: Array, own: Array, out: Array) -> None:
    """`out[:, i]` is how many scores in row `rows[i]` are above `own[i]`, and how many equal."""
    for i in range(len(rows)):
        line, value = scores[rows[i]], own[i]
        above = equal = np.int32(0)
        for j in range(len(line)):
            above = np.int32(above + np.int32(line[j] > value))
            equal = np.int32(equal + np.int32(line[j] == value))
        out[0, i], out[1, i] = above, equal
