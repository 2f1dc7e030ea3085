"""What a learning rule consists of."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from neurocomp.errors import require
from neurocomp.expr import Expr, Range, const, select, substitute, symbol, symbols_in
from neurocomp.expr.printing import equation
from neurocomp.rules.plasticity import Plasticity, Side, TraceStep

PRE = symbol("pre", Range(0, 1, real=False))
POST = symbol("post", Range(0, 1, real=False))
WEIGHT = symbol("w")

UNBOUNDED = (-3e38, 3e38)  # near the ends of float32, since JSON has no infinity

# Left alone, a float32 trace ends as a subnormal number, which some processors are slow on.
_NEGLIGIBLE_TRACE = 1e-20


@dataclass(frozen=True)
class Trace:
    """Decays by `exp(-1 / tau)` each step, and rises by 1 on each spike of its side."""

    name: str
    side: Side
    tau: float

    @property
    def before_spike(self) -> Expr:
        return symbol(self.name)

    @property
    def after_spike(self) -> Expr:
        return self.before_spike + (PRE if self.side == "pre" else POST)

    @property
    def decay(self) -> float:
        return math.exp(-1 / self.tau)


@dataclass(frozen=True)
class Rule:
    """Each step, after the neurons have fired, `w += dw`, clipped to `bounds`."""

    name: str
    traces: tuple[Trace, ...]
    parameters: dict[str, float]
    dw: Expr
    bounds: tuple[float, float]

    def __post_init__(self) -> None:
        low, high = self.bounds
        require(
            -math.inf < low < high < math.inf,
            f"{self.name}: bounds must be finite, the lower one first, not {self.bounds}",
        )
        for name, value in self.parameters.items():
            require(math.isfinite(value), f"{self.name}: {name} must be finite, not {value}")
        for trace in self.traces:
            require(
                0 < trace.tau < math.inf,
                f"{self.name}: a time constant is a positive number of steps, not {trace.tau}",
            )
        declared = [PRE, POST, WEIGHT, *map(symbol, self.parameters)]
        declared += [trace.before_spike for trace in self.traces]
        require(
            len({s.name for s in declared}) == len(declared)
            and symbols_in(self.dw) <= set(declared),
            f"rule {self.name!r} must declare each of its symbols once",
        )
        require(self._change(0, 0).is_const(0), f"{self.name}: weights may change on spikes only")

    def _change(self, pre: Literal[0, 1], post: Literal[0, 1]) -> Expr:
        return substitute(self.dw, {PRE: const(pre), POST: const(post)})

    def count_outside_bounds(self, weights: np.ndarray) -> int:
        low, high = np.array(self.bounds, weights.dtype)
        return int(np.count_nonzero((weights < low) | (weights > high)))

    def plasticity(self) -> Plasticity:
        parameters = {symbol(name): value for name, value in self.parameters.items()}
        steps = []
        for index, trace in enumerate(self.traces):
            value, factor = trace.before_spike, symbol(f"decay{index}", Range(0.0, 1.0))
            parameters[factor] = trace.decay
            decayed = select(value > _NEGLIGIBLE_TRACE, value, 0) * factor
            steps.append(TraceStep(value, trace.side, decayed, value + 1))
        changes = self._change(1, 0), self._change(0, 1), self._change(1, 1)
        return Plasticity(WEIGHT, tuple(steps), *changes, parameters, self.bounds)

    def __repr__(self) -> str:
        values = [f"{name} = {value:g}" for name, value in self.parameters.items()]
        values += [f"tau of {trace.name} = {trace.tau:g}" for trace in self.traces]
        low, high = self.bounds
        bounds = "no bounds" if self.bounds == UNBOUNDED else f"w in [{low:g}, {high:g}]"
        return f"{self.name}: dw = {equation(self.dw)}; {', '.join(values)}; {bounds}"
