"""Arithmetic on the rows of C-contiguous matrices, without gathered copies.

A kernel that accumulates writes only the output rows from `first` to `last`, so threads share no
row and sums keep their order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import (
    LANES,
    Array,
    emit_prefetch,
    has_wide_registers,
    kernel,
    prefetch_row,
    random_bits,
    row_address,
    splat,
)

# Rows of a table larger than this many elements are not in the cache, and are asked for early.
CACHED_ELEMENTS = 2**18
LOOKAHEAD = 8
TINY = 1e-30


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


@intrinsic
def _combine_row(
    typing_context: Any,
    matrix: Any,
    x: Any,
    start: Any,
    out: Any,
    row: Any,
    factors: Any,
    ahead: Any,
) -> Any:
    """One row of `combine_rows`, summed in registers a strip of columns at a time.

    Unless `ahead` is 0, each entry asks for the row that the one so many places later will read.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rowptr, col, value = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(matrix, cgutils.unpack_tuple(builder, args[0]), strict=True)
        )
        own, scalars, index = args[4], cgutils.unpack_tuple(builder, args[5]), args[4].type
        target, width = row_address(context, builder, out, args[3], own)

        def load(array: Any, position: Any) -> Any:
            loaded = builder.load(builder.gep(array.data, [position]))
            return builder.sext(loaded, index) if isinstance(loaded.type, ir.IntType) else loaded

        begin, end = load(rowptr, own), load(rowptr, builder.add(own, index(1)))
        last_entry = builder.sub(col.nitems, index(1))

        def strip(first_column: Any, lanes: int, count: int) -> None:
            vector = ir.VectorType(target.type.pointee, lanes)
            sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(count)]

            def pieces(address: Any) -> list[Any]:
                columns = (builder.add(first_column, index(lanes * k)) for k in range(count))
                return [
                    builder.bitcast(builder.gep(address, [k]), vector.as_pointer()) for k in columns
                ]

            def add(factor: Any, kind: Any, array: Any, source: Any) -> None:
                scale, address = (
                    splat(builder, factor, lanes),
                    row_address(context, builder, kind, array, source)[0],
                )
                for total, piece in zip(sums, pieces(address), strict=True):
                    product = builder.fmul(scale, builder.load(piece, align=4))
                    builder.store(builder.fadd(builder.load(total), product), total)

            with cgutils.for_range_slice(builder, begin, end, index(1)) as (entry, _):
                with builder.if_then(builder.icmp_signed("!=", args[6], index(0))):
                    later = builder.add(entry, args[6])
                    later = builder.select(
                        builder.icmp_signed("<", later, last_entry), later, last_entry
                    )
                    for piece in pieces(
                        row_address(context, builder, x, args[1], load(col, later))[0]
                    ):
                        emit_prefetch(builder, piece)
                add(builder.fmul(scalars[0], load(value, entry)), x, args[1], load(col, entry))
            for factor, kind, array in ((scalars[1], x, args[1]), (scalars[2], start, args[2])):
                with builder.if_then(builder.fcmp_unordered("!=", factor, factor.type(0))):
                    add(factor, kind, array, own)
            for total, piece in zip(sums, pieces(target), strict=True):
                builder.store(builder.load(total), piece, align=4)

        done = index(0)
        # Only AVX-512 has the registers for the widest strip.
        widest = [(LANES, 8)] * has_wide_registers(context)
        for lanes, count in (*widest, (LANES, 4), (LANES, 1), (1, 1)):
            whole = builder.and_(width, index(-lanes * count))
            with cgutils.for_range_slice(builder, done, whole, index(lanes * count)) as (column, _):
                strip(column, lanes, count)
            done = whole

    return types.void(matrix, x, start, out, types.int64, factors, types.int64), generate


@kernel
def combine_rows(
    matrix: tuple[Array, Array, Array],
    factors: tuple[float, float, float],
    x: Array,
    start: Array,
    out: Array,
    first: int,
    last: int,
) -> None:
    """`out` = `csr @ x`, `x` and `start`, each times its factor. `start` may be `out` itself.

    A term of the factor 0 is not read.
    """
    ahead = 2 * LOOKAHEAD * (x.size > CACHED_ELEMENTS)
    for row in range(first, last):
        _combine_row(matrix, x, start, out, row, factors, ahead)


@kernel
def sum_rows(x: Array, kept: Array, out: Array, block: int, first: int, last: int) -> None:
    """Adds up the `kept` rows of the blocks `first` to `last`, each into its row of `out`."""
    for part in range(first, last):
        for row in range(part * block, min((part + 1) * block, len(x))):
            _add_scaled(out, part, kept[row], x, row)


@kernel
def centre_rows(x: Array, mean: Array, kept: Array, length: float, first: int, last: int) -> None:
    """Subtracts `mean[0]` from the `kept` rows and zeroes the others. A `length` rescales each."""
    for row in range(first, last):
        _add_scaled(x, row, -1, mean, 0)
        scale = x.dtype.type(kept[row])
        if length:
            scale *= length / np.sqrt(_dot(x, row, x, row) + TINY)
        if scale != 1:
            for k in range(x.shape[1]):
                x[uint64(row), k] *= scale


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


@kernel
def draw_uniform(key: int, bound: float, out: Array, first: int, last: int) -> None:
    """Fills the flat `out` from `first` to `last` with values between `-bound` and `bound`."""
    scale = np.float32(bound / 2**31)
    for i in range(uint64(first), uint64(last)):
        out[i] = np.float32(np.int32(random_bits(key, i) >> uint64(32))) * scale
