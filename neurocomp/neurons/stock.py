"""Lava's own fixed-point `LIF` process."""

from neurocomp import fixed
from neurocomp.expr import Range, maximum, select, symbol
from neurocomp.neurons.definition import Neuron, Parameter, State

STATE_BITS = 24
DECAY_BITS = 12
INPUT_SHIFT = 6
ACCUMULATOR_BITS = 16
NO_CURRENT_MEMORY = 4095  # the `du` at which `u` holds this step's input alone

# Lava takes one value of these for a whole process.
SHARED_PARAMETERS = ("dv", "vth")

_NAME = "stock_lif"


def is_stock(neuron: Neuron) -> bool:
    return neuron.name == _NAME


def stock_lif(reset_delay: bool) -> Neuron:
    """`LIF` with `du = 4095`. `reset_delay` only decides what counts as the membrane."""
    word = fixed.signed(STATE_BITS)
    a, v = symbol("a", fixed.ACTIVATION), symbol("v", word)
    dv = symbol("dv", Range(0, 2**DECAY_BITS - 1, real=False))
    vth = symbol("vth", Range(0, 2**17 - 1, real=False))
    bias_mant = symbol("bias_mant", Range(-4096, 4095, real=False))

    # Lava wraps once, and unlike two's complement it keeps +2**23.
    span, shifted = 2**STATE_BITS, a << INPUT_SHIFT
    wrapped = shifted - (shifted > span // 2) * span + (shifted < 1 - span // 2) * span
    charged = fixed.decay(v, 2**DECAY_BITS - dv, DECAY_BITS) + wrapped + bias_mant
    held = fixed.saturate(charged, word)
    spike = held > vth << INPUT_SHIFT
    voltage = select(spike, 0, held)

    return Neuron(
        name=_NAME,
        options=(("reset_delay", reset_delay),),
        input=a,
        states=(State(symbol("u", wrapped.range), wrapped), State(v, voltage)),
        parameters=tuple(Parameter(p, "integer") for p in (dv, vth, bias_mant)),
        spike=spike,
        voltage=voltage,
        membrane=held if reset_delay else voltage,
        overflow=maximum(abs(a) > fixed.signed(ACCUMULATOR_BITS).high, abs(charged) > word.high),
    )
