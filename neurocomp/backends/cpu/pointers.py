"""What a tape needs of raw addresses."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from neurocomp.backends.cpu.simd import I64

SIGNATURE = types.void(types.CPointer(types.int64), types.int64, types.int64)


@intrinsic(prefer_literal=True)
def array_at(_context: Any, words: Any, start: Any, axes: Any, dtype: Any) -> Any:
    """The array whose address is `words[start]`, with its shape in the words after that."""
    kind = types.Array(dtype.instance_type, axes.literal_value, "C")

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array, first = context.make_array(kind)(context, builder), builder.gep(args[0], [args[1]])
        address, *lengths = (
            builder.load(builder.gep(first, [I64(k)])) for k in range(1 + kind.ndim)
        )
        strides = [I64(kind.dtype.bitwidth // 8)]
        for length in lengths[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.inttoptr(address, array.data.type)
        populate_array(array, data, lengths, strides, strides[-1], meminfo=None)
        return array._getvalue()

    return kind(words, types.int64, axes, dtype), build


@intrinsic
def call_kernel(_context: Any, address: Any, words: Any, start: Any, t: Any, b: Any) -> Any:
    """Call the function of `SIGNATURE` at `address`, with the words from `start` on."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(words)(context, builder, args[1]).data, [args[2]])
        kind = ir.FunctionType(ir.VoidType(), [first.type, args[3].type, args[4].type])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [first, *args[3:]])

    return types.void(types.int64, words, types.int64, types.int64, types.int64), build
