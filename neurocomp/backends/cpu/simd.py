"""Vector operations that LLVM does not find by itself. The IR is portable to any processor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = 64  # spikes travel as one bit each, in words of this size

CACHE_LINE = 64
_PREFETCHED = 64  # after these, the processor has seen where a list is going
I16, I32, I64 = map(ir.IntType, (16, 32, 64))


def vector_at(builder: Any, data: Any, offset: Any, vector: Any) -> Any:
    pointer = builder.gep(data, [offset])
    return builder.bitcast(pointer, vector.as_pointer())


def splat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))


def keep_rolled(branch: Any, unrolled: int = 1) -> None:
    """For the branch that closes a loop. LLVM's own unrolling takes long to compile, and on short
    loops its remainder is one more branch to mispredict."""
    module = branch.parent.module
    hints = [module.add_metadata(["llvm.loop.disable_nonforced"])]
    hints += [module.add_metadata(["llvm.loop.unroll.count", I32(unrolled)])] * (unrolled > 1)
    loop = ir.MDValue(module, hints, name=str(len(module.metadata)))
    loop.operands = loop, *hints
    branch.set_metadata("llvm.loop", loop)


@contextmanager
def counting(
    builder: Any, start: Any, stop: Any, step: int = 1, unrolled: int = 1
) -> Iterator[Any]:
    with cgutils.for_range_slice(builder, start, stop, I64(step)) as (index, _):
        yield index
        last = builder.block
    keep_rolled(last.terminator, unrolled)


def shuffled(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    mask = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(mask)), mask))


@intrinsic
def differs(_context: Any, values: Any, start: Any, value: Any) -> Any:
    """A word with bit k set where `values[start + k] != value`, for a contiguous `values`."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array = context.make_array(values)(context, builder, args[0])
        vector = ir.VectorType(context.get_data_type(values.dtype), WORD)
        loaded = builder.load(vector_at(builder, array.data, args[1], vector), align=1)
        is_float = isinstance(values.dtype, types.Float)
        compare = builder.fcmp_unordered if is_float else builder.icmp_signed
        return builder.bitcast(compare("!=", loaded, splat(builder, args[2], WORD)), I64)

    return types.uint64(values, types.intp, values.dtype), build


@intrinsic
def lowest_bit(_context: Any, word: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.intp(types.uint64), build


@intrinsic
def count_bits(_context: Any, word: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.intp(types.uint64), build


@intrinsic
def store_positions(_context: Any, indices: Any, at: Any, bits: Any, first: Any) -> Any:
    """Write 8 numbers, which begin with `first` plus each set bit's position in the lowest byte."""
    rows = np.argsort(
        ~np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little"), kind="stable"
    )

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        target = context.make_array(indices)(context, builder, args[0]).data
        table = context.insert_const_bytes(
            builder.module, rows.astype(np.uint8).tobytes(), "positions"
        )
        offset = builder.shl(builder.and_(args[2], I64(255)), I64(3))
        found = builder.load(
            vector_at(builder, table, offset, ir.VectorType(ir.IntType(8), 8)), align=1
        )
        found = builder.add(builder.zext(found, ir.VectorType(I32, 8)), splat(builder, args[3], 8))
        builder.store(found, vector_at(builder, target, args[1], found.type), align=1)

    return types.void(indices, types.intp, types.uint64, types.int32), build


@intrinsic
def prefetch(_context: Any, values: Any, start: Any) -> Any:
    """Ask for the first `_PREFETCHED` values from `start` on. They need not exist."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        first = builder.gep(context.make_array(values)(context, builder, args[0]).data, [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for k in range(0, _PREFETCHED, 8 * CACHE_LINE // values.dtype.bitwidth):
            line = builder.bitcast(builder.gep(first, [I64(k)]), cgutils.voidptr_t)
            builder.call(function, [line, I32(0), I32(3), I32(1)])  # to read, and keep, as data

    return types.void(values, types.intp), build


RUN_BYTES = 64  # `add_scaled` works in vectors of this size


@intrinsic
def add_scaled(
    _context: Any, total: Any, at: Any, values: Any, start: Any, length: Any, factor: Any
) -> Any:
    """`total[at:][:length] += factor * values.flat[start:][:length]`, in whole vectors."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        target = context.make_array(total)(context, builder, args[0]).data
        source = context.make_array(values)(context, builder, args[2]).data
        lanes = 8 * RUN_BYTES // total.dtype.bitwidth
        vector = ir.VectorType(context.get_data_type(total.dtype), lanes)
        is_float = isinstance(total.dtype, types.Float)
        add, times = (builder.fadd, builder.fmul) if is_float else (builder.add, builder.mul)
        factors = splat(builder, args[5], lanes)
        with counting(builder, I64(0), args[4], lanes) as k:
            place = vector_at(builder, target, builder.add(args[1], k), vector)
            part = builder.load(
                vector_at(builder, source, builder.add(args[3], k), vector), align=1
            )
            builder.store(add(builder.load(place, align=1), times(part, factors)), place, align=1)

    assert total.dtype == values.dtype
    return types.void(total, types.intp, values, types.intp, types.intp, total.dtype), build
