"""A float neuron in a profile's integers, for a chip that can be programmed."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from neurocomp import fixed
from neurocomp.errors import UnsupportedError
from neurocomp.expr import (
    Expr,
    Range,
    apply,
    clip,
    const,
    maximum,
    minimum,
    rewrite,
    select,
    symbol,
)
from neurocomp.expr.printing import equation
from neurocomp.network import Population
from neurocomp.neurons import WINNER, Neuron, Parameter, State
from neurocomp.profile import Profile
from neurocomp.program import InputFormat, Layer
from neurocomp.storage import frozen
from neurocomp.timing import Timing

FINE_BIAS = "bias_mant"
PAYLOAD_GAIN = symbol("payload_gain", Range(0, 2**15, real=False))

# A neuron on a clock steps when it has passed `start`, and then sets it back to `restart`.
_TIME = Range(-(2**20), 2**20, real=False)
_CLOCK, _START, _RESTART = (symbol(name, _TIME) for name in ("clock", "start", "restart"))
IS_DUE = _CLOCK > _START
CLOCK = State(_CLOCK, select(IS_DUE, _RESTART, minimum(_CLOCK + 1, _TIME.high)))
CLOCK_PARAMETERS = tuple(Parameter(setting, "integer") for setting in (_START, _RESTART))


def clock_settings(lag: int, period: int) -> dict[str, int]:
    return {_START.name: lag - 1, _RESTART.name: lag + 1 - period}


@lru_cache
def to_integers(neuron: Neuron, chip: Profile, clocked: bool) -> Neuron:
    """Factors become fixed-point products, and states saturate."""
    bits, word = chip.neuron.decay_bits, fixed.signed(chip.neuron.state_bits)
    activation, fine_bias = symbol("a", fixed.ACTIVATION), symbol(FINE_BIAS, word)
    leaves = {state.symbol: symbol(state.symbol.name, word) for state in neuron.states}
    leaves |= {neuron.input: (activation << chip.neuron.input_shift) + fine_bias, WINNER: WINNER}
    for p in neuron.parameters:
        if p.unit == "voltage":
            leaves[p.symbol] = symbol(p.symbol.name, word)
        else:
            low, high = (math.floor(end * 2**bits) for end in p.symbol.range.bounds)
            leaves[p.symbol] = symbol(p.symbol.name, Range(low, min(high, 2**31 - 1), real=False))
    factors = {leaves[p.symbol] for p in neuron.parameters if p.unit != "voltage"}
    is_due = IS_DUE if clocked else const(1)
    stored_in = {state.update: leaves[state.symbol] for state in neuron.states}
    unsaturated: dict[Expr, Expr] = {}

    def to_integer(node: Expr, args: tuple[Expr, ...]) -> Expr:
        if not args:
            if node.op == "const" and node.range.real and not node.is_const(0):
                raise UnsupportedError(f"the constant {equation(node)} has no unit")
            new = leaves[node] if node.op == "symbol" else const(int(node.range.low))
        elif node.op == "multiply" and args[0] in factors:
            new = fixed.decay(args[1], args[0], bits)
        else:
            new = apply(node.op, *args)
        if node not in stored_in:
            return new
        unsaturated[node] = new
        return select(is_due, fixed.saturate(new, word), stored_in[node])

    states = [State(leaves[s.symbol], rewrite(s.update, to_integer)) for s in neuron.states]
    parameters = [Parameter(leaves[p.symbol], p.unit) for p in neuron.parameters]
    parameters.append(Parameter(fine_bias, "integer"))
    if clocked:
        states.append(CLOCK)
        parameters += CLOCK_PARAMETERS
    overflow = abs(activation) > fixed.signed(chip.synapse.accumulator_bits).high
    for value in unsaturated.values():
        overflow = maximum(overflow, abs(value) > word.high)
    return Neuron(
        name=neuron.name,
        options=neuron.options,
        input=activation,
        states=tuple(states),
        parameters=tuple(parameters),
        spike=rewrite(neuron.spike, to_integer) * is_due,
        voltage=rewrite(neuron.voltage, to_integer),
        membrane=rewrite(neuron.membrane, to_integer),
        overflow=overflow * is_due,
        contest=None if neuron.contest is None else rewrite(neuron.contest, to_integer),
    )


def with_payload(neuron: Neuron, form: InputFormat, shift: int) -> Neuron:
    """Also sends `membrane * PAYLOAD_GAIN / 2**shift`, rounded, as a graded spike."""
    value = (neuron.membrane * PAYLOAD_GAIN + 2 ** (shift - 1)) >> shift
    return replace(
        neuron,
        parameters=(*neuron.parameters, Parameter(PAYLOAD_GAIN, "integer")),
        payload=clip(value, form.low, form.high),
        overflow=maximum(neuron.overflow, abs(value) > form.high),
    )


def layer_of(
    population: Population,
    neuron: Neuron,
    values: Mapping[str, Any],
    unit: np.ndarray,
    payload: InputFormat | None,
    timing: Timing,
    chip: Profile,
) -> Layer:
    """`values` has the parameters of `neuron`, but for its clock and payload."""
    lag = timing.lags[population.name]
    values = {**values, **clock_settings(lag, timing.period)}
    if payload:
        gain = unit / 2**chip.neuron.input_shift / payload.step
        shift = min(max(math.floor(math.log2(PAYLOAD_GAIN.range.high / gain.max())), 1), 60)
        neuron, values[PAYLOAD_GAIN.name] = with_payload(neuron, payload, shift), gain * 2.0**shift
    parameters = {}
    for each in neuron.parameter_symbols + neuron.slow_symbols:
        integers = np.clip(np.rint(values[each.name]), *each.range.bounds)
        parameters[each.name] = frozen(np.broadcast_to(integers, population.size), np.int32)
    placed: dict[str, Any] = {"unit": frozen(unit), "lag": lag, "payload": payload}
    placed["places"] = population.places
    return Layer(
        population.name, population.size, neuron, parameters, population.dendrites, **placed
    )
