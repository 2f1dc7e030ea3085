"""Builds one of the loops that `loops.py` describes.

What does not depend on the counter is worked out before the loop. An index that follows the counter
reads or writes a whole vector; any other is worked out for each lane.
"""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from neurocomp.backends.cpu.instructions import (
    TYPES,
    alike,
    cast,
    element,
    is_float,
    is_true,
    operate,
    spread,
)
from neurocomp.backends.cpu.simd import I32, I64, keep_rolled, shuffled, splat

LANES = 16 if "+avx512bw" in get_host_cpu_features() else 8  # of 32 bits in a register

# Does a statement's store, given the number of lanes that count if that is not all of them.
_Store = Callable[[Any], None]


def _operation(node: ast.expr) -> tuple[str, list[ast.expr]]:
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return type(op).__name__, [left, right]
        case ast.IfExp(test, body, orelse):
            return "IfExp", [test, body, orelse]
        case ast.Call(ast.Name(name), args):
            return name, args
    raise NotImplementedError(ast.unparse(node))


def carried_name(statement: ast.stmt) -> str | None:
    """The name that it adds to, or of which it keeps the least or the largest."""
    match statement:
        case ast.AugAssign(ast.Name(name)):
            return name
        case ast.Assign([ast.Name(name)], ast.Call(_, [ast.Name(first), _])) if name == first:
            return name
    return None


