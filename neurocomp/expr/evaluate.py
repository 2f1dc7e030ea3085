"""Expressions computed on arrays."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from neurocomp.expr.nodes import Expr, walk

Compute = Callable[[Expr, list[Any]], Any]  # a node's value, from those of its arguments


def _in_numpy(node: Expr, args: list[Any]) -> np.ndarray:
    value = getattr(np, node.op)(*args) if args else node.range.low
    return np.asarray(value, np.float64 if node.range.real else np.int64)


def evaluator(
    roots: Iterable[Expr], compute: Compute = _in_numpy
) -> Callable[[Mapping[Expr, Any]], list[Any]]:
    """A function from the symbols' values, and those of any known nodes, to the roots' values."""
    roots = list(roots)
    nodes = [node for node in walk(roots) if node.op != "symbol"]

    def run(values: Mapping[Expr, Any]) -> list[Any]:
        known = dict(values)
        for node in nodes:
            # An argument is missing only under nodes whose values were given.
            if node not in known and all(a in known for a in node.args):
                known[node] = compute(node, [known[a] for a in node.args])
        return [known[root] for root in roots]

    return run


def evaluate(root: Expr, values: Mapping[Expr, Any]) -> np.ndarray:
    """Compute `root` in int64 and float64."""
    kinds = {node: np.float64 if node.range.real else np.int64 for node in values}
    arrays = {node: np.asarray(values[node], kind) for node, kind in kinds.items()}
    result: np.ndarray = evaluator([root])(arrays)[0]
    return result
