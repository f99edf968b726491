"""Arithmetic on the rows of C-contiguous matrices, without gathered copies.

A kernel that accumulates writes only the output rows from `first` to `last`, so threads share no
row and sums keep their order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import LANES, Array, kernel, prefetch_row, row_address, splat

# Rows of a table larger than this many elements are not in the cache, and are asked for early.
CACHED_ELEMENTS = 2**18
LOOKAHEAD = 8


def _for_each_piece(
    builder: Any, rows: list[Any], width: Any, body: Callable[[int, list[Any]], None]
) -> None:
    """Covers rows with whole SIMD vectors, then single elements.

    On rows this short, the overlap checks and remainder loops of LLVM's own vectoriser cost more
    than the arithmetic.
    """
    whole = builder.and_(width, width.type(-LANES))
    for lanes, begin, end in ((LANES, width.type(0), whole), (1, whole, width)):
        piece = ir.VectorType(rows[0].type.pointee, lanes).as_pointer()
        with cgutils.for_range_slice(builder, begin, end, width.type(lanes)) as (i, _):
            body(lanes, [builder.bitcast(builder.gep(row, [i]), piece) for row in rows])


@intrinsic
def _dot(typing_context: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """`a[i] @ b[j]`"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, width = row_address(context, builder, a, args[0], args[1])
        right, _ = row_address(context, builder, b, args[2], args[3])
        zeros = {n: ir.VectorType(left.type.pointee, n)(None) for n in (LANES, 1)}
        sums = {n: cgutils.alloca_once_value(builder, zero) for n, zero in zeros.items()}

        def accumulate(lanes: int, pieces: list[Any]) -> None:
            product = builder.fmul(*(builder.load(piece, align=4) for piece in pieces))
            builder.store(builder.fadd(builder.load(sums[lanes]), product), sums[lanes])

        _for_each_piece(builder, [left, right], width, accumulate)
        total = builder.load(sums[LANES])
        while (half := total.type.count // 2) > 0:
            masks = (ir.VectorType(ir.IntType(32), half)([*range(k, k + half)]) for k in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, mask) for mask in masks))
        total = builder.fadd(total, builder.load(sums[1]))
        return builder.extract_element(total, ir.IntType(32)(0))

    return a.dtype(a, types.int64, b, types.int64), generate


@intrinsic
def _add_scaled(typing_context: Any, out: Any, i: Any, scale: Any, x: Any, j: Any) -> Any:
    """`out[i] += scale * x[j]`"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, width = row_address(context, builder, out, args[0], args[1])
        source, _ = row_address(context, builder, x, args[3], args[4])

        def accumulate(lanes: int, pieces: list[Any]) -> None:
            factor = splat(builder, args[2], lanes)
            old, added = (builder.load(piece, align=4) for piece in pieces)
            builder.store(builder.fadd(old, builder.fmul(factor, added)), pieces[0], align=4)

        _for_each_piece(builder, [target, source], width, accumulate)

    return types.void(out, types.int64, out.dtype, x, types.int64), generate


@kernel
def pair_dots(i: Array, j: Array, a: Array, b: Array, out: Array, first: int, last: int) -> None:
    """`out[p, k] = a[i[p]] @ b[j[p, k]]`, or 0 where `j` is -1."""
    is_large = b.size > CACHED_ELEMENTS
    for p in range(first, last):
        if is_large:
            prefetch_row(b, j[min(p + LOOKAHEAD, last - 1), -1])
        for k in range(j.shape[1]):
            out[p, k] = _dot(a, i[p], b, j[p, k]) if j[p, k] >= 0 else 0


@kernel
def add_pair_gradients(
    i: Array,
    j: Array,
    gradient: Array,
    a: Array,
    b: Array,
    to_a: Array,
    to_b: Array,
    first: int,
    last: int,
) -> None:
    """The backward pass of `pair_dots`. An output without rows is skipped."""
    is_large = b.size > CACHED_ELEMENTS
    last_a, last_b = min(last, len(to_a)), min(last, len(to_b))
    for p in range(len(i)):
        if is_large:
            # The last column holds negatives, which come from anywhere.
            upcoming = min(p + LOOKAHEAD, len(i) - 1)
            if first <= i[upcoming] < last_a:
                prefetch_row(b, j[upcoming, -1])
            if first <= j[upcoming, -1] < last_b:
                prefetch_row(to_b, j[upcoming, -1])
        row = i[p]
        for k in range(j.shape[1]):
            column = j[p, k]
            if column >= 0 and first <= row < last_a:
                _add_scaled(to_a, row, gradient[p, k], b, column)
            if first <= column < last_b:
                _add_scaled(to_b, column, gradient[p, k], a, row)


@kernel
def combine_rows(
    rowptr: Array,
    col: Array,
    value: Array,
    x: Array,
    start: Array,
    out: Array,
    first: int,
    last: int,
) -> None:
    """`out = start + csr @ x`, with 0 for an empty `start`."""
    is_large = x.size > 4 * CACHED_ELEMENTS
    for row in range(first, last):
        for k in range(out.shape[1]):
            out[uint64(row), k] = 0
        if len(start):
            _add_scaled(out, row, 1, start, row)
        for entry in range(uint64(rowptr[row]), uint64(rowptr[row + 1])):
            if is_large:
                prefetch_row(x, col[min(int64(entry) + LOOKAHEAD, len(col) - 1)])
            _add_scaled(out, row, value[entry], x, col[entry])


@kernel
def add_to_columns(
    rowptr: Array, col: Array, value: Array, x: Array, out: Array, first: int, last: int
) -> None:
    """`out += csr.T @ x`"""
    for row in range(len(rowptr) - 1):
        for entry in range(uint64(rowptr[row]), uint64(rowptr[row + 1])):
            if first <= col[entry] < last:
                _add_scaled(out, col[entry], value[entry], x, row)


@kernel
def adagrad_rows(
    rows: Array,
    gradient: Array,
    table: Array,
    squares: Array,
    rate: float,
    epsilon: float,
    first: int,
    last: int,
) -> None:
    """One Adagrad step on distinct `rows` of `table`, with one accumulator per row."""
    for i in range(first, last):
        row = rows[i]
        prefetch_row(table, rows[min(i + LOOKAHEAD, last - 1)])
        squares[row] += _dot(gradient, i, gradient, i) / gradient.shape[1]
        _add_scaled(table, row, -rate / (np.sqrt(squares[row]) + epsilon), gradient, i)
