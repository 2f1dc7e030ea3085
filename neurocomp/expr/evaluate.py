"""Expressions computed on numpy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurocomp.expr.nodes import Expr, walk


def evaluate(root: Expr, values: Mapping[Expr, Any]) -> np.ndarray:
    """Compute `root` in int64 and float64. `values` has the symbols, and any known nodes."""
    known = dict(values)
    for node in walk([root]):
        if node in known:
            value = known[node]
        elif node.op == "const":
            value = node.range.low
        elif node.args and all(a in known for a in node.args):
            value = getattr(np, node.op)(*(known[a] for a in node.args))
        else:
            continue  # only under nodes whose values were given
        known[node] = np.asarray(value, np.float64 if node.range.real else np.int64)
    return known[root]
