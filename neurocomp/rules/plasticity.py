"""A rule in the event-driven form that kernels are generated from, float or integer."""

from dataclasses import dataclass, field
from typing import Literal

from neurocomp.expr import Expr, const

Side = Literal["pre", "post"]


@dataclass(frozen=True)
class TraceStep:
    symbol: Expr
    side: Side
    decayed: Expr
    bumped: Expr
    overflow: Expr = field(default_factory=lambda: const(0))  # whether the bump saturates


@dataclass(frozen=True, eq=False)
class Plasticity:
    """Each step: decay every trace, change the weights, bump the traces of those that spiked."""

    weight: Expr
    traces: tuple[TraceStep, ...]
    on_pre: Expr  # the change of a weight whose presynaptic neuron alone spiked
    on_post: Expr
    on_both: Expr
    parameters: dict[Expr, float]
    bounds: tuple[float, float]
    randoms: tuple[Expr, ...] = ()  # drawn anew each step, and shared by the whole connection
