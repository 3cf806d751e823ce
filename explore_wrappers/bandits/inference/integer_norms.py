"""|T v|² for a tile T of a matrix's rows and several vectors v, in 16-bit fixed point, for numba.

LLVM does not turn plain loops into register tiles of 16-bit multiply-adds. This kernel states the vector types, which
are portable.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from explore_wrappers.bandits.validation import Array

UNIT = 2**15 - 1  # 1.0 in 16-bit fixed point
TILE_ROWS = 16
VECTOR_COUNT = 4  # per iteration; with `TILE_ROWS`, the sums fill eight 256-bit registers
CACHE_LINE_BYTES = 64

_INT32, _FLOAT32 = ir.IntType(32), ir.FloatType()
_INPUT_TYPES = types.int16[:, :, :, ::1], types.intp, types.intp, types.int16[:, ::1], types.uint32[::1], types.intp


def allocate_tiles(matrix_count: int, size: int) -> Array:
    """Return int16 storage for square matrices, as (matrices, tiles, column pairs, `TILE_ROWS` pairs of values)."""
    shape = matrix_count, -(-size // TILE_ROWS), -(-size // 2), 2 * TILE_ROWS
    buffer = np.empty(2 * math.prod(shape) + CACHE_LINE_BYTES, np.uint8)  # aligned, so that no load spans two lines
    return np.ndarray(shape, np.int16, buffer, -buffer.ctypes.data % CACHE_LINE_BYTES)


def pack_tiles(matrices: Array) -> Array:
    """Quantise square matrices with values from -1 to 1, in the layout of `allocate_tiles`."""
    count, size, _ = matrices.shape
    padded = np.zeros((count, size + -size % TILE_ROWS, size + size % 2), np.int16)
    padded[:, :size, :size] = np.rint(matrices * UNIT)
    pairs = padded.view(np.int32)
    return pairs.reshape(count, -1, TILE_ROWS, pairs.shape[2]).mT.copy().view(np.int16)


def _type_norms(context: Any, out: Any, tiles: Any, matrix: Any, tile: Any, vectors: Any, rows: Any, count: Any) -> Any:
    """Write |T v|² into `out[:count]`, for T = `tiles[matrix, tile]` and each v in `vectors[rows[:count]]`.

    The matrix must be upper triangular, and T v must fit an int32. `vectors` has an even number of columns. `count` is
    rounded up to a multiple of `VECTOR_COUNT`, so `out` and `rows` must be valid up to that.
    """
    return types.void(types.float32[::1], *_INPUT_TYPES), _emit_norms


compute_squared_norms: Any = intrinsic(_type_norms)  # its callers omit `context`


def _emit_norms(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    out, tiles, matrix, tile, vectors, rows, count = (
        context.make_array(value_type)(context, builder, value) if isinstance(value_type, types.Array) else value
        for value_type, value in zip(signature.args, arguments, strict=True)
    )
    _, tile_count, pair_count, _ = cgutils.unpack_tuple(builder, tiles.shape)
    intp, pairs_type = count.type, ir.VectorType(ir.IntType(16), 2 * TILE_ROWS)
    sums_type = ir.VectorType(_INT32, TILE_ROWS)

    def select_lanes(lanes: Any, first: Any, second: Any = None) -> Any:
        mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
        return builder.shuffle_vector(first, second or first, mask)

    def get_row_pointer(array: Any, element_type: Any, row: Any) -> Any:
        return builder.gep(builder.bitcast(array.data, element_type.as_pointer()), [builder.mul(row, pair_count)])

    def widen(pairs: Any) -> Any:
        return builder.sext(builder.bitcast(pairs, pairs_type), ir.VectorType(_INT32, 2 * TILE_ROWS))

    def add_lanes(stride: int, *operands: Any) -> Any:
        """Concatenate `operands`, and add the lanes that are `stride` apart."""
        lanes = range(sum(operand.type.count for operand in operands))
        halves = ([lane for lane in lanes if lane // stride % 2 == half] for half in (0, 1))
        return builder.fadd(*(select_lanes(half, *operands) for half in halves))

    tile_pointer = get_row_pointer(tiles, pairs_type, builder.add(builder.mul(matrix, tile_count), tile))
    with cgutils.for_range_slice(builder, intp(0), count, intp(VECTOR_COUNT)) as (start, _):
        indices = (builder.load(builder.gep(rows.data, [builder.add(start, intp(i))])) for i in range(VECTOR_COUNT))
        pointers = [get_row_pointer(vectors, _INT32, builder.zext(index, intp)) for index in indices]
        sums = [cgutils.alloca_once_value(builder, sums_type(None)) for _ in pointers]
        with cgutils.for_range(builder, pair_count, builder.mul(tile, intp(TILE_ROWS // 2))) as pair:
            coefficients = widen(builder.load(builder.gep(tile_pointer, [pair.index]), align=2))
            for pointer, total in zip(pointers, sums, strict=True):
                values = builder.load(builder.gep(pointer, [pair.index]), align=2)
                repeated = select_lanes([0] * TILE_ROWS, builder.insert_element(sums_type(None), values, _INT32(0)))
                products = builder.mul(coefficients, widen(repeated))
                # Adding adjacent products makes one multiply-add instruction on x86.
                terms = builder.add(*(select_lanes(range(i, 2 * TILE_ROWS, 2), products) for i in (0, 1)))
                builder.store(builder.add(builder.load(total), terms), total)
        floats = [builder.sitofp(builder.load(total), ir.VectorType(_FLOAT32, TILE_ROWS)) for total in sums]
        squares = [add_lanes(8, builder.fmul(values, values)) for values in floats]
        norms = add_lanes(1, add_lanes(2, add_lanes(4, *squares[:2]), add_lanes(4, *squares[2:])))
        builder.store(norms, builder.bitcast(builder.gep(out.data, [start]), norms.type.as_pointer()), align=4)
