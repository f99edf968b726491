"""Arithmetic on the rows of C-contiguous matrices, without gathered copies.

The sparse operand is a CSR whose row `r` stands for the dense row `row_id[r]`, or for row `r`
if `row_id` is empty. Entries whose column is -1 are skipped. A kernel that accumulates writes
only the output rows from `first` to `last`, so threads share no row and sums keep their order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import Array, kernel, prefetch

LANES = 16
# Rows of a table larger than this many elements are not in the cache, and are asked for early.
CACHED_ELEMENTS = 2**22
LOOKAHEAD = 8


def _row_address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any) -> tuple[Any, Any]:
    array = context.make_array(kind)(context, builder, matrix)
    width = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.mul(row, width)]), width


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
        left, width = _row_address(context, builder, a, args[0], args[1])
        right, _ = _row_address(context, builder, b, args[2], args[3])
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
        target, width = _row_address(context, builder, out, args[0], args[1])
        source, _ = _row_address(context, builder, x, args[3], args[4])

        def accumulate(lanes: int, pieces: list[Any]) -> None:
            factor = ir.VectorType(args[2].type, lanes)(None)
            for lane in range(lanes):
                factor = builder.insert_element(factor, args[2], ir.IntType(32)(lane))
            old, added = (builder.load(piece, align=4) for piece in pieces)
            builder.store(builder.fadd(old, builder.fmul(factor, added)), pieces[0], align=4)

        _for_each_piece(builder, [target, source], width, accumulate)

    return types.void(out, types.int64, out.dtype, x, types.int64), generate


@kernel
def entry_dots(
    rowptr: Array, row_id: Array, col: Array, a: Array, b: Array, out: Array, first: int, last: int
) -> None:
    """`out[entry] = a[row] @ b[col]` for the CSR's rows `first` to `last`."""
    for r in range(first, last):
        row = row_id[r] if len(row_id) else r
        for entry in range(uint64(rowptr[r]), uint64(rowptr[r + 1])):
            out[entry] = _dot(a, row, b, col[entry]) if col[entry] >= 0 else 0


@kernel
def add_to_rows(
    rowptr: Array,
    row_id: Array,
    col: Array,
    value: Array,
    x: Array,
    out: Array,
    first: int,
    last: int,
) -> None:
    """`out[row] += value * x[col]`"""
    width = x.shape[1] if x.size > CACHED_ELEMENTS else 0
    for r in range(len(rowptr) - 1):
        row = row_id[r] if len(row_id) else r
        if first <= row < last:
            for entry in range(uint64(rowptr[r]), uint64(rowptr[r + 1])):
                if width:
                    upcoming = col[min(int64(entry) + LOOKAHEAD, len(col) - 1)] * width
                    for position in range(upcoming, upcoming + width, LANES):
                        prefetch(x, position)
                if col[entry] >= 0:
                    _add_scaled(out, row, value[entry], x, col[entry])


@kernel
def add_to_columns(
    rowptr: Array,
    row_id: Array,
    col: Array,
    value: Array,
    x: Array,
    out: Array,
    first: int,
    last: int,
) -> None:
    """`out[col] += value * x[row]`"""
    for r in range(len(rowptr) - 1):
        row = row_id[r] if len(row_id) else r
        for entry in range(uint64(rowptr[r]), uint64(rowptr[r + 1])):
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
        squares[row] += _dot(gradient, i, gradient, i) / gradient.shape[1]
        _add_scaled(table, row, -rate / (np.sqrt(squares[row]) + epsilon), gradient, i)
