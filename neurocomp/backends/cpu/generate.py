"""The source code of a kernel. It depends on the kinds of neuron and rule, not their values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neurocomp.backends.codegen import render
from neurocomp.expr import Expr, clip, const, symbol, symbols_in
from neurocomp.expr.printing import scalar_source
from neurocomp.neurons import Neuron
from neurocomp.rules.plasticity import Plasticity, Side

_INDEX = {"pre": "i", "post": "j"}


def kernel_source(
    neuron: Neuron, rules: Sequence[Plasticity | None], has_currents: bool, probes: Sequence[str]
) -> str:
    """`rules` has an entry for each connection that carries spikes."""
    integer = not neuron.input.range.real
    real = "float64" if integer else "float32"
    names = {neuron.input: "activation[j]"}
    names |= {s.symbol: f"state{index}[j]" for index, s in enumerate(neuron.states)}
    names |= {p: f"parameter{index}[j]" for index, p in enumerate(neuron.parameter_symbols)}
    targets = [(names[state.symbol] + " = {}", state.update) for state in neuron.states]
    targets += [(f"probe{index}[j] = {{}}", neuron.probes[p]) for index, p in enumerate(probes)]
    targets += [
        ("fired[j] = {}", neuron.spike),
        ("overflowed = int32(overflowed + {})", neuron.overflow),
    ]
    return render(
        Path(__file__).with_name("kernel.py.jinja"),
        integer=integer,
        neuron=scalar_source(targets, names, real),
        states=len(neuron.states),
        parameters=len(neuron.parameters),
        probes=len(probes),
        has_currents=has_currents,
        links=len(rules),
        rules={k: _rule_parts(k, rule, real) for k, rule in enumerate(rules) if rule},
    )


def _rule_parts(k: int, rule: Plasticity, real: str) -> dict[str, Any]:
    low, high = symbol("_low", rule.weight.range), symbol("_high", rule.weight.range)
    constants = {p: f"constant{k}_{index}" for index, p in enumerate(rule.parameters)}
    constants |= {low: f"low{k}", high: f"high{k}"}
    randoms = {r: f"random{index}" for index, r in enumerate(rule.randoms)}
    arrays = {t.symbol: f"trace{k}_{index}" for index, t in enumerate(rule.traces)}
    names = (
        constants
        | randoms
        | {t.symbol: f"{arrays[t.symbol]}[{_INDEX[t.side]}]" for t in rule.traces}
    )

    def code(*targets: tuple[str, Expr]) -> str:
        return scalar_source(targets, names, real)

    def update(weight: str, target: str, change: Expr) -> str:
        new = clip(rule.weight + change, low, high)
        return scalar_source([(target + " = {}", new)], names | {rule.weight: weight}, real)

    def shared(change: Expr, side: Side, element: str) -> Expr | None:
        """A stand-in for a change that is the same at every synapse of a neuron on `side`."""
        others = {rule.weight, *(t.symbol for t in rule.traces if t.side != side)}
        if symbols_in(change) & others:
            return None
        stand_in = symbol(f"_{side}_change", change.range)
        names[stand_in] = element
        return stand_in

    per_post = shared(rule.on_pre, "post", "row_changes[j]")
    per_pre = shared(rule.on_post, "pre", f"changes{k}[i]")
    return {
        "constants": [(name, real if p.range.real else "int32") for p, name in constants.items()],
        "randoms": list(randoms.values()),
        "traces": [
            {
                "name": arrays[t.symbol],
                "side": t.side,
                "index": _INDEX[t.side],
                "row": [other for other in rule.traces if other.side == t.side].index(t),
                "decay": code((names[t.symbol] + " = {}", t.decayed)),
                "bump": code(
                    (names[t.symbol] + " = {}", t.bumped),
                    (f"overflows[{1 + k}] += {{}}", t.overflow),
                ),
            }
            for t in rule.traces
        ],
        "both": update("row[j]", "kept[q]", rule.on_both),
        "row_change": "" if per_post is None else code(("row_changes[j] = {}", rule.on_pre)),
        "row": update("row[j]", "row[j]", rule.on_pre if per_post is None else per_post),
        # A column is strided, so only its non-zero changes are visited, where they are known.
        "column_change": code(
            (f"changes{k}[i] = {{}}", const(1) if per_pre is None else rule.on_post)
        ),
        "column": update(
            "weights[i, j]", "weights[i, j]", rule.on_post if per_pre is None else per_pre
        ),
    }
