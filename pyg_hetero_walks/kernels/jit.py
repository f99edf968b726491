"""How kernels are compiled, and the helpers that kernels in other files may call."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

Array = np.ndarray

# Elements per SIMD vector. LLVM splits vectors that are wider than the CPU's.
LANES = 16

_HELPERS_VERSION = zlib.crc32(Path(__file__).read_bytes())


class _OptionalCache(FunctionCache):
    """A full disk or a file of another user costs only the time to compile."""

    def load_overload(self, *args: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(*args)

    def save_overload(self, *args: Any) -> None:
        with suppress(OSError):
            super().save_overload(*args)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles on first call, releases the GIL, and caches on disk where a folder is writable."""
    # Numba's cache watches only the kernel's own file, so this file's checksum joins its name.
    function.__qualname__ += f"_{_HELPERS_VERSION:08x}"
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    compiled = njit(**options)(function)
    with suppress(RuntimeError):
        compiled._cache = _OptionalCache(function)  # All that `cache=True` does.
    return compiled


def has_wide_registers(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """Emits a SIMD vector that holds `value` in every lane."""
    int32 = ir.IntType(32)
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, int32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(int32, lanes)(None))


def row_address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any) -> tuple[Any, Any]:
    array = context.make_array(kind)(context, builder, matrix)
    width = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.mul(row, width)]), width


def emit_prefetch(builder: Any, address: Any) -> None:
    int32 = ir.IntType(32)
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    for_reading, keep_in_cache, is_data = int32(0), int32(3), int32(1)
    pointer = builder.bitcast(address, cgutils.voidptr_t)
    builder.call(function, [pointer, for_reading, keep_in_cache, is_data])


@intrinsic
def prefetch(typing_context: Any, array: Any, position: Any) -> Any:
    """Starts loading the element at a flat position of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        emit_prefetch(builder, builder.gep(data, [args[1]]))

    return types.void(array, types.int64), generate


@intrinsic
def prefetch_row(typing_context: Any, x: Any, i: Any) -> Any:
    """Starts loading a row of a contiguous matrix."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row, width = row_address(context, builder, x, args[0], args[1])
        with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (k, _):
            emit_prefetch(builder, builder.gep(row, [k]))

    return types.void(x, types.int64), generate


@intrinsic
def random_bits(typing_context: Any, key: Any, counter: Any) -> Any:
    """Output number `counter` of the SplitMix64 generator seeded with `key`, as uint64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        offset = builder.mul(builder.add(args[1], word(1)), word(0x9E3779B97F4A7C15))
        bits = builder.add(args[0], offset)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, word(shift))), word(factor))
        return builder.xor(bits, builder.lshr(bits, word(31)))

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def below(typing_context: Any, bits: Any, bound: Any) -> Any:
    """Maps 64 random bits to an int64 in [0, bound). The high bits decide it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.int64(types.uint64, types.int64), generate
