"""Any real expression in integers, with shifts and short factors chosen from its ranges."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neurocomp.draws import RANDOM_BITS
from neurocomp.errors import UnsupportedError
from neurocomp.expr import OPERATIONS, Expr, Range, apply, const, maximum, minimum, symbol, walk
from neurocomp.expr.operations import FUNCTIONS
from neurocomp.expr.printing import equation
from neurocomp.profile import Profile

LONG_WORD = 60  # for slow variables, whose changes are far smaller than they are

_EXACT = 1e-9
_NEAR_ONE = 1 / 16
_SQUARINGS, _LOWEST_EXPONENT, _HIGHEST_EXPONENT = 4, -11.0, 6.0
_MOST_LINES, _LINE_ERROR = 8, 0.002


class Scaled(NamedTuple):
    """Stands for `value * step`. A constant is its sign, with its size as the step."""

    value: Expr
    step: float

    @property
    def bits(self) -> int:
        return int(self.value.range.magnitude).bit_length()

    @property
    def size(self) -> float:
        return self.value.range.magnitude * self.step


def power_of_two_step(largest: float, bits: int) -> float:
    """The finest at which `largest` fits a signed word."""
    return 2.0 ** math.ceil(math.log2((largest or 1.0) / (2 ** (bits - 1) - 1)))


def _shifted(value: Expr, bits: int) -> Expr:
    """Times `2**bits`, to the nearest integer."""
    if bits < -int(value.range.magnitude).bit_length() - 1:
        return const(0)
    return value << bits if bits >= 0 else (value + 2 ** (-bits - 1)) >> -bits


def _narrowed(number: Scaled, bits: int) -> Scaled:
    dropped = max(number.bits - bits, 0)
    return Scaled(_shifted(number.value, -dropped), number.step * 2**dropped)


def _is_whole(value: float) -> bool:
    return abs(value - round(value)) <= _EXACT * value


class Lowering:
    """Sums land on steps of `family * 2**k`, so that what is stored in such steps needs no
    further factor. That keeps a decay near 1 from being rounded along with a whole sum."""

    def __init__(self, chip: Profile, leaves: Mapping[Expr, Scaled], family: float = 1.0) -> None:
        self.word = 31 if chip.neuron.state_bits <= 24 else LONG_WORD
        self.done, self.family = dict(leaves), family
        self.operations: dict[Expr, str] = {}  # the instruction of each real one
        self.errors: dict[str, float] = {}  # of the functions that were approximated
        self._factor_bits = min(max(chip.neuron.decay_bits, 4), 16)

    def __call__(self, root: Expr) -> Scaled:
        for node in walk([root], self.done):
            if node not in self.done:
                self.done[node] = self._lower(node, [self.done[a] for a in node.args])
        return self.done[root]

    def in_steps(self, number: Scaled, step: float) -> Expr:
        value, ratio = number.value, number.step / step
        if value.op == "const":
            return const(round(value.range.low * ratio))
        power = round(math.log2(ratio))
        excess = ratio / 2.0**power - 1
        if abs(excess) < _EXACT:
            return _shifted(value, power)
        if _is_whole(ratio):
            return value * round(ratio)
        if value.op == "multiply":
            # Of a synapse's product, one factor is mostly a neuron's, and so is scaled only once.
            short, long = sorted(value.args, key=lambda factor: factor.range.magnitude)
            if long.range.magnitude * ratio >= 2 ** (self.word - 2 - self._factor_bits):
                return short * self.in_steps(Scaled(long, ratio), 1.0)
        if abs(excess) < _NEAR_ONE:
            return _shifted(value, power) + self._times(value, excess * 2.0**power)
        return self._times(value, ratio)

    def stored(self, number: Scaled, step: float, random: Expr, most_bits: int) -> Expr:
        """In whole steps, rounded up with the probability of the fraction."""
        value, bits, dither = self.dithered(number, step, random, most_bits)
        return (value + dither) >> bits

    def dithered(
        self, number: Scaled, step: float, random: Expr, most_bits: int
    ) -> tuple[Expr, int, Expr]:
        """In fractions of `step`; with the bits of those, and as many random ones."""
        room = self.word - 2 - math.ceil(math.log2(max(number.size / step, 1)))
        bits = 0 if _is_whole(number.step / step) else max(min(room, most_bits), 0)
        return self.in_steps(number, step / 2**bits), bits, random >> RANDOM_BITS - bits

    def _times(self, value: Expr, factor: float) -> Expr:
        short = _narrowed(Scaled(value, 1.0), self.word - 1 - self._factor_bits)
        fraction, exponent = math.frexp(factor * short.step)
        mantissa = round(fraction * 2**self._factor_bits)
        return _shifted(short.value * mantissa, exponent - self._factor_bits)

    def _aligned(self, a: Scaled, b: Scaled) -> tuple[Expr, Expr, float]:
        steps = [number.step for number in (a, b) if not number.value.is_const(0)] or [1.0]
        step, finest = min(steps), (a.size + b.size) / 2 ** (self.word - 2)
        if step < finest or not _is_whole(max(steps) / step):
            step = self.family * 2.0 ** math.ceil(math.log2(finest / self.family))
        return self.in_steps(a, step), self.in_steps(b, step), step

    def _lower(self, node: Expr, args: list[Scaled]) -> Scaled:
        if node.op == "const":
            return Scaled(const(int(np.sign(node.range.low))), abs(node.range.low) or 1.0)
        if node.op == "symbol":
            return Scaled(node, 1.0)  # spikes and random bits, which are integers already
        if node.op in FUNCTIONS:
            return self._function(node, args)
        self.operations[node] = OPERATIONS[node.op].instruction
        if node.op == "multiply":
            short, long = sorted(args, key=lambda number: number.bits)
            short = _narrowed(short, (self.word - 1) // 2)
            long = _narrowed(long, self.word - 1 - short.bits)
            return Scaled(short.value * long.value, short.step * long.step)
        if node.op == "absolute":
            return Scaled(abs(args[0].value), args[0].step)
        if node.op not in ("add", "subtract", "minimum", "maximum", "greater", "where"):
            raise UnsupportedError(f"its term {equation(node)} has no form in fixed point")
        if (decided := _decided(node.op, *args[-2:])) is not None:
            return decided
        a, b, step = self._aligned(*args[-2:])
        if node.op == "where":
            return Scaled(apply("where", args[0].value, a, b), step)
        return Scaled(apply(node.op, a, b), 1.0 if node.op == "greater" else step)

    def _function(self, node: Expr, args: list[Scaled]) -> Scaled:
        argument = args[node.op == "divide"]
        low, high = (end * argument.step for end in argument.value.range.bounds)
        x = symbol(f" argument{len(self.done)}", Range(float(low), float(high)))
        self.done[x], text = argument, equation(node)
        if node.op == "exp" and high <= _HIGHEST_EXPONENT:
            return self(math.exp(high) * _exponential(x - high))
        if node.op == "power":
            exponent = node.args[1].range.low
            curve, self.errors[text] = _lines(x, lambda v: v**exponent, argument.step)
        elif node.op == "log" and low > 0:
            curve, self.errors[text] = _lines(x, np.log, argument.step)
        elif node.op == "divide" and low * high > 0:
            curve, self.errors[text] = _lines(x, np.reciprocal, argument.step, is_relative=True)
            curve = node.args[0] * curve
        else:
            limit = f"below {_HIGHEST_EXPONENT:g}" if node.op == "exp" else "away from zero"
            raise UnsupportedError(
                f"in its term {text}, the argument can be {low:.3g} to {high:.3g}. Fixed point "
                f"needs it {limit}: put minimum() or maximum() around it."
            )
        return self(curve)


def _decided(op: str, a: Scaled, b: Scaled) -> Scaled | None:
    """A clamp that never acts, whose far constant would otherwise coarsen the steps."""
    for lower, upper in ((a, b), (b, a)) if op in ("minimum", "maximum") else ():
        if lower.value.range.high * lower.step <= upper.value.range.low * upper.step:
            return lower if op == "minimum" else upper
    return None


def _exponential(x: Expr) -> Expr:
    """Of x up to 0, by squaring, which keeps small results right in proportion."""
    y = maximum(x, _LOWEST_EXPONENT) / 2**_SQUARINGS
    result = 1 + y * (1 + y * (0.5 + y / 6))
    for _ in range(_SQUARINGS):
        result = result * result
    return result


def _lines(
    x: Expr, function: Callable[[np.ndarray], np.ndarray], step: float, is_relative: bool = False
) -> tuple[Expr, float]:
    """Chords of a convex or concave function, and their error as a share of its size."""
    low, high = x.range.bounds
    near = np.geomspace(max(step, (high - low) * 1e-6), high - low, 200)
    points = np.unique([low, *(low + near), *np.linspace(low, high, 200)[1:-1]])
    values = function(points)
    sizes = np.abs(values) if is_relative else np.full_like(values, np.abs(values).max())

    def sag(first: int, last: int) -> np.ndarray:
        part, ends = slice(first, last + 1), [first, last]
        chord = np.interp(points[part], points[ends], values[ends])
        return np.asarray((values[part] - chord) / sizes[part])

    knots = [0, len(points) - 1]
    while True:  # split the worst chord where it is furthest off
        first, errors = max(
            ((a, np.abs(sag(a, b))) for a, b in pairwise(knots)), key=lambda found: found[1].max()
        )
        if errors.max() <= _LINE_ERROR or len(knots) > _MOST_LINES:
            break
        knots = sorted([*knots, first + int(errors.argmax())])
    slopes = np.diff(values[knots]) / np.diff(points[knots])
    starts = values[knots[:-1]] - slopes * points[knots[:-1]]
    lines = (float(slope) * x + float(start) for slope, start in zip(slopes, starts, strict=True))
    is_concave = sag(0, len(points) - 1).sum() > 0
    return reduce(minimum if is_concave else maximum, lines), float(errors.max())


def instruction_violations(used: list[str], most: int, key: str, chip: Profile) -> list[str]:
    problems = []
    if missing := sorted(set(used) - set(chip.neuron.operations)):
        problems.append(f"needs {', '.join(missing)}, which neuron.operations does not list.")
    if len(used) > most:
        problems.append(f"needs {key} = {len(used)}; the profile has {most}.")
    return problems
