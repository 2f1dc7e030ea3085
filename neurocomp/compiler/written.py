"""A neuron from the public language in a profile's integers. Each state has a scale of its own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from neurocomp import fixed
from neurocomp.compiler import microcode
from neurocomp.compiler.arithmetic import (
    LONG_WORD,
    Lowering,
    Scaled,
    instruction_violations,
    power_of_two_step,
)
from neurocomp.compiler.bounds import simulated_peaks
from neurocomp.compiler.calibration import Peaks
from neurocomp.compiler.scales import Scale
from neurocomp.draws import random_bits
from neurocomp.errors import UnsupportedError
from neurocomp.expr import (
    Expr,
    Range,
    clip,
    largest_parts,
    maximum,
    select,
    substitute,
    symbol,
    symbols_in,
)
from neurocomp.expr.evaluate import evaluate
from neurocomp.network import Population
from neurocomp.neurons import Neuron, Parameter, State
from neurocomp.profile import Profile
from neurocomp.program import Approximation, InputFormat, Layer
from neurocomp.storage import frozen
from neurocomp.timing import Timing

_BIAS = symbol(" bias")
_ROUNDING = random_bits(" rounding", "shared")
_SLOW_FRACTION_BITS = 16
# Over what calibration saw: at least the first, and up to the second if the worst case needs it.
_LEAST_ROOM, _MOST_ROOM = 4, 64
_INT32 = fixed.signed(32)


def lower_written(
    population: Population,
    scales: list[Scale],
    fine_bias: np.ndarray,
    payload: InputFormat | None,
    timing: Timing,
    chip: Profile,
    peaks: Peaks,
) -> Iterator[Layer | Approximation]:
    """`scales` has one for each of the neuron's inputs."""
    name, neuron, unit = population.name, population.neuron, float(scales[0].unit[0])
    words = _words(population, scales, chip, peaks)
    arrays = {p: population.parameters[p.name] for p in neuron.parameter_symbols}
    if fine_bias.any():
        arrays[_BIAS] = fine_bias * unit
        neuron = _substituted(neuron, neuron.input, neuron.input + _BIAS)
    constants, values = _constants(population, neuron, arrays, chip)

    sums = [symbol(key, fixed.ACTIVATION) for key in ("a", *(r.name for r in neuron.receptors))]
    largest = fixed.signed(chip.synapse.accumulator_bits)
    given = {
        leaf: Scaled(fixed.saturate(total, largest), float(scale.unit[0]))
        for leaf, total, scale in zip(neuron.inputs, sums, scales, strict=True)
    }
    lower = Lowering(chip, words | constants | given)
    try:
        spike, voltage, membrane = map(lower, (neuron.spike, neuron.voltage, neuron.membrane))
        contest = None if neuron.contest is None else lower(neuron.contest).value
        new = {
            s: lower.in_steps(lower(s.update), words[s.symbol].step)
            for s in neuron.states
            if not s.slow
        }
        probes = [lower.in_steps(v, unit / 2**chip.neuron.input_shift) for v in (voltage, membrane)]
        lower.word = LONG_WORD
        for s in (state for state in neuron.states if state.slow):
            new[s] = lower.stored(
                lower(s.update), words[s.symbol].step, _ROUNDING.symbol, _SLOW_FRACTION_BITS
            )
    except UnsupportedError as error:
        raise UnsupportedError(f"{name}: {error}") from None
    used = [*lower.operations.values(), *["argmax"] * (contest is not None)]
    if problems := instruction_violations(
        used, chip.neuron.instructions, "neuron.instructions", chip
    ):
        raise UnsupportedError("\n  ".join(f"{name}: {problem}" for problem in problems))

    states, is_due = [], microcode.IS_DUE
    overflow = reduce(maximum, (abs(total) > largest.high for total in sums))
    for state in neuron.states:
        old = words[state.symbol].value
        states.append(
            State(old, select(is_due, clip(new[state], *old.range.bounds), old), state.slow)
        )
        if state.symbol.range == Range():
            overflow = maximum(overflow, abs(new[state]) > old.range.high)
        if state.slow:
            values[old.name] = population.parameters[old.name] / words[state.symbol].step
    parameters = [Parameter(c.value, "integer") for c in constants.values() if c.value.name]
    integer = Neuron(
        neuron.name,
        sums[0],
        (*states, microcode.CLOCK),
        (*parameters, *microcode.CLOCK_PARAMETERS),
        spike.value * is_due,
        fixed.saturate(probes[0], _INT32) * is_due,
        fixed.saturate(probes[1], _INT32) * is_due,
        overflow=overflow * is_due,
        contest=contest,
        draws=(*neuron.draws, *[_ROUNDING] * bool(neuron.slow_symbols)),
        is_written=True,
        receptors=tuple(sums[1:]),
    )
    steps = {variable.name: word.step for variable, word in words.items()}
    steps |= {receptor.name: given[receptor].step for receptor in neuron.receptors}
    yield replace(
        microcode.layer_of(population, integer, values, scales[0].unit, payload, timing, chip),
        steps=steps,
    )
    for term, size in lower.errors.items():
        yield Approximation(name, f"{term} follows straight lines", size)


