"""What a tape needs of raw addresses."""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

SIGNATURE = types.void(types.CPointer(types.int64), types.int64, types.int64)

# For functions that only kernels call. They allocate nothing, so they count no references.
inlined = njit(
    _nrt=False,
    forceinline=True,
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


@intrinsic
def assume_no_overlap(_context: Any) -> Any:
    """Of the calling function's arrays. Otherwise each call would test every pair of them."""

    def build(_context: Any, builder: Any, _signature: Any, _args: Any) -> None:
        for argument in builder.function.args:
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")

    return types.void(), build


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
