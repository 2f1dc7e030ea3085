"""The neurons of a network that was built in Lava, with all that their processes allow."""

import math
from collections.abc import Mapping
from dataclasses import replace

from neurocomp import fixed
from neurocomp.expr import (
    Expr,
    clip,
    const,
    floor,
    select,
    substitute,
    symbol,
    symbols_in,
)
from neurocomp.expr.nodes import integer
from neurocomp.neurons.definition import Neuron, Parameter, State
from neurocomp.neurons.stock import DECAY_BITS, INPUT_SHIFT, STATE_BITS, integrate, wrapped_once

_PREFIX = "lava."
_ONE, _WORD = 2**DECAY_BITS, fixed.signed(STATE_BITS)
_A, _V = symbol("a", fixed.ACTIVATION), symbol("v", _WORD)
_BIAS = symbol("bias", fixed.signed(31))


def is_imported(neuron: Neuron) -> bool:
    return neuron.name.startswith(_PREFIX) and not neuron.is_written


def _neuron(
    kind: str, updates: Mapping[Expr, Expr], spike: Expr, voltage: Expr, sent: Expr | None = None
) -> Neuron:
    """Each other symbol is a parameter. `sent` is the spike's value, where that is not just 1."""
    states = tuple(State(*pair) for pair in updates.items())
    others = symbols_in(spike, voltage, *updates.values()) - {_A, *updates}
    parameters = tuple(Parameter(p, "integer") for p in sorted(others, key=lambda p: p.name))
    membrane = voltage if sent is None else sent
    return Neuron(_PREFIX + kind, _A, states, parameters, spike, voltage, membrane, payload=sent)


def lif(kind: str) -> Neuron:
    """`LIF`, `LearningLIF`, `LIFReset` or `TernaryLIF`."""
    u, updates = symbol("u", fixed.INT32), {}
    before = u, _V
    if kind == "LIFReset":
        longest = 2**30
        clock, interval = integer("clock", 0, longest), integer("reset_interval", 1, longest)
        updates[clock] = now = clip(select(clock + 1 < interval, clock + 1, 0), 0, longest)
        keeps = abs(now - integer("reset_offset", 0, longest)) > 0
        before = select(keeps, u, 0), select(keeps, _V, 0)
    _, current, charged = integrate(
        _A, *before, integer("du", -1, _ONE - 1), integer("dv", 0, _ONE), _BIAS
    )
    held, sent = fixed.saturate(charged, _WORD), None

    def threshold(name: str) -> Expr:
        return symbol(name, fixed.signed(32 - INPUT_SHIFT)) << INPUT_SHIFT

    if kind == "TernaryLIF":
        sent = (held > threshold("vth_hi")) - (held < threshold("vth_lo"))
    spike = held > threshold("vth") if sent is None else abs(sent) > 0
    voltage = select(spike, 0, held)
    return _neuron(kind, {u: current, _V: voltage} | updates, spike, voltage, sent)


def adaptive_lif(delta_i: float) -> Neuron:
    """`ATRLIF`. It decays its current in float64, unless `delta_i` is an integer."""
    i, r, excess = (symbol(name, fixed.INT32) for name in ("i", "r", "theta_excess"))
    theta_0, theta_step = (symbol(name, fixed.INT32) for name in ("theta_0", "theta_step"))

    def decayed(value: Expr, name: str) -> Expr:
        return fixed.decay(value, integer(f"keep_{name}", 0, _ONE), DECAY_BITS)

    scaled = i * (_ONE - (delta_i * _ONE + 1))
    scaled = scaled if scaled.range.real else fixed.int32(scaled)
    size = (floor(abs(scaled)) if scaled.range.real else abs(scaled)) >> DECAY_BITS
    current = wrapped_once(fixed.int32(select(scaled < 0, -size, size) + (_A << INPUT_SHIFT)))
    v = fixed.saturate(fixed.int32(decayed(_V, "v") + current + _BIAS), _WORD)
    raised, refractory = decayed(excess, "theta"), decayed(r, "r")
    theta = fixed.int32(raised + theta_0)
    spike = fixed.int32(v - refractory) >= theta
    updates = {
        i: current,
        _V: v,
        r: fixed.int32(refractory + spike * 2 * theta),
        excess: fixed.int32(raised + spike * theta_step),
    }
    return _neuron("ATRLIF", updates, spike, v)


def port(limit: int) -> Neuron:
    """Passes on the sum of its input, which is known to stay within `limit`."""
    return _neuron("port", {}, abs(_A) > 0, _A, clip(_A, -limit, limit))


def post_trace(decay: float, impulse: float) -> Neuron:
    """The y1 of a neuron for reward-modulated STDP. Its input is that neuron's spike, which it
    counts one step later."""
    limit = min(math.ceil(impulse / (1 - decay)) + 1, fixed.ACTIVATION.high)
    y, fired = integer("y", 0, int(limit)), integer("fired", 0, 1)
    new = clip(floor(y * const(decay) + fired * const(float(impulse))), 0, int(limit))
    return _neuron("trace", {y: new, fired: _A > 0}, new > 0, new, new)


def with_starts(neuron: Neuron, names: list[str]) -> Neuron:
    """These states start at the parameter `<name>_start` instead of at zero."""
    if not names:
        return neuron
    begun = integer("begun", 0, 1)
    given = {
        s.symbol: select(begun, s.symbol, symbol(f"{s.symbol.name}_start", _WORD))
        for s in neuron.states
        if s.symbol.name in names
    }
    updates = {s.symbol: substitute(s.update, given) for s in neuron.states} | {begun: const(1)}
    spike, voltage = (substitute(value, given) for value in (neuron.spike, neuron.voltage))
    sent = None if neuron.payload is None else substitute(neuron.payload, given)
    return replace(_neuron("", updates, spike, voltage, sent), name=neuron.name)
