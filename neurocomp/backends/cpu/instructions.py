"""Arithmetic in LLVM's instructions, on scalars and vectors alike. The IR suits any processor."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from neurocomp.backends.cpu.simd import I32, I64, splat

TYPES = {"int32": I32, "int64": I64, "float32": ir.FloatType(), "float64": ir.DoubleType()}

# By the name of Python's operator or function: the instruction for integers, and for floats.
_PLAIN = {
    "Add": ("add", "fadd"),
    "Sub": ("sub", "fsub"),
    "Mult": ("mul", "fmul"),
    "Div": ("", "fdiv"),
    "LShift": ("shl", ""),
    "BitAnd": ("and_", ""),
}
_COMPARISONS = {"Gt": ">", "Lt": "<", "Eq": "==", "NotEq": "!="}
_FUNCTIONS = {"floor": "floor", "exp": "exp", "log": "log", "Pow": "pow", "abs": "fabs"}


def element(value: Any) -> Any:
    return getattr(value.type, "element", value.type)


def is_float(kind: Any) -> bool:
    return not isinstance(kind, ir.IntType)


def _bits(kind: Any) -> int:
    return int(getattr(kind, "width", 64 if isinstance(kind, ir.DoubleType) else 32))


def _shaped(kind: Any, like: Any) -> Any:
    return ir.VectorType(kind, like.type.count) if isinstance(like.type, ir.VectorType) else kind


def constant(number: float, like: Any) -> Any:
    scalar = element(like)(number)
    return like.type([scalar] * like.type.count) if like.type != scalar.type else scalar


def cast(builder: Any, value: Any, kind: Any) -> Any:
    """Integers are signed, but for the single bit of a comparison."""
    old, new = element(value), _shaped(kind, value)
    if old == kind:
        return value
    is_bit, grows = old == ir.IntType(1), _bits(kind) > _bits(old)
    if is_float(old):
        name = "fptosi" if not is_float(kind) else "fpext" if grows else "fptrunc"
    elif is_float(kind):
        name = "uitofp" if is_bit else "sitofp"
    else:
        name = "zext" if is_bit else "sext" if grows else "trunc"
    return getattr(builder, name)(value, new)


def alike(builder: Any, values: list[Any], least: Any = I32) -> list[Any]:
    """In the widest of their types and the integer `least`, and as vectors if any is one."""
    kind = max([least, *map(element, values)], key=lambda kind: (is_float(kind), _bits(kind)))
    lanes = max(getattr(value.type, "count", 0) for value in values)
    return [spread(builder, cast(builder, value, kind), lanes) for value in values]


def spread(builder: Any, value: Any, lanes: int) -> Any:
    return splat(builder, value, lanes) if lanes and element(value) == value.type else value


def is_true(builder: Any, value: Any) -> Any:
    return operate(builder, "NotEq", [value, I32(0)])


def operate(builder: Any, name: str, operands: list[Any], least: Any = I32) -> Any:
    if name == "IfExp":
        condition, *cases = operands
        lanes = getattr(condition.type, "count", 0)
        cases = [spread(builder, case, lanes) for case in alike(builder, cases, least)]
        return builder.select(is_true(builder, condition), *cases)
    if name == "hashed":
        return _hashed(builder, *alike(builder, [cast(builder, x, I32) for x in operands]))
    if name == "shifted":
        value, left, right = operands[0], *(cast(builder, x, I32) for x in operands[1:])
        if is_float(element(value)):
            return value
        return operate(builder, "RShift", [operate(builder, "LShift", [value, left]), right])
    values = alike(builder, operands, least)
    first, last, in_floats = values[0], values[-1], is_float(element(values[0]))
    if name in _PLAIN:
        return getattr(builder, _PLAIN[name][in_floats])(*values)
    if name in _COMPARISONS:
        compare = builder.fcmp_unordered if name == "NotEq" else builder.fcmp_ordered
        return (compare if in_floats else builder.icmp_signed)(_COMPARISONS[name], *values)
    if name in ("min", "max"):  # as Python's, they keep a NaN that comes first
        is_better = operate(builder, "Lt" if name == "min" else "Gt", [last, first])
        return builder.select(is_better, last, first)
    if name == "RShift":  # LLVM leaves a shift past the last bit undefined
        most = constant(_bits(element(first)) - 1, first)
        return builder.ashr(first, operate(builder, "min", [last, most]))
    if not in_floats and name in ("abs", "floor"):
        negated = builder.sub(constant(0, first), first)
        return first if name == "floor" else operate(builder, "max", [first, negated])
    suffix = f"v{first.type.count}" if isinstance(first.type, ir.VectorType) else ""
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(first.type, [value.type for value in values]),
        f"llvm.{_FUNCTIONS[name]}.{suffix}f{_bits(element(first))}",
    )
    return builder.call(function, values)


def _hashed(builder: Any, key: Any, place: Any) -> Any:
    """24 random bits. The factors are those of Wellons's hash prospector."""
    x = builder.add(builder.mul(place, constant(0x9E3779B9, place)), key)
    for shift, factor in ((16, 0x21F0AAAD), (15, 0x735A2D97), (15, 1)):
        x = builder.mul(builder.xor(x, builder.lshr(x, constant(shift, x))), constant(factor, x))
    return builder.lshr(x, constant(8, x))
