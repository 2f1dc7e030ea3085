"""What an experiment's figures must be."""

import math
from collections.abc import Mapping
from typing import NamedTuple


class Limits(NamedTuple):
    low: float
    high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"at least {self.low:.4g}"
        if self.low == -math.inf:
            return f"at most {self.high:.4g}"
        return f"{self.low:.4g} to {self.high:.4g}"


Criterion = Mapping[str, Limits]  # by figure; all must hold


def at_least(value: float) -> Limits:
    return Limits(value, math.inf)


def at_most(value: float) -> Limits:
    return Limits(-math.inf, value)


def between(low: float, high: float) -> Limits:
    return Limits(low, high)
