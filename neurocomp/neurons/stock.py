"""Lava's own fixed-point `LIF` process."""

from neurocomp import fixed
from neurocomp.expr import Expr, Range, const, maximum, select, symbol
from neurocomp.neurons.definition import Neuron, Parameter, State

STATE_BITS = 24
DECAY_BITS = 12
INPUT_SHIFT = 6
ACCUMULATOR_BITS = 16
NO_CURRENT_MEMORY = 4095  # the `du` at which `u` holds this step's input alone

_NAME = "stock_lif"


def is_stock(neuron: Neuron) -> bool:
    return neuron.name == _NAME and not neuron.is_written


def stock_variants() -> list[Neuron]:
    forms = [(False, "zero"), (True, "zero"), (False, "subtract"), (False, "none")]
    return [stock_lif(delay, *form) for delay in (True, False) for form in forms]


def stock_lif(reset_delay: bool, synaptic: bool = False, reset: str = "zero") -> Neuron:
    """`LIF`, with `du = 4095` unless `synaptic`. `reset_delay` only decides what counts as the
    membrane.

    Lava always zeroes `v`. For another `reset` the membrane is therefore kept in `u`, with
    `dv = 4095`, and a connection from each neuron to itself does any subtracting.
    """
    has_current = synaptic or reset != "zero"
    word = fixed.signed(STATE_BITS)
    a, v = symbol("a", fixed.ACTIVATION), symbol("v", word)
    du = symbol("du", Range(0, 2**DECAY_BITS - 1, real=False))
    dv = symbol("dv", Range(0, 2**DECAY_BITS - 1, real=False))
    vth = symbol("vth", Range(0, 2**17 - 1, real=False))
    bias_mant = symbol("bias_mant", Range(-4096, 4095, real=False))

    old = symbol("u", fixed.INT32) if has_current else const(0)
    current, u, charged = integrate(a, old, v, du, dv, bias_mant)
    held = fixed.saturate(charged, word)
    spike = held > vth << INPUT_SHIFT
    voltage = after_step = select(spike, 0, held)
    if reset != "zero":
        voltage = held - spike * (vth << INPUT_SHIFT) if reset == "subtract" else held
    overflow = maximum(abs(a) > fixed.signed(ACCUMULATOR_BITS).high, abs(charged) > word.high)

    return Neuron(
        name=_NAME,
        options=(
            ("reset_delay", reset_delay),
            *[("synaptic", True)] * synaptic,
            *[("reset", reset)] * (reset != "zero"),
        ),
        input=a,
        states=(State(symbol("u", u.range), u), State(v, after_step)),
        parameters=tuple(
            Parameter(p, "integer") for p in (*[du] * has_current, dv, vth, bias_mant)
        ),
        spike=spike,
        voltage=voltage,
        membrane=held if reset_delay else voltage,
        overflow=maximum(overflow, abs(current) > word.high) if has_current else overflow,
    )


def integrate(a: Expr, u: Expr, v: Expr, du: Expr, dv: Expr, bias: Expr) -> tuple[Expr, Expr, Expr]:
    """The new current before and after it wraps, and the voltage before it saturates."""
    current = fixed.int32(fixed.decay(u, NO_CURRENT_MEMORY - du, DECAY_BITS) + (a << INPUT_SHIFT))
    u = wrapped_once(current)
    return current, u, fixed.int32(fixed.decay(v, 2**DECAY_BITS - dv, DECAY_BITS) + u + bias)


def wrapped_once(current: Expr) -> Expr:
    """Unlike two's complement, Lava keeps +2**23."""
    span = 2**STATE_BITS
    return fixed.int32(current - (current > span // 2) * span + (current < 1 - span // 2) * span)
