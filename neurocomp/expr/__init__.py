"""The expression language in which every neuron and rule is written, once."""

from neurocomp.expr.nodes import (
    Expr,
    apply,
    clip,
    const,
    floor,
    maximum,
    minimum,
    rewrite,
    select,
    substitute,
    symbol,
    symbols_in,
    walk,
)
from neurocomp.expr.operations import OPERATIONS, Range

__all__ = [
    "OPERATIONS",
    "Expr",
    "Range",
    "apply",
    "clip",
    "const",
    "floor",
    "maximum",
    "minimum",
    "rewrite",
    "select",
    "substitute",
    "symbol",
    "symbols_in",
    "walk",
]
