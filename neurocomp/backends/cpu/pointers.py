"""The two uses of raw addresses that a tape needs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

SIGNATURE = types.void(types.CPointer(types.int64), types.int64, types.int64)


@intrinsic
def array_at(_context: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """Numba's own `carray` cannot be used where reference counting is off."""
    kind = types.Array(dtype.instance_type, len(shape), "C")

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        lengths = cgutils.unpack_tuple(builder, args[1])
        strides = [context.get_constant(types.intp, kind.dtype.bitwidth // 8)]
        for length in lengths[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.inttoptr(args[0], array.data.type)
        populate_array(array, data, lengths, strides, strides[-1], meminfo=None)
        return array._getvalue()

    return kind(types.int64, shape, dtype), build


@intrinsic
def call_kernel(_context: Any, address: Any, words: Any, start: Any, t: Any, b: Any) -> Any:
    """Call the function of `SIGNATURE` at `address`, with the words from `start` on."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(words)(context, builder, args[1]).data, [args[2]])
        kind = ir.FunctionType(ir.VoidType(), [first.type, args[3].type, args[4].type])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [first, *args[3:]])

    return types.void(types.int64, words, types.int64, types.int64, types.int64), build
