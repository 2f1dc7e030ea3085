"""The operations of the language: how each computes, prints and bounds its result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product


@dataclass(frozen=True)
class Range:
    """Every value that a node can take. Comparisons give the integers 0 and 1."""

    low: float = -math.inf
    high: float = math.inf
    real: bool = True

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def is_binary(self) -> bool:
        return not self.real and self.low >= 0 and self.high <= 1

    def fits(self, bits: int) -> bool:
        return -(2 ** (bits - 1)) <= self.low and self.high < 2 ** (bits - 1)

    def holds(self, low: float, high: float) -> bool:
        return self.low <= low and high <= self.high


Bounds = tuple[float, float]

_LARGEST_EXPONENT = 709  # of a float


@dataclass(frozen=True)
class Operation:
    template: str  # Python syntax on scalars
    instruction: str  # what a hardware profile must list to allow it
    bounds: Callable[..., Bounds]


def _at_corners(function: Callable[..., float]) -> Callable[..., Bounds]:
    """Bounds of a function that is monotonic in each argument."""

    def bounds(*ranges: Range) -> Bounds:
        values = [function(*corner) for corner in product(*((r.low, r.high) for r in ranges))]
        if any(math.isnan(value) for value in values):
            return -math.inf, math.inf
        return min(values), max(values)

    return bounds


def _absolute(a: Range) -> Bounds:
    return max(a.low, -a.high, 0), max(-a.low, a.high)


def _where(_condition: Range, a: Range, b: Range) -> Bounds:
    return min(a.low, b.low), max(a.high, b.high)


def _mask(a: Range, mask: Range) -> Bounds:
    if a.low == a.high:
        return (int(a.low) & int(mask.low),) * 2
    return 0, mask.high


def _quotient(a: Range, b: Range) -> Bounds:
    if b.low <= 0 <= b.high:
        return -math.inf, math.inf
    return _at_corners(lambda a, b: a / b)(a, b)


def _exp(a: float) -> float:
    return math.exp(a) if a < _LARGEST_EXPONENT else math.inf


def _log(a: float) -> float:
    return math.log(a) if a > 0 else -math.inf


# Keyed by the numpy function that computes the operation.
OPERATIONS = {
    "add": Operation("{} + {}", "add", _at_corners(lambda a, b: a + b)),
    "subtract": Operation("{} - {}", "add", _at_corners(lambda a, b: a - b)),
    "multiply": Operation("{} * {}", "multiply", _at_corners(lambda a, b: a * b)),
    "left_shift": Operation("{} << {}", "shift", _at_corners(lambda a, b: a << b)),
    "right_shift": Operation("{} >> {}", "shift", _at_corners(lambda a, b: a >> b)),
    "bitwise_and": Operation("{} & {}", "shift", _mask),
    "greater": Operation("{} > {}", "compare", _at_corners(lambda a, b: int(a > b))),
    "where": Operation("{1} if {0} else {2}", "select", _where),
    "minimum": Operation("min({}, {})", "select", _at_corners(min)),
    "maximum": Operation("max({}, {})", "select", _at_corners(max)),
    "absolute": Operation("abs({})", "select", _absolute),
    "floor": Operation("floor({})", "floor", _at_corners(math.floor)),
    "divide": Operation("{} / {}", "divide", _quotient),
    "exp": Operation("exp({})", "exp", _at_corners(_exp)),
    "log": Operation("log({})", "log", _at_corners(_log)),
    "power": Operation("{} ** {}", "power", _at_corners(lambda a, b: _exp(b * _log(a)))),
}
# No chip has these, and their results are always real.
FUNCTIONS = ("divide", "exp", "log", "power")
