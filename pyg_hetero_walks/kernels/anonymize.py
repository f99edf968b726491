"""Turns walks into the keys of their patterns.

It is written in SIMD vectors, so that a walk stays in registers from its nodes to its key. As
loops over arrays, which LLVM vectorises one by one, it took four times as long.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import LANES, Array, kernel, row_address, splat


@kernel
def anonymize(
    positions: tuple[int, ...],
    walks: Array,
    first_ids: Array | None,
    labels: tuple[Array, ...],
    word: Array,
    shift: Array,
    keys: Array,
    length: Array,
) -> None:
    """The key and the number of steps of each of `walks`, int32 [position, walk].

    A key's channels are the order in which the nodes were first seen, their types if `first_ids`
    gives each type's first node, and `labels`, each int16 and shaped as `walks`. As a tuple,
    `positions` has a length that is known when the code is generated. There must be at least
    `LANES` walks.
    """
    _emit_anonymize(positions, walks, first_ids, labels, word, shift, keys, length)


class _Lanes:
    """Emits operations on `LANES` walks at once, from walk `first` on."""

    def __init__(self, builder: Any, first: Any) -> None:
        self.builder, self.first = builder, first

    def type(self, bits: int = 32) -> Any:
        return ir.VectorType(ir.IntType(bits), LANES)

    def all(self, value: int, bits: int = 32) -> Any:
        return self.type(bits)([value] * LANES)

    def _address(self, row: Any) -> Any:
        pointer = self.type(row.type.pointee.width).as_pointer()
        return self.builder.bitcast(self.builder.gep(row, [self.first]), pointer)

    def load(self, row: Any) -> Any:
        return self.builder.load(self._address(row), align=1)

    def store(self, value: Any, row: Any) -> None:
        self.builder.store(value, self._address(row), align=1)

    def plus_one_where(self, value: Any, *comparison: Any) -> Any:
        is_true = self.builder.icmp_signed(*comparison)
        return self.builder.add(value, self.builder.zext(is_true, self.type()))

    def orders(self, nodes: list[Any]) -> list[Any]:
        """From 1 up in the order of first appearance, and 0 for the padding."""
        builder, unseen = self.builder, self.all(1)
        ranks: list[Any] = []
        for position, node in enumerate(nodes):
            rank = unseen
            # A walk has no self-loops, so the position just before cannot match.
            for earlier in range(position - 1):
                is_same = builder.icmp_signed("==", nodes[earlier], node)
                rank = builder.select(is_same, ranks[earlier], rank)
            unseen = self.plus_one_where(unseen, "==", rank, unseen)
            is_node = builder.icmp_signed(">=", node, self.all(0))
            ranks.append(builder.select(is_node, rank, self.all(0)))
        return ranks

    def types(self, nodes: list[Any], first_ids: Any) -> list[Any]:
        """From 1 up, and 0 for the padding."""
        builder = self.builder
        totals = [cgutils.alloca_once_value(builder, self.all(0)) for _ in nodes]
        with cgutils.for_range(builder, first_ids.nitems) as loop:
            first_id = splat(
                builder, builder.load(builder.gep(first_ids.data, [loop.index])), LANES
            )
            for node, total in zip(nodes, totals, strict=True):
                builder.store(self.plus_one_where(builder.load(total), ">=", node, first_id), total)
        return [builder.load(total) for total in totals]


@intrinsic
def _emit_anonymize(
    typing_context: Any,
    positions: Any,
    walks: Any,
    first_ids: Any,
    labels: Any,
    word: Any,
    shift: Any,
    keys: Any,
    length: Any,
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        ids, words, shifts, steps = (
            kind != types.none and context.make_array(kind)(context, builder, args[i])
            for i, kind in ((2, first_ids), (4, word), (5, shift), (7, length))
        )
        size = steps.nitems

        def rows(kind: Any, matrix: Any) -> list[Any]:
            first, width = row_address(context, builder, kind, matrix, size.type(0))
            return [
                builder.gep(first, [builder.mul(width, size.type(p))])
                for p in range(len(positions))
            ]

        def entry(table: Any, field: int) -> Any:
            return builder.load(builder.gep(table.data, [size.type(field)]))

        def emit(lanes: _Lanes) -> None:
            nodes = [lanes.load(row) for row in rows(walks, args[1])]
            fields = lanes.orders(nodes)
            if first_ids != types.none:
                fields += lanes.types(nodes, ids)
            for channel in zip(labels, cgutils.unpack_tuple(builder, args[3]), strict=True):
                values = (builder.sext(lanes.load(row), lanes.type()) for row in rows(*channel))
                fields += [builder.add(value, lanes.all(1)) for value in values]
            key = lanes.all(0, 64)
            for i, field in enumerate(fields):
                bits = entry(shifts, i)
                key = builder.select(
                    builder.icmp_unsigned("==", bits, size.type(0)), lanes.all(0, 64), key
                )
                wide = builder.zext(field, lanes.type(64))
                key = builder.or_(key, builder.shl(wide, splat(builder, bits, LANES)))
                # The last field of each word leaves the whole of it.
                lanes.store(key, row_address(context, builder, keys, args[6], entry(words, i))[0])
            count = lanes.all(0)
            for node in nodes[1:]:
                count = lanes.plus_one_where(count, ">=", node, lanes.all(0))
            lanes.store(builder.trunc(count, lanes.type(8)), steps.data)

        # The last round overlaps the one before.
        last = builder.sub(size, size.type(LANES))
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(LANES)) as (first, _):
            first = builder.select(builder.icmp_signed("<", first, last), first, last)
            emit(_Lanes(builder, first))

    return types.void(positions, walks, first_ids, labels, word, shift, keys, length), generate