class VectorLoop:
    def __init__(
        self,
        loop: Any,
        lanes: int,
        context: Any,
        builder: Any,
        outside: Mapping[str, tuple[Any, Any]],
    ) -> None:
        """`outside` has the Numba type and the value of each name that the loop does not assign."""
        self._lanes, self._context, self._outside = lanes, context, outside
        self._builder, self._before = builder, ir.IRBuilder(builder.block)
        self._numbers = ir.VectorType(I32, lanes)([*map(I32, range(lanes))])
        self._defined: dict[str, ast.expr] = {}
        self._varying, self._effects, self._exits = set[str](), [], []
        self._known: dict[tuple[str, int | None], Any] = {}
        # First, since they may name the counter as an earlier loop left it.
        self._start, self._stop = (cast(self._before, self._value(x), I64) for x in loop.iter.args)
        self._varying, self._known = {loop.target.id}, {}
        for statement in loop.body:
            match statement:
                case ast.Assign([ast.Name(name)], value) if not carried_name(statement):
                    self._defined[name] = value
                    self._varying |= {name} if self._varies(value) else set()
                case ast.If(condition, [ast.Break()]):
                    self._exits.append(condition)
                case _:
                    self._effects.append(statement)
        self._results: list[Callable[[], Any]] = []

    def emit(self) -> list[Any]:
        """Returns the values of the carried names."""
        builder, start = self._builder, self._start
        body, whole, tail, done = (builder.append_basic_block() for _ in range(4))
        builder.position_at_end(body)
        self._at = builder.phi(I64)
        stores = [self._effect(statement) for statement in self._effects]
        left = builder.sub(self._stop, self._at)
        if self._exits:
            stops = reduce(builder.or_, (self._bits(self._value(each)) for each in self._exits))
            going = builder.append_basic_block()
            builder.cbranch(is_true(builder, stops), done, going).set_weights([1, 999])
            builder.position_at_end(going)
        is_whole = builder.icmp_signed(">=", left, I64(self._lanes))
        builder.cbranch(is_whole, whole, tail).set_weights([15, 1])

        builder.position_at_end(whole)
        for store in stores:
            store(None)
        following = builder.add(self._at, I64(self._lanes))
        keep_rolled(builder.cbranch(builder.icmp_signed("<", following, self._stop), body, done))
        self._at.add_incoming(start, self._before.block)
        self._at.add_incoming(following, whole)

        builder.position_at_end(tail)
        for store in stores if self._lanes > 1 else ():
            store(builder.trunc(left, I32))
        builder.branch(done)

        self._before.cbranch(self._before.icmp_signed("<", start, self._stop), body, done)
        builder.position_at_end(done)
        reached = builder.phi(I64)
        for block in (self._before.block, whole, tail):
            reached.add_incoming(self._stop, block)
        if self._exits:
            reached.add_incoming(self._at, body)
        return [result() for result in self._results] + [reached] * bool(self._exits)

    def _varies(self, node: ast.expr) -> bool:
        return any(isinstance(x, ast.Name) and x.id in self._varying for x in ast.walk(node))

    def _is_consecutive(self, index: ast.expr) -> bool:
        match index:
            case ast.Name(name) if name in self._varying:
                return name not in self._defined or self._is_consecutive(self._defined[name])
            case ast.BinOp(left, ast.Add() | ast.BitAnd(), right):
                moving = [side for side in (left, right) if self._varies(side)]
                return len(moving) == 1 and self._is_consecutive(moving[0])
        return False

    def _value(self, node: ast.expr, lane: int | None = None, least: Any = I32) -> Any:
        """A scalar if it does not vary or a `lane` is named, and otherwise a vector."""
        builder, lane = (self._builder, lane) if self._varies(node) else (self._before, None)
        match node:
            case ast.Constant() | ast.UnaryOp():
                number = ast.literal_eval(node)
                whole = I32 if abs(number) < 2**31 else I64
                return (TYPES["float64"] if isinstance(number, float) else whole)(number)
            case ast.Name(name):
                if (name, lane) not in self._known:
                    self._known[name, lane] = self._named(name, lane)
                return self._known[name, lane]
            case ast.Attribute(ast.Name(name), "size"):
                return self._array(name).nitems
            case ast.Subscript(ast.Attribute(ast.Name(name), "shape"), ast.Constant(axis)):
                return builder.extract_value(self._array(name).shape, axis)
            case ast.Subscript():
                return self._load(builder, node, lane)
        name, operands = _operation(node)
        if kind := TYPES.get(name):
            value = self._value(operands[0], lane, I32 if is_float(kind) else kind)
            return cast(builder, value, kind)
        return operate(builder, name, [self._value(x, lane) for x in operands], least)

    def _named(self, name: str, lane: int | None) -> Any:
        builder = self._builder
        if name in self._defined:
            return self._value(self._defined[name], lane)
        if name not in self._varying:
            return _signed(self._before, *self._outside[name])
        if lane is None:
            first = splat(builder, builder.trunc(self._at, I32), self._lanes)
            return builder.add(first, self._numbers)
        # Past the end it repeats its last value, so that what is indexed by it stays in bounds.
        ends = builder.add(self._at, I64(lane)), self._before.sub(self._stop, I64(1))
        return operate(builder, "min", list(ends)) if lane else self._at

    def _array(self, name: str) -> Any:
        kind, value = self._outside[name]
        return self._context.make_array(kind)(self._context, self._before, value)

    def _pointer(self, builder: Any, place: Any, lane: int | None, in_bits: bool = False) -> Any:
        if lane and self._is_run(place):
            return builder.gep(self._pointer(builder, place, 0), [I64(lane)])
        array = self._array(place.value.id)
        *outer, last = (cast(builder, self._value(x, lane), I64) for x in _indices(place))
        offset, lengths = I64(0), cgutils.unpack_tuple(self._before, array.shape)
        for index, length in zip(outer, lengths[1:], strict=True):
            offset = builder.mul(builder.add(offset, index), length)
        row = builder.gep(array.data, [offset])
        if in_bits:
            row, last = builder.bitcast(row, cgutils.voidptr_t), builder.lshr(last, I64(3))
        return builder.gep(row, [last])

    def _dtype(self, place: Any) -> Any:
        return self._outside[place.value.id][0].dtype

    def _is_run(self, place: ast.Subscript) -> bool:
        *outer, last = _indices(place)
        return self._is_consecutive(last) and not any(map(self._varies, outer))

    def _vector(self, place: ast.Subscript) -> Any:
        return ir.VectorType(self._context.get_data_type(self._dtype(place)), self._lanes)

    def _load(self, builder: Any, place: ast.Subscript, lane: int | None) -> Any:
        vector = self._vector(place)
        if lane is not None or builder is self._before:
            value = builder.load(self._pointer(builder, place, lane))
            return _signed(builder, self._dtype(place), value)
        if self._is_run(place):
            pointer = builder.bitcast(self._pointer(builder, place, 0), vector.as_pointer())
            return builder.load(pointer, align=1)
        value = vector(ir.Undefined)
        for each in range(self._lanes):
            found = builder.load(self._pointer(builder, place, each))
            value = builder.insert_element(value, found, I32(each))
        return value

    def _effect(self, statement: Any) -> _Store:
        """Computes all that its store needs, so that no store comes before a load."""
        is_sum = isinstance(statement, ast.AugAssign)
        if name := carried_name(statement):
            how, (*_, term) = ("Add", [statement.value]) if is_sum else _operation(statement.value)
            return self._reduction(name, how, self._value(term))
        builder, place = self._builder, statement.target if is_sum else statement.targets[0]
        value = spread(builder, self._value(statement.value), self._lanes)
        if self._dtype(place) == types.uint64:
            return self._bit_store(place, value)
        value = cast(builder, value, self._vector(place).element)
        if is_sum or not self._is_run(place):
            return self._scatter(place, value, is_sum)
        pointer = builder.bitcast(self._pointer(builder, place, 0), value.type.as_pointer())

        def store(count: Any) -> None:
            old = count and builder.load(pointer, align=1)
            builder.store(self._first(count, value, old), pointer, align=1)

        return store

    def _first(self, count: Any, value: Any, otherwise: Any) -> Any:
        if count is None:
            return value
        counts = operate(self._builder, "Lt", [self._numbers, count])
        return self._builder.select(counts, value, otherwise)

    def _bits(self, value: Any) -> Any:
        flags = is_true(self._builder, spread(self._builder, value, self._lanes))
        return self._builder.zext(self._builder.bitcast(flags, ir.IntType(self._lanes)), I32)

    def _bit_store(self, place: ast.Subscript, value: Any) -> _Store:
        builder, word = self._builder, ir.IntType(self._lanes)
        bits = self._bits(value)
        pointer = builder.bitcast(self._pointer(builder, place, 0, in_bits=True), word.as_pointer())

        builder.store(builder.trunc(bits, word), pointer, align=1)

        def store(count: Any) -> None:
            if count is not None:
                mask = builder.trunc(builder.not_(builder.shl(I32(-1), count)), word)
                builder.store(builder.and_(builder.load(pointer, align=1), mask), pointer, align=1)

        return store

    def _scatter(self, place: ast.Subscript, value: Any, is_sum: bool) -> _Store:
        builder = self._builder
        pointers = [(I32(lane), self._pointer(builder, place, lane)) for lane in range(self._lanes)]

        def store(count: Any) -> None:
            values = self._first(count, value, value.type(None)) if is_sum else value
            # Lanes past the end go to the place of the first, which then overwrites them.
            for lane, pointer in pointers if is_sum else reversed(pointers):
                own = builder.extract_element(values, lane)
                if count is not None:
                    counts = builder.icmp_signed("<", lane, count)
                    pointer = builder.select(counts, pointer, pointers[0][1])
                if is_sum:
                    own = operate(builder, "Add", [builder.load(pointer), own])
                builder.store(own, pointer)

        return store

    def _reduction(self, name: str, how: str, term: Any) -> _Store:
        builder, start = self._builder, self._outside[name][1]
        (term,) = alike(builder, [spread(builder, term, self._lanes)])
        neutral = element(term)(0) if how == "Add" else cast(self._before, start, element(term))
        total = cgutils.alloca_once(builder, term.type)
        self._before.store(splat(self._before, neutral, self._lanes), total)

        def store(count: Any) -> None:
            own = self._first(count, term, count and splat(builder, neutral, self._lanes))
            builder.store(operate(builder, how, [builder.load(total), own]), total)

        def result() -> Any:
            values, lanes = builder.load(total), self._lanes
            while lanes := lanes // 2:
                halves = [
                    shuffled(builder, values, values, range(k, k + lanes)) for k in (0, lanes)
                ]
                values = operate(builder, how, halves)
            found = operate(builder, how, [start, builder.extract_element(values, I32(0))])
            return cast(builder, found, start.type)

        self._results.append(result)
        return store


def _signed(builder: Any, kind: Any, value: Any) -> Any:
    return value if getattr(kind, "signed", True) else builder.zext(value, I64)


def _indices(place: ast.Subscript) -> list[ast.expr]:
    return place.slice.elts if isinstance(place.slice, ast.Tuple) else [place.slice]
