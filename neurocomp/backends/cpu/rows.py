"""Spikes times dense weights: each adds a contiguous row to a sum that stays in registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from neurocomp.backends.cpu.memory import by_source
from neurocomp.backends.cpu.simd import I16, I32, I64, WORD, counting, shuffled, splat, vector_at

# An int16 sum holds this many rows of weights, which are at most 256 in magnitude.
_ROWS_PER_SUM = 127
_HALF = WORD // 2


def in_bytes(weights: np.ndarray, lowest: int) -> np.ndarray:
    """From [target, source] to rows of `weights - lowest`, which must fit a byte.

    Two targets share 16 bits, and are added at once. They are half a word of targets apart.
    """
    rows = by_source(weights, np.uint8)
    rows -= np.array(lowest).astype(np.uint8)
    rows[:] = rows.reshape(len(rows), -1, 2, _HALF).swapaxes(2, 3).reshape(rows.shape)
    return rows


def _tile_adder(lanes: int) -> Any:
    @intrinsic
    def add_tile(
        _context: Any, total: Any, weights: Any, rows: Any, count: Any, column: Any, form: Any
    ) -> Any:
        """Add the sum of `weights[rows[:count]]` to `lanes` values of `total`, from `column` on.

        `form` has the `lowest` of weights in bytes, and a left shift. Floats need neither.
        """
        is_float, is_paired = isinstance(total.dtype, types.Float), weights.dtype == types.uint8

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            target, matrix, indices = (
                context.make_array(kind)(context, builder, value)
                for kind, value in zip(signature.args[:3], args, strict=False)
            )
            n_rows, first_column = args[3:5]
            width = builder.extract_value(matrix.shape, 1)
            wide = ir.VectorType(context.get_data_type(total.dtype), lanes)
            stored = wide if is_float else ir.VectorType(I16, lanes // (1 + is_paired))
            add = builder.fadd if is_float else builder.add

            def add_to(place: Any, value: Any) -> None:
                builder.store(add(builder.load(place, align=1), value), place, align=1)

            lowest, left = cgutils.unpack_tuple(builder, args[5])
            part, high = (cgutils.alloca_once(builder, stored) for _ in range(2))
            most = 2**31 if is_float else _ROWS_PER_SUM
            with counting(builder, I64(0), n_rows, most) as at:
                builder.store(stored(None), part)
                builder.store(stored(None), high)
                eight = splat(builder, I16(8), stored.count)
                end = builder.add(at, I64(most))
                end = builder.select(builder.icmp_signed("<", end, n_rows), end, n_rows)
                with counting(builder, at, end, unrolled=4) as p:
                    row = builder.zext(builder.load(builder.gep(indices.data, [p])), I64)
                    offset = builder.add(builder.mul(row, width), first_column)
                    tile = builder.load(vector_at(builder, matrix.data, offset, stored), align=1)
                    add_to(part, tile)
                    if is_paired:
                        add_to(high, builder.lshr(tile, eight))
                found = builder.load(part)
                if is_paired:
                    low = builder.sub(found, builder.shl(builder.load(high), eight))
                    order = np.arange(lanes).reshape(2, -1, _HALF).swapaxes(0, 1).ravel().tolist()
                    base = builder.trunc(builder.mul(builder.sub(end, at), lowest), I16)
                    found = shuffled(builder, low, builder.load(high), order)
                    found = builder.add(found, splat(builder, base, lanes))
                if not is_float:
                    shift = splat(builder, builder.trunc(left, I32), lanes)
                    found = builder.shl(builder.sext(found, wide), shift)
                add_to(vector_at(builder, target.data, first_column, wide), found)

        return types.void(total, weights, rows, types.intp, types.intp, form), build

    return add_tile


add_tile, add_double_tile = _tile_adder(WORD), _tile_adder(2 * WORD)
