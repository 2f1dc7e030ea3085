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

    def fits(self, bits: int) -> bool:
        return -(2 ** (bits - 1)) <= self.low and self.high < 2 ** (bits - 1)

    def holds(self, low: float, high: float) -> bool:
        return self.low <= low and high <= self.high


Bounds = tuple[float, float]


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
}
