"""Products of many float32 rows with small matrices, a matrix per group of rows.

One call covers all groups and uses the widest SIMD that the CPU has. torch needs a call per group,
and its BLAS runs at half this speed on AMD's CPUs.

Rows `ptr[g]` to `ptr[g + 1]` go with `matrices[choices[g]]`, and `~k` stands for `matrices[k].T`.
Both sides of a matrix must be multiples of `LANES`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import LANES, Array, has_wide_registers, kernel, prefetch_row, splat

TILE_ROWS = 4
ROWS_IN_CACHE = 64
LOOKAHEAD = 8


@intrinsic
def _strip(typing_context: Any, a: Any, b: Any, out: Any, layout: Any, add: Any) -> Any:
    """Up to `TILE_ROWS` rows of `a @ b`, written to `out` or added to it, summed in registers.

    `layout` holds flat positions and strides: row `r` of the left factor is
    `a[a_start + r * a_stride + k * a_step]` for `k` below `depth`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, out = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args, args[:3], strict=False)
        )
        a_start, a_stride, a_step, b_start, out_start, num_rows, depth, width = (
            cgutils.unpack_tuple(builder, args[3])
        )
        index, vector = width.type, ir.VectorType(ir.FloatType(), LANES)
        # A short strip repeats its last row.
        rows = [
            builder.select(
                builder.icmp_signed("<", index(r), num_rows),
                index(r),
                builder.sub(num_rows, index(1)),
            )
            for r in range(TILE_ROWS)
        ]

        def at(data: Any, start: Any, row: Any, stride: Any, column: Any) -> Any:
            position = builder.add(builder.add(start, column), builder.mul(row, stride))
            return builder.gep(data, [position])

        def tile(first_column: Any, num_vectors: int) -> None:
            columns = [builder.add(first_column, index(LANES * v)) for v in range(num_vectors)]

            def pieces(data: Any, start: Any, row: Any) -> list[Any]:
                addresses = (at(data, start, row, width, column) for column in columns)
                return [builder.bitcast(address, vector.as_pointer()) for address in addresses]

            sums = [
                [cgutils.alloca_once_value(builder, vector(None)) for _ in columns] for _ in rows
            ]
            with cgutils.for_range(builder, depth) as loop:
                right = [builder.load(piece, align=4) for piece in pieces(b, b_start, loop.index)]
                for row, totals in zip(rows, sums, strict=True):
                    element = at(a, a_start, row, a_stride, builder.mul(loop.index, a_step))
                    left = splat(builder, builder.load(element), LANES)
                    for total, piece in zip(totals, right, strict=True):
                        product = builder.fmul(left, piece)
                        builder.store(builder.fadd(builder.load(total), product), total)
            targets = [piece for row in rows for piece in pieces(out, out_start, row)]
            totals = [total for own in sums for total in own]
            with builder.if_then(args[4]):
                for target, total in zip(targets, totals, strict=True):
                    old = builder.load(target, align=4)
                    builder.store(builder.fadd(old, builder.load(total)), total)
            for target, total in zip(targets, totals, strict=True):
                builder.store(builder.load(total), target, align=4)

        # Only AVX-512 has the registers for a tile of several vectors.
        wide = 4 if has_wide_registers(context) else 1
        whole = builder.and_(width, index(-wide * LANES))
        for num_vectors, begin, end in ((wide, index(0), whole), (1, whole, width)):
            with cgutils.for_range_slice(builder, begin, end, index(num_vectors * LANES)) as (j, _):
                tile(j, num_vectors)

    return types.void(a, b, out, types.UniTuple(types.int64, 8), types.boolean), generate


@kernel
def multiply_groups(
    ptr: Array, choices: Array, x: Array, matrices: Array, out: Array, first: int, last: int
) -> None:
    """`out[rows] = x[rows] @ matrix`, for the rows `first` to `last`."""
    depth, width = x.shape[1], out.shape[1]
    transposed = np.empty((1, depth, width), np.float32)
    for group in range(len(choices)):
        begin, end = max(ptr[group], first), min(ptr[group + 1], last)
        source, choice = matrices, choices[group]
        if choice < 0 and begin < end:
            for block in range(0, width, LANES):
                for k in range(depth):
                    for j in range(LANES):
                        transposed[0, k, block + j] = matrices[~choice, block + j, k]
            source, choice = transposed, 0
        for i in range(begin, end, TILE_ROWS):
            for upcoming in range(i + LOOKAHEAD, min(i + LOOKAHEAD + TILE_ROWS, last)):
                prefetch_row(x, upcoming)
                prefetch_row(out, upcoming)
            layout = (i * depth, depth, 1, choice * depth * width, i * width, end - i, depth, width)
            _strip(x, source, out, layout, False)


@kernel
def add_outer_products(
    ptr: Array, choices: Array, x: Array, y: Array, matrices: Array, first: int, last: int
) -> None:
    """`matrix += x[rows].T @ y[rows]`, for the stored matrices' rows `first` to `last`."""
    _, height, width = matrices.shape
    for group in range(len(choices)):
        choice, end = choices[group], ptr[group + 1]
        left, right, choice = (x, y, choice) if choice >= 0 else (y, x, ~choice)
        for begin in range(ptr[group], end, ROWS_IN_CACHE):
            depth = min(ROWS_IN_CACHE, end - begin)
            for i in range(first, last, TILE_ROWS):
                ahead = begin + depth + (i - first) * depth // (last - first)
                for upcoming in range(
                    ahead, min(ahead + 1 + TILE_ROWS * depth // (last - first), len(x))
                ):
                    prefetch_row(x, upcoming)
                    prefetch_row(y, upcoming)
                target = (choice * height + i) * width
                layout = (
                    begin * height + i,
                    1,
                    height,
                    begin * width,
                    target,
                    last - i,
                    depth,
                    width,
                )
                _strip(left, right, matrices, layout, True)
