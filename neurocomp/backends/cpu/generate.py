"""The statements of a neuron's or a rule's kernel. They depend on its kind, not its values."""

from functools import lru_cache
from pathlib import Path

from neurocomp.backends.codegen import render
from neurocomp.expr import Expr, clip, const, symbol, symbols_in
from neurocomp.expr.printing import scalar_source
from neurocomp.neurons import WINNER, Neuron
from neurocomp.rules.plasticity import Plasticity, Side

_INDEX = {"pre": "i", "post": "j"}


def _real(value: Expr) -> str:
    """The type of real numbers: a network's float32, or the float64 of Lava's traces."""
    return "float32" if value.range.real else "float64"


@lru_cache(1024)
def neuron_source(neuron: Neuron, probes: tuple[Expr, ...], peaks: bool) -> str:
    """With `peaks`, it keeps the largest magnitude of the input, the membrane and any state."""
    names = {neuron.input: "activation[j]", WINNER: "(j == winner)"}
    names |= {s.symbol: f"state{index}[j]" for index, s in enumerate(neuron.states)}
    names |= {p: f"parameter{index}[j]" for index, p in enumerate(neuron.parameter_symbols)}
    targets = [(names[state.symbol] + " = {}", state.update) for state in neuron.states]
    targets += [(f"probe{index}[j] = {{}}", probe) for index, probe in enumerate(probes)]
    targets += [
        ("fired[j] = {}", neuron.spike),
        ("overflowed = int32(overflowed + {})", neuron.overflow),
    ]
    if peaks:
        watched = [(0, neuron.input), (1, neuron.membrane), *((2, v) for v in neuron.updates)]
        targets += [(f"peak{k}[j] = max(peak{k}[j], {{}})", abs(value)) for k, value in watched]
    contest = [] if neuron.contest is None else [("fired[j] = {}", neuron.contest)]
    return render(
        Path(__file__).with_name("neuron.py.jinja"),
        step=scalar_source(targets, names, _real(neuron.input)),
        contest=scalar_source(contest, names, _real(neuron.input)),
        states=len(neuron.states),
        parameters=len(neuron.parameters),
        probes=len(probes),
        peaks=peaks,
    )


@lru_cache(1024)
def rule_source(rule: Plasticity) -> str:
    real = _real(rule.weight)
    low, high = symbol("_low", rule.weight.range), symbol("_high", rule.weight.range)
    constants = {p: f"constant{index}" for index, p in enumerate(rule.parameters)}
    constants |= {low: "low", high: "high"}
    randoms = {r: f"random{index}" for index, r in enumerate(rule.randoms)}
    arrays = {t.symbol: f"trace{index}" for index, t in enumerate(rule.traces)}
    names = constants | randoms
    names |= {t.symbol: f"{arrays[t.symbol]}[{_INDEX[t.side]}]" for t in rule.traces}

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
    per_pre = shared(rule.on_post, "pre", "changes[i]")
    return render(
        Path(__file__).with_name("rule.py.jinja"),
        integer=not rule.weight.range.real,
        constants=[(name, real if p.range.real else "int32") for p, name in constants.items()],
        randoms=list(randoms.values()),
        traces=[
            {
                "name": arrays[t.symbol],
                "side": t.side,
                "index": _INDEX[t.side],
                "row": [other for other in rule.traces if other.side == t.side].index(t),
                "decay": code((names[t.symbol] + " = {}", t.decayed)),
                "bump": code(
                    (names[t.symbol] + " = {}", t.bumped), ("overflows[0] += {}", t.overflow)
                ),
            }
            for t in rule.traces
        ],
        both=update("row[j]", "kept[q]", rule.on_both),
        row_change="" if per_post is None else code(("row_changes[j] = {}", rule.on_pre)),
        row=update("row[j]", "row[j]", rule.on_pre if per_post is None else per_post),
        # A column is strided, so only its non-zero changes are visited, where they are known.
        column_change=code(("changes[i] = {}", const(1) if per_pre is None else rule.on_post)),
        column=update(
            "weights[i, j]", "weights[i, j]", rule.on_post if per_pre is None else per_pre
        ),
    )
