"""Expression nodes. Equal expressions are one object, so `is` compares them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

from pydantic_core import core_schema

from neurocomp.errors import NeurocompError, require
from neurocomp.expr.operations import OPERATIONS, Range

MAX_NODES = 2_000
_BITWISE = ("left_shift", "right_shift", "bitwise_and")


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """Build these with `symbol`, `const`, Python's operators and the functions below."""

    op: str  # "symbol", "const" or a key of OPERATIONS
    args: tuple[Expr, ...]
    range: Range
    name: str = ""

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

    def __lshift__(self, bits: int) -> Expr:
        return apply("left_shift", self, bits)

    def __rshift__(self, bits: int) -> Expr:
        return apply("right_shift", self, bits)

    def __and__(self, mask: int) -> Expr:
        return apply("bitwise_and", self, mask)

    def __gt__(self, other: Operand) -> Expr:
        return apply("greater", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return apply("greater", other, self)

    def __abs__(self) -> Expr:
        return apply("absolute", self)

    def __bool__(self) -> bool:
        raise NeurocompError("an expression has no truth value yet; use select(condition, a, b)")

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


def const(value: float) -> Expr:
    require(math.isfinite(value), f"a constant must be finite, not {value}")
    return _node("const", (), Range(value, value, real=isinstance(value, float)))


def apply(op: str, *operands: Operand) -> Expr:
    args = tuple(a if isinstance(a, Expr) else const(a) for a in operands)
    if op in _BITWISE:
        limit = 2**62 if op == "bitwise_and" else 62
        require(
            not any(a.range.real for a in args)
            and args[1].op == "const"
            and 0 <= args[1].range.low <= limit,
            f"{op} takes an integer and a constant from 0 to {limit}",
        )
    low, high = OPERATIONS[op].bounds(*(a.range for a in args))
    values = args[1:] if op == "where" else args
    real = op not in ("greater", "floor") and any(a.range.real for a in values)
    if low == high:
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


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Every node under `roots` once, arguments first."""
    done: dict[Expr, None] = {}
    stack = list(roots)[::-1]
    while stack:
        waiting = [a for a in stack[-1].args if a not in done]
        if waiting:
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)


def symbols_in(*roots: Expr) -> set[Expr]:
    return {node for node in walk(roots) if node.op == "symbol"}


def rewrite(root: Expr, replace: Callable[[Expr, tuple[Expr, ...]], Expr | None]) -> Expr:
    """Rebuild bottom up. `replace` gets a node and its new arguments; None keeps its operation."""
    new: dict[Expr, Expr] = {}
    for node in walk([root]):
        args = tuple(new[a] for a in node.args)
        replacement = replace(node, args)
        if replacement is None:
            replacement = apply(node.op, *args) if args else node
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
