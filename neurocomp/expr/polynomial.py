"""Expressions as sums of products, which is the form that a learning engine runs."""

from itertools import product

from neurocomp.errors import UnsupportedError
from neurocomp.expr.nodes import Expr, walk
from neurocomp.expr.printing import equation

# The sorted names of a product's symbols, to its coefficient.
Polynomial = dict[tuple[str, ...], float]

_MAX_DEGREE = 8
_CANCELLED = 1e-9  # of the terms that were added


def expand(root: Expr) -> Polynomial:
    nodes, done = walk([root]), dict[Expr, Polynomial]()
    binary = {node.name for node in nodes if node.range.is_binary}

    def plus(a: Polynomial, b: Polynomial, sign: int) -> Polynomial:
        sums = {key: a.get(key, 0) + sign * b.get(key, 0) for key in a | b}
        return {k: v for k, v in sums.items() if abs(v) > _CANCELLED * abs(a.get(k, 0))}

    def times(a: Polynomial, b: Polynomial) -> Polynomial:
        total: Polynomial = {}
        for (left, x), (right, y) in product(a.items(), b.items()):
            others = (name for name in right if name not in binary or name not in left)
            total = plus(total, {tuple(sorted([*left, *others])): x * y}, 1)
        return total

    for node in nodes:
        args = [done[a] for a in node.args]
        is_short = sum(max(map(len, a), default=0) for a in args) <= _MAX_DEGREE
        if node.op == "const":
            done[node] = plus({}, {(): node.range.low}, 1)
        elif node.op == "symbol":
            done[node] = {(node.name,): 1.0}
        elif node.op in ("add", "subtract"):
            done[node] = plus(args[0], args[1], 1 if node.op == "add" else -1)
        elif node.op == "multiply" and is_short:
            done[node] = times(*args)
        elif node.op == "where" and node.args[0].range.is_binary and is_short:
            done[node] = plus(args[2], times(args[0], plus(args[1], args[2], -1)), 1)
        else:
            raise UnsupportedError(f"{equation(node)} is not a sum of short products")
    return done[root]
