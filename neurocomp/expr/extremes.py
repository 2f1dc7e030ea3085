"""An expression's least and largest value, as expressions of those of its symbols."""

from collections.abc import Mapping
from functools import reduce
from itertools import product

from neurocomp.expr.nodes import Expr, apply, const, maximum, minimum, select, walk

Ends = tuple[Expr, Expr]

# Whether the result rises with each operand.
_RISES = {"subtract": (True, False), "greater": (True, False)} | dict.fromkeys(
    ("add", "left_shift", "right_shift", "minimum", "maximum"), (True, True)
)


def whole_range(node: Expr) -> Ends:
    return const(node.range.low), const(node.range.high)


def extremes(root: Expr, given: Mapping[Expr, Ends]) -> Ends:
    """Of a bounded expression. A symbol that is not `given` has one known value."""
    ends = dict(given)
    for node in walk([root], given):
        if node not in ends:
            ends[node] = _ends(node, [ends[a] for a in node.args])
    return ends[root]


def _ends(node: Expr, args: list[Ends]) -> Ends:
    if all(low is high is arg for (low, high), arg in zip(args, node.args, strict=True)):
        return node, node
    if rises := _RISES.get(node.op):
        low, high = (
            apply(node.op, *(arg[is_high == up] for arg, up in zip(args, rises, strict=True)))
            for is_high in (False, True)
        )
        return low, high
    if node.op == "multiply":
        for (factor, same), (low, high) in (args, args[::-1]):
            if factor is same and factor.range.low * factor.range.high >= 0:
                return (factor * low, factor * high)[:: 1 if factor.range.low >= 0 else -1]  # type: ignore[return-value]
        corners = list(dict.fromkeys(a * b for a, b in product(*args)))
        return reduce(minimum, corners), reduce(maximum, corners)
    if node.op == "absolute":
        low, high = args[0]
        return maximum(maximum(low, -high), 0), maximum(-low, high)
    if node.op == "where":
        (condition, same), a, b = args
        if condition is same:
            return select(condition, a[0], b[0]), select(condition, a[1], b[1])
        return minimum(a[0], b[0]), maximum(a[1], b[1])
    return whole_range(node)
