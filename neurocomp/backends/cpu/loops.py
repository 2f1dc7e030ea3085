"""Loops in kernels that bypass Numba, and become vector instructions as they stand.

Numba takes seconds over the hundreds of statements of a rule, and LLVM vectorises only some loops.
So `for j in lanes(start, stop):` becomes one call, which `vectors.py` builds; `singly` does the
same one value at a time. Such a loop means what it would with `range`, within these limits:

- Its body has only assignments, and `if x: break`. That stops before the stores of the whole
  vector, but for those of bits, and leaves the counter at its start. Otherwise that ends at `stop`.
- All reads come before the stores. No turn reads what another stores, but for `a[k] += x`.
- A name is assigned once, and lasts past the loop only as `n += x`, `n = min(n, x)` or with `max`.
- An operation is done in the widest type among its operands and the cast around it.
- An index is not negative. In a store to `uint64` it counts bits, and `start` is 0.
- In an index `j & mask`, the mask is 0 or -1. With 0, the array's first values are all alike.
- Arrays have room for a vector past their end, as those of `aligned_zeros` do. In a list of
  indices, that room holds valid ones.
"""

import ast
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from neurocomp.backends.cpu.vectors import LANES, VectorLoop, carried_name

lanes = singly = range  # what they mean
_WIDTHS = {"lanes": LANES, "singly": 1}


def shifted(value: Any, left: int, right: int) -> Any:
    """For use in such a loop, where it takes 32 bits."""
    return value if isinstance(value, float) else value << left >> right


def outlined(source: str) -> tuple[ast.Module, dict[str, Any]]:
    """The module with a call in place of each such loop, and the functions that it then calls."""
    functions: dict[str, Any] = {}

    def replaced(node: ast.stmt) -> ast.stmt:
        if isinstance(node, ast.For) and _kind(node) in _WIDTHS:
            given, carried = _names(node)
            name = f"loop_{node.lineno}"
            functions[name] = _as_intrinsic(node, given, carried)
            results = "".join(f"{each}, " for each in carried) + "= " * bool(carried)
            return ast.parse(
                "\n" * (node.lineno - 1) + f"{results}{name}(({', '.join(given)},))"
            ).body[0]
        for block in (getattr(node, part, []) for part in ("body", "orelse")):
            block[:] = map(replaced, block)
        return node

    module = ast.parse(source)
    module.body[:] = map(replaced, module.body)
    return module, functions


def _kind(loop: ast.For) -> str:
    return ast.unparse(loop.iter).partition("(")[0]


def _names(loop: Any) -> tuple[list[str], list[str]]:
    """Those that it takes from outside, and those of them that it hands back."""
    nodes = list(ast.walk(loop))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
    carried = [name for statement in loop.body if (name := carried_name(statement))]
    carried += [loop.target.id] * any(isinstance(node, ast.Break) for node in nodes)
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)} - set(carried)
    bounds = {
        node.id for node in ast.walk(loop.iter) if isinstance(node, ast.Name) and node not in called
    }
    return sorted({name.id for name in names} - own | bounds), carried


def _as_intrinsic(loop: ast.For, given: list[str], carried: list[str]) -> Any:
    @intrinsic
    def call(_context: Any, values: Any) -> Any:
        kinds = dict(zip(given, map(types.unliteral, values), strict=True))
        result = types.Tuple([kinds[name] for name in carried])

        def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            pairs = zip(kinds.values(), cgutils.unpack_tuple(builder, args[0]), strict=True)
            outside = dict(zip(given, pairs, strict=True))
            built = VectorLoop(loop, _WIDTHS[_kind(loop)], context, builder, outside)
            return context.make_tuple(builder, result, built.emit())

        return result(values), build

    return call
