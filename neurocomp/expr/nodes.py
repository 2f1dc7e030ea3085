"""Expression nodes. Equal expressions are one object, so `is` compares them."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

from pydantic_core import core_schema

from neurocomp.errors import NeurocompError, require
from neurocomp.expr.operations import FUNCTIONS, OPERATIONS, Range

MAX_NODES = 2_000
_LONGEST_PRODUCT = 16
BITWISE = ("left_shift", "right_shift", "bitwise_and")


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """Build these with `symbol`, `const`, Python's operators and the functions below."""

    op: str  # "symbol", "const" or a key of OPERATIONS
    args: tuple[Expr, ...]
    range: Range
    name: str = ""

    __array_ufunc__ = None  # numpy's numbers then leave the operators to us

    def __add__(self, other: Operand) -> Expr:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return apply("multiply", other, self)

    def __neg__(self) -> Expr:
        return apply("multiply", -1, self)

    def __truediv__(self, other: Operand) -> Expr:
        divisor = as_expr(other)
        require(not divisor.is_const(0), "division by zero")
        if divisor.op == "const":
            return (1 / divisor.range.low) * self
        return apply("divide", self, divisor)

    def __rtruediv__(self, other: Operand) -> Expr:
        return as_expr(other) / self

    def __pow__(self, exponent: float) -> Expr:
        """A fractional power of a negative number is 0."""
        require(isinstance(exponent, Real), "an exponent must be a number; for 2**x use exp")
        if exponent < 0:
            return 1 / self**-exponent
        if exponent in range(_LONGEST_PRODUCT + 1):
            return math.prod([self] * int(exponent), start=const(1))
        require(exponent % 1, f"a whole exponent can be at most {_LONGEST_PRODUCT}")
        return apply("power", self if self.range.low >= 0 else maximum(self, 0), exponent)

    def __lshift__(self, bits: int) -> Expr:
        return apply("left_shift", self, bits)

    def __rshift__(self, bits: int) -> Expr:
        return apply("right_shift", self, bits)

    def __and__(self, other: Expr | int) -> Expr:
        """Of two conditions, or of an integer and a mask."""
        if isinstance(other, Expr):
            return _condition(self) * _condition(other)
        return apply("bitwise_and", self, other)

    def __or__(self, other: Expr) -> Expr:
        return maximum(_condition(self), _condition(as_expr(other)))

    def __invert__(self) -> Expr:
        return 1 - _condition(self)

    def __gt__(self, other: Operand) -> Expr:
        return apply("greater", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return apply("greater", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return ~(self < other)

    def __le__(self, other: Operand) -> Expr:
        return ~(self > other)

    def __abs__(self) -> Expr:
        return apply("absolute", self)

    def __bool__(self) -> bool:
        raise NeurocompError(
            "an expression has no truth value yet. For if, max, min, and, or and not, use select, "
            "maximum and minimum from nc.expr, and the operators &, | and ~."
        )

    def __float__(self) -> float:
        require(self.op == "const", "an expression has no value yet; use nc.expr's exp and log")
        return float(self.range.low)

    def is_const(self, value: float) -> bool:
        return self.op == "const" and self.range.low == value

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies of a torch model copy its rule, which must stay the same object.
        return from_rows, (to_rows(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            from_rows,
            core_schema.list_schema(core_schema.list_schema(), min_length=1, max_length=MAX_NODES),
            serialization=core_schema.plain_serializer_function_ser_schema(to_rows),
        )


Operand = Expr | float

_nodes: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()
_nodes_lock = Lock()


def _node(op: str, args: tuple[Expr, ...], bounds: Range, name: str = "") -> Expr:
    require(bounds.real or bounds.fits(64), f"an integer {op} can exceed 64 bits")
    number = float if bounds.real else int
    bounds = Range(number(bounds.low), number(bounds.high), bounds.real)
    with _nodes_lock:
        return _nodes.setdefault((op, args, bounds, name), Expr(op, args, bounds, name))


def symbol(name: str, bounds: Range | None = None) -> Expr:
    """A named value: any real number, unless `bounds` says otherwise."""
    bounds = bounds or Range()
    require(bounds.low <= bounds.high, f"the range of {name!r} is empty")
    return _node("symbol", (), bounds, name)


def integer(name: str, low: int, high: int) -> Expr:
    return symbol(name, Range(low, high, real=False))


def const(value: float) -> Expr:
    if isinstance(value, bool) or not isinstance(value, Real):
        hint = " Expressions compare with <, >, <= and >=, not ==." * isinstance(value, bool)
        raise NeurocompError(f"expected a number or an expression, not {value!r:.60}.{hint}")
    require(math.isfinite(value), f"a constant must be finite, not {value}")
    return _node("const", (), Range(value, value, real=not isinstance(value, Integral)))


def as_expr(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else const(value)


def _condition(value: Expr) -> Expr:
    require(value.range.is_binary, "&, | and ~ take spikes and comparisons; put each in brackets")
    return value


def apply(op: str, *operands: Operand) -> Expr:
    args = tuple(map(as_expr, operands))
    if op in BITWISE:
        limit = 2**62 if op == "bitwise_and" else 62
        require(
            not any(a.range.real for a in args)
            and args[1].op == "const"
            and 0 <= args[1].range.low <= limit,
            f"{op} takes an integer and a constant from 0 to {limit}",
        )
    low, high = OPERATIONS[op].bounds(*(a.range for a in args))
    values = args[1:] if op == "where" else args
    real = op in FUNCTIONS or (op not in ("greater", "floor") and any(a.range.real for a in values))
    if low == high and math.isfinite(low):
        return const(float(low) if real else int(low))
    shorter = _shortcut(op, args)
    return _node(op, args, Range(low, high, real)) if shorter is None else shorter


def _shortcut(op: str, args: tuple[Expr, ...]) -> Expr | None:
    """Drop operations that do nothing. Never reorder: that would change the rounding."""
    first, last = args[0], args[-1]
    if op == "where" and first.op == "const":
        return last if first.is_const(0) else args[1]
    if op in ("add", "subtract", "left_shift", "right_shift") and last.is_const(0):
        return first
    if op == "add" and first.is_const(0):
        return last
    if op == "multiply":
        for one, other in ((first, last), (last, first)):
            if one.is_const(0):
                return one
            if one.is_const(1) and (other.range.real or not one.range.real):
                return other
    return None


def assumed(value: Expr, largest: int) -> Expr:
    """An integer whose magnitude the caller checks, with the narrower range that follows."""
    low, high = max(value.range.low, -largest), min(value.range.high, largest)
    return _node("add", (value, const(0)), Range(low, high, real=False)) if low < high else value


def select(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    return apply("where", condition, if_true, if_false)


def minimum(a: Operand, b: Operand) -> Expr:
    return apply("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Expr:
    return apply("maximum", a, b)


def clip(value: Operand, low: Operand, high: Operand) -> Expr:
    return minimum(maximum(value, low), high)


def floor(value: Expr) -> Expr:
    return apply("floor", value)


def exp(value: Operand) -> Expr:
    return apply("exp", value)


def log(value: Operand) -> Expr:
    return apply("log", value)


def sigmoid(value: Expr) -> Expr:
    # In this form every part stays between 0 and 2, as a chip's integers need.
    small = exp(-abs(value))
    return select(value > 0, 1, small) / (1 + small)


def walk(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """Every node under `roots` once, arguments first. It does not look under those `known`."""
    done: dict[Expr, None] = {}
    stack = list(roots)[::-1]
    while stack:
        waiting = [] if stack[-1] in known else [a for a in stack[-1].args if a not in done]
        if waiting:
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)


def symbols_in(*roots: Expr) -> set[Expr]:
    return {node for node in walk(roots) if node.op == "symbol"}


def largest_parts(roots: Iterable[Expr], accepts: Callable[[Expr], bool]) -> list[Expr]:
    """The accepted nodes that can be reached without passing through another."""
    roots = list(roots)
    reached, parts = set(roots), []
    for node in reversed(walk(roots)):
        if node in reached and accepts(node):
            parts.append(node)
        elif node in reached:
            reached.update(node.args)
    return parts[::-1]


def rewrite(root: Expr, replace: Callable[[Expr, tuple[Expr, ...]], Expr | None]) -> Expr:
    """Rebuild bottom up. `replace` gets a node and its new arguments; None keeps its operation."""
    new: dict[Expr, Expr] = {}
    for node in walk([root]):
        args = tuple(new[a] for a in node.args)
        replacement = replace(node, args)
        if replacement is None:
            replacement = node if args == node.args else apply(node.op, *args)
        new[node] = replacement
    return new[root]


def substitute(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    return rewrite(root, lambda node, _args: replacements.get(node))


def to_rows(root: Expr) -> list[list[Any]]:
    """A JSON form: one row a node, with arguments as the numbers of earlier rows."""
    number = {node: index for index, node in enumerate(walk([root]))}

    def row(node: Expr) -> list[Any]:
        bounds = node.range
        if node.op == "symbol":
            limits = [v if math.isfinite(v) else None for v in (bounds.low, bounds.high)]
            return ["symbol", node.name, "real" if bounds.real else "integer", *limits]
        if node.op == "const":
            return ["const", bounds.low]
        return [node.op, *(number[a] for a in node.args)]

    return [row(node) for node in number]


def from_rows(rows: list[list[Any]]) -> Expr:
    nodes: dict[int, Expr] = {}
    for index, (op, *fields) in enumerate(rows):
        if op == "symbol":
            name, kind, low, high = fields
            low, high = -math.inf if low is None else low, math.inf if high is None else high
            nodes[index] = symbol(str(name), Range(low, high, real=kind == "real"))
        elif op == "const":
            nodes[index] = const(*fields)
        else:
            require(op in OPERATIONS, f"unknown operation {op!r} in an expression")
            nodes[index] = apply(op, *(nodes[field] for field in fields))
    return nodes[len(rows) - 1]
