"""Expressions as sums of products, which is the form that a learning engine runs."""

from collections import defaultdict
from collections.abc import Mapping

from neurocomp.errors import UnsupportedError
from neurocomp.expr.nodes import Expr, walk
from neurocomp.expr.printing import equation

# The sorted names of a product's symbols, to its coefficient.
Polynomial = dict[tuple[str, ...], float]

_MAX_DEGREE = 4


def expand(root: Expr, numbers: Mapping[str, float]) -> Polynomial:
    """Multiply out `root`, with the symbols named in `numbers` replaced by their values."""
    done: dict[Expr, Polynomial] = {}
    for node in walk([root]):
        terms: Polynomial = defaultdict(float)
        args = [done[a] for a in node.args]
        if node.op == "const" or node.name in numbers:
            terms[()] = numbers.get(node.name, node.range.low)
        elif node.op == "symbol":
            terms[(node.name,)] = 1.0
        elif node.op in ("add", "subtract"):
            terms.update(args[0])
            for factors, coefficient in args[1].items():
                terms[factors] += coefficient if node.op == "add" else -coefficient
        elif (
            node.op == "multiply" and sum(max(map(len, a), default=0) for a in args) <= _MAX_DEGREE
        ):
            for left, a in args[0].items():
                for right, b in args[1].items():
                    terms[tuple(sorted(left + right))] += a * b
        else:
            raise UnsupportedError(f"{equation(node)} is not a sum of short products")
        done[node] = {factors: value for factors, value in terms.items() if value}
    return done[root]