def _words(
    population: Population, scales: list[Scale], chip: Profile, peaks: Peaks
) -> dict[Expr, Scaled]:
    worst, words = np.zeros(len(population.neuron.states)), {}
    if any(state.symbol.range == Range() for state in population.neuron.states):
        worst = 2 * simulated_peaks(population, [s.largest_input for s in scales])[1:]
    if population.name in peaks.states:
        seen = peaks.states[population.name].max(axis=1)
        worst = np.where(seen > 0, np.clip(worst, _LEAST_ROOM * seen, _MOST_ROOM * seen), worst)
    for state, largest in zip(population.neuron.states, worst, strict=True):
        limits, word = state.symbol.range, fixed.signed(chip.neuron.state_bits)
        if limits == Range() and not np.isfinite(largest):
            raise UnsupportedError(
                f"{population.name}: its state {state.symbol.name} can grow without end. Give it "
                "limits=, or compile with calibration data."
            )
        step = power_of_two_step(
            largest if limits == Range() else limits.magnitude, chip.neuron.state_bits
        )
        if limits != Range():
            word = Range(
                min(int(limits.low / step), 0), max(int(limits.high / step), 0), real=False
            )
        words[state.symbol] = Scaled(symbol(state.symbol.name, word), step)
    return words


def _substituted(neuron: Neuron, old: Expr, new: Expr) -> Neuron:
    def changed(value: Expr) -> Expr:
        return substitute(value, {old: new})

    return replace(
        neuron,
        parameters=(*neuron.parameters, Parameter(_BIAS, "any")),
        states=tuple(replace(state, update=changed(state.update)) for state in neuron.states),
        spike=changed(neuron.spike),
        voltage=changed(neuron.voltage),
        membrane=changed(neuron.membrane),
        contest=None if neuron.contest is None else changed(neuron.contest),
    )


def _constants(
    population: Population, neuron: Neuron, arrays: dict[Expr, np.ndarray], chip: Profile
) -> tuple[dict[Expr, Scaled], dict[str, np.ndarray]]:
    """Whatever depends on parameters alone is worked out now, and stored for each neuron."""

    def is_constant(node: Expr) -> bool:
        return node.op != "const" and symbols_in(node) <= arrays.keys()

    constants, values = {}, {}
    for number, node in enumerate(largest_parts(neuron.results, is_constant)):
        with np.errstate(all="ignore"):
            wanted = frozen(evaluate(node, arrays), np.float64)
        if not np.isfinite(wanted).all():
            raise UnsupportedError(f"{population.name}: its parameters give an infinite constant")
        step = (
            power_of_two_step(np.abs(wanted).max(), chip.neuron.state_bits)
            if node.range.real
            else 1.0
        )
        values[key := f"constant {number}"] = integers = np.rint(wanted / step)
        constants[node] = Scaled(symbol(key, Range(integers.min(), integers.max(), False)), step)
    return constants, values
