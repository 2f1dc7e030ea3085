"""Graded values times dense weights.

Integers of 16 bits are multiplied two sources at a time, which x86 does in one instruction: twice
what BLAS gets from floats, and exact. The IR is portable to any processor.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from neurocomp.backends.cpu.memory import aligned, padded
from neurocomp.backends.cpu.simd import I16, I32, I64, counting, shuffled, splat, vector_at
from neurocomp.jit import cached

COLUMNS = 16  # of `add_scaled_rows`; more than twice that would not fit in AVX2's registers

_PANEL, _TILE_ROWS, _BLOCK_ROWS = 16, 4, 32  # a tile's sums fit in registers, a block in the cache


def _pair_products(builder: Any, weights: Any, values: Any, at: Any) -> Any:
    """`weights` alternate between two sources, whose values are at `values[at:at + 2]`."""
    lanes = weights.type.count
    pair = builder.load(builder.bitcast(builder.gep(values, [at]), I32.as_pointer()), align=1)
    factors = builder.bitcast(splat(builder, pair, lanes // 2), weights.type)
    wide = builder.mul(*(builder.sext(v, ir.VectorType(I32, lanes)) for v in (weights, factors)))
    return builder.add(*(shuffled(builder, wide, wide, range(k, lanes, 2)) for k in (0, 1)))


@intrinsic
def _multiply_tile(
    _context: Any, sums: Any, values: Any, panel: Any, column: Any, left: Any, right: Any
) -> Any:
    """The first rows of `values` times a panel, shifted, into `sums` from `column` on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target, source, weights = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], args, strict=False)
        )
        vector, stored = ir.VectorType(I32, _PANEL), ir.VectorType(I16, 2 * _PANEL)
        width, depth = (builder.extract_value(array.shape, 1) for array in (target, source))
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_TILE_ROWS)]
        with counting(builder, I64(0), depth, 2, unrolled=4) as k:
            place = vector_at(builder, weights.data, builder.mul(k, I64(_PANEL)), stored)
            pairs = builder.load(place, align=1)
            for row, total in enumerate(totals):
                at = builder.add(builder.mul(depth, I64(row)), k)
                product = _pair_products(builder, pairs, source.data, at)
                builder.store(builder.add(builder.load(total), product), total)
        for row, total in enumerate(totals):
            result = builder.shl(builder.load(total), splat(builder, args[4], _PANEL))
            result = builder.ashr(result, splat(builder, args[5], _PANEL))
            at = builder.add(builder.mul(width, I64(row)), args[3])
            builder.store(result, vector_at(builder, target.data, at, vector), align=1)

    return types.void(sums, values, panel, types.intp, types.int32, types.int32), build


@cached
@njit(nogil=True, _nrt=False)
def _multiply(
    sums: np.ndarray,
    values: np.ndarray,
    block: np.ndarray,
    panels: np.ndarray,
    left: int,
    right: int,
) -> None:
    for start in range(0, len(values), _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, len(values) - start)
        for row in range(rows):
            given, narrow = values[start + row], block[row]
            for i in range(min(given.size, narrow.size)):
                narrow[i] = np.int32(given[i])
        for number in range(len(panels)):
            for row in range(0, rows, _TILE_ROWS):
                _multiply_tile(
                    sums[start + row :], block[row:], panels[number], number * _PANEL, left, right
                )


def in_panels(weights: np.ndarray) -> np.ndarray:
    """From [target, source] to [panel, pair of sources, target in the panel, 2]."""
    targets, sources = weights.shape
    whole = np.pad(weights.astype(np.int16), [(0, -targets % _PANEL), (0, sources % 2)])
    parts = whole.reshape(-1, _PANEL, whole.shape[1] // 2, 2).swapaxes(1, 2)
    return aligned(parts)


def multiply(values: np.ndarray, panels: np.ndarray, left: int, right: int) -> np.ndarray:
    """Whole numbers that fit 16 bits, [rows, at least the sources], to shifted sums."""
    shape = len(values) + -len(values) % _TILE_ROWS, padded(len(panels) * _PANEL)
    sums, block = np.zeros(shape, np.int32), np.zeros((_BLOCK_ROWS, 2 * panels.shape[1]), np.int16)
    _multiply(sums, np.ascontiguousarray(values), block, panels, left, right)
    return sums[: len(values)]


def _row_adder(columns: int) -> Any:
    @intrinsic
    def add_scaled_rows(
        _context: Any, total: Any, weights: Any, rows: Any, amounts: Any, count: Any, column: Any
    ) -> Any:
        """Add `amounts[:count] @ weights[rows[:count]]` to some values of `total`, in registers.

        Amounts of 16 bits go in pairs, so after an odd `count` must come a row with the amount 0.
        """
        in_pairs, is_float = amounts.dtype.bitwidth == 16, isinstance(total.dtype, types.Float)

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            target, matrix, indices, factors = (
                context.make_array(kind)(context, builder, value)
                for kind, value in zip(signature.args[:4], args, strict=False)
            )
            stored, wide = (
                ir.VectorType(context.get_data_type(a.dtype), columns) for a in (weights, total)
            )
            add, times = (builder.fadd, builder.fmul) if is_float else (builder.add, builder.mul)

            def row(at: Any) -> Any:
                number = builder.zext(builder.load(builder.gep(indices.data, [at])), I64)
                offset = builder.add(
                    builder.mul(number, builder.extract_value(matrix.shape, 1)), args[5]
                )
                return builder.load(vector_at(builder, matrix.data, offset, stored), align=1)

            # x86 interleaves within each 128 bits, so the sums are kept in that order.
            order = list(range(columns))
            if in_pairs:
                order = [
                    k + h + g + j
                    for k in range(0, columns, 16)
                    for h in (0, 4)
                    for g in (0, 8)
                    for j in range(4)
                ]
            sums = cgutils.alloca_once_value(builder, wide(None))
            with counting(builder, I64(0), args[4], 1 + in_pairs) as p:
                if in_pairs:
                    lanes = (lane + side for lane in order for side in (0, columns))
                    pairs = shuffled(builder, row(p), row(builder.add(p, I64(1))), lanes)
                    product = _pair_products(builder, pairs, factors.data, p)
                else:
                    amount = splat(builder, builder.load(builder.gep(factors.data, [p])), columns)
                    product = times(amount, row(p) if is_float else builder.sext(row(p), wide))
                builder.store(add(builder.load(sums), product), sums)
            found = builder.load(sums)
            found = shuffled(builder, found, found, map(order.index, range(columns)))
            place = vector_at(builder, target.data, args[5], wide)
            builder.store(add(builder.load(place, align=1), found), place, align=1)

        return types.void(total, weights, rows, amounts, types.intp, types.intp), build

    return add_scaled_rows


add_scaled_rows, add_double_rows = _row_adder(COLUMNS), _row_adder(2 * COLUMNS)
