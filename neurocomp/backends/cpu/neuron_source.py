"""The statements of a neuron's kernel. They depend on its kind, not its values."""

from collections import defaultdict
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

import numpy as np

from neurocomp.backends.codegen import render
from neurocomp.backends.cpu.leaves import Leaves
from neurocomp.backends.cpu.sparsity import any_nonzero
from neurocomp.expr import Expr, apply, const, largest_parts, maximum, rewrite, symbols_in, walk
from neurocomp.expr.nodes import assumed
from neurocomp.expr.shortcuts import shortcut
from neurocomp.neurons import WINNER, Neuron


@lru_cache(1024)
def neuron_source(
    neuron: Neuron, probes: tuple[Expr, ...], has_places: bool, uniform: frozenset[Expr]
) -> tuple[str, np.ndarray]:
    """With its constants. `uniform` has the parameters that are the same for all neurons."""
    is_float = neuron.input.range.real
    leaves = Leaves(is_float, neuron.draws, {"post": "j"}, lifts=neuron.is_written)
    stores = {
        s.symbol: f"states{k}[{0 if s.slow else 'b'}, j]" for k, s in enumerate(neuron.states)
    }
    sums = {each: f"sums{k}[b, j]" for k, each in enumerate(neuron.inputs)}
    names = stores | sums | {WINNER: "winners[j]" if has_places else "j == int32(winner)"}
    names |= {p: f"parameters[{k}, j & spans[{k}]]" for k, p in enumerate(neuron.parameter_symbols)}

    # A state that nothing else moves, such as a clock, is the same in all neurons.
    moving = [state for state in neuron.states if state.update is not state.symbol]
    clocks = [s for s in moving if not s.slow and symbols_in(s.update) <= uniform | {s.symbol}]
    common = symbols_in(*(clock.update for clock in clocks))
    shared = {leaf: f"shared{k}" for k, leaf in enumerate(names) if leaf in common}

    targets = {stores[state.symbol] + " = {}": state.update for state in moving}
    targets |= {f"probes{index}[t, b, j] = {{}}": probe for index, probe in enumerate(probes)}
    targets |= {place + " = {}": const(0) for place in sums.values()}
    targets |= {"spikes[t, b, j] = {}": neuron.spike, "overflowed += {}": neuron.overflow}
    usual: Any = []
    if not is_float:
        resting = {stores[clock.symbol] + " = {}" for clock in clocks}
        kept = {target: value for target, value in targets.items() if target not in resting}
        values, exits = _usually(list(kept.values()), neuron.overflow, common)
        exits += [any_nonzero([clock.update - clock.symbol]) for clock in clocks]
        usual = exits and [
            *(("if {}: break", each) for each in exits),
            *zip(kept, values, strict=True),
        ]
    contest = [] if neuron.contest is None else [("bids[j] = {}", neuron.contest)]
    parts = {"contest": contest, "usual": usual, "step": list(targets.items())}
    source = render(
        Path(__file__).with_name("neuron.py.jinja"),
        **{key: leaves.code(part, names | shared) for key, part in parts.items()},
        has_places=has_places,
        shared={name: names[leaf].replace("j", "0") for leaf, name in shared.items()},
    )
    return source, leaves.constants


def _usually(roots: list[Expr], overflow: Expr, common: set[Expr]) -> tuple[list[Expr], list[Expr]]:
    """The roots as they are while nothing overflows and the conditions on `common` symbols hold,
    which leaves no clamp or wrap; and the conditions under which that is not so."""
    limits = {
        node.args[0].args[0]: int(node.args[1].range.low)
        for node in walk([overflow])
        if node.op == "greater" and (node.args[0].op, node.args[1].op) == ("absolute", "const")
        if not node.args[0].range.real
    }
    conditions = largest_parts(roots, lambda n: n.op == "greater" and symbols_in(n) <= common)
    checked = defaultdict[int, dict[Expr, None]](dict)

    def narrowed(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if node in conditions:
            return const(1)
        if node not in limits:
            return shortcut(node, args)
        value = apply(node.op, *args) if args else node
        checked[limits[node]][abs(value)] = None
        return assumed(value, limits[node])

    values = [rewrite(root, narrowed) for root in roots]
    excesses = [reduce(maximum, sizes) > limit for limit, sizes in checked.items()]
    return values, [*excesses, *(~condition for condition in conditions)]
