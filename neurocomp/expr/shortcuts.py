"""Expressions in fewer operations, with the same values."""

from neurocomp.expr import Expr, rewrite


def shortened(root: Expr) -> Expr:
    return rewrite(root, shortcut)


def shortcut(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
    """For `rewrite`, on integers."""
    if node.range.real:
        return None
    return _shifted_once(*args) if node.op == "right_shift" else without_idle_clamp(node, args)


def without_idle_clamp(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
    """For `rewrite`: the operand of a minimum or maximum that their ranges decide on."""
    if node.op in ("minimum", "maximum"):
        for lower, upper in (args, args[::-1]):
            if lower.range.high <= upper.range.low:
                return lower if node.op == "minimum" else upper
    return None


def _shifted_once(value: Expr, bits: Expr) -> Expr | None:
    """Rounding to the nearest and then at random is `((x + c >> a) + dither) >> b`."""
    if value.op != "add" or value.args[0].op != "right_shift":
        return None
    (inner, first), dither = value.args[0].args, value.args[1]
    a, b = int(first.range.low), int(bits.range.low)
    if (
        inner.op != "add"
        or a + b > 30
        or inner.range.magnitude + dither.range.magnitude * 2**a >= 2**31
    ):
        return None
    return (inner.args[0] + (inner.args[1] + (dither << a))) >> a + b
