"""How a kernel gets an expression's constants and random bits."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from neurocomp.draws import MAX_DRAWS, RANDOM_BITS, Draw
from neurocomp.expr import Expr, walk
from neurocomp.expr.nodes import BITWISE
from neurocomp.expr.printing import scalar_source, scalar_type
from neurocomp.expr.shortcuts import shortened

KEY_BITS = 32


class Leaves:
    """Constants are arguments, so that one kernel serves every setting of a neuron or rule."""

    def __init__(
        self, is_float: bool, draws: Sequence[Draw], places: Mapping[str, str], lifts: bool = True
    ) -> None:
        """`places` has the code for the number of a neuron or synapse, by scope. Unless it `lifts`
        them, the constants stay in the code."""
        # In integers, only Lava's own traces have real numbers, and those are float64.
        self._real, self._lifts = "float32" if is_float else "float64", lifts
        self._constants: dict[Expr, str] = {}
        self._names = {d.symbol: f"draws[b, t, {k}]" for k, d in enumerate(draws)}
        for d in (d for d in draws if d.scope != "shared"):
            self._names[d.symbol] = f"hashed(int64({self._names[d.symbol]}), {places[d.scope]})"

    def code(self, targets: Iterable[tuple[str, Expr]], names: Mapping[Expr, str]) -> str:
        """Each target is a statement with `{}` where its value goes."""
        wanted = [(t, shortened(value)) for t, value in targets]
        wanted = [(t, value) for t, value in wanted if not ("+=" in t and value.is_const(0))]
        nodes = walk(value for _, value in wanted) if self._lifts else []
        literal = {node.args[1] for node in nodes if node.op in BITWISE}
        lifted = {
            node: self._constants.setdefault(
                node, f"{scalar_type(node, self._real)}(constants[{len(self._constants)}])"
            )
            for node in nodes
            if node.op == "const"
            and node not in literal
            and node.range.low not in (0, 1)
            and (node.range.real or node.range.fits(53))
        }
        return scalar_source(wanted, {**self._names, **names, **lifted}, self._real)

    @property
    def constants(self) -> np.ndarray:
        return np.array([node.range.low for node in self._constants], np.float64)


def _mix(x: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def draw_table(draws: Sequence[Draw], stream: int, samples: range, steps: np.ndarray) -> np.ndarray:
    """[samples, steps, draws]: a shared draw itself, or the key that each place hashes."""
    table = np.empty((len(samples), len(steps), len(draws)))
    if draws:
        by_sample = _mix(_mix(np.array([stream], np.uint64)) ^ np.array(samples, np.uint64))
    for k, draw in enumerate(draws):
        if draw.every:
            table[..., k] = (steps + 1) % draw.every == 0
        else:
            keys = _mix(by_sample[:, None] ^ (steps * MAX_DRAWS + k).astype(np.uint64))
            table[..., k] = keys >> np.uint64(
                64 - (RANDOM_BITS if draw.scope == "shared" else KEY_BITS)
            )
    return table
