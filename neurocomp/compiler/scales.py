"""The scale of a population: the finest at which its inputs and voltages fit their words."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from neurocomp import fixed
from neurocomp.compiler.calibration import Peaks
from neurocomp.compiler.grids import PlasticGrid
from neurocomp.network import Connection, Network, Population
from neurocomp.neurons import Neuron
from neurocomp.neurons.stock import is_stock
from neurocomp.profile import Profile
from neurocomp.program import Approximation, InputFormat, Synapses

_HEADROOM = 2.0  # over what calibration saw
# In thresholds. Without calibration, a voltage further below zero than this saturates.
_VOLTAGE_ROOM = 128.0
_ROUNDING_MARGIN = 1.05  # rounded weights can sum to more than the real ones


@dataclass(frozen=True, eq=False)
class Scale:
    unit: np.ndarray  # per neuron: what an input of 1 is worth in the model
    threshold: np.ndarray  # in the model's units
    holds_any_input: bool


def choose_scale(
    network: Network,
    population: Population,
    neuron: Neuron,
    chip: Profile,
    formats: Mapping[str, InputFormat],
    peaks: Peaks,
) -> Scale:
    name, limits = population.name, chip.synapse
    sources = {c: formats.get(c.source, InputFormat()) for c in network.into(name)}
    bias = np.abs(network.bias(name), dtype=np.float64)
    worst_now = _ROUNDING_MARGIN * (bias + sum(_worst_sum(c, f) for c, f in sources.items()))
    worst_input = worst_now + sum(_room_to_learn(c) for c in sources)
    with np.errstate(divide="ignore", invalid="ignore"):
        worst_voltage = np.nan_to_num(worst_input / (1 - population.parameters["beta"]))
    threshold = population.parameters["threshold"].astype(np.float64)
    if worst_voltage.any():
        # A threshold set out of reach, to read the membrane, need not be any further than that.
        threshold = np.minimum(threshold, 2 * min(worst_voltage.max(), threshold.max()))

    steps = {c: _ideal_steps(c, chip) * form.step for c, form in sources.items()}
    largest_voltage = fixed.signed(chip.neuron.state_bits).high // 2**chip.neuron.input_shift

    def finest_unit(input_room: np.ndarray, voltage_room: np.ndarray) -> np.ndarray:
        input_room = np.minimum(input_room, worst_input)
        voltage_room = np.maximum(np.minimum(voltage_room, worst_voltage), threshold + input_room)
        floors = [
            input_room / fixed.signed(limits.accumulator_bits).high,
            voltage_room / largest_voltage,
            2 * worst_input / fixed.ACTIVATION.high,
            bias / 2.0 ** (limits.max_exponent + fixed.WEIGHT_BITS - 1),
            *(step / 2.0**limits.max_exponent for step in steps.values()),
        ]
        return np.max(floors, axis=0)

    safe = finest_unit(worst_input, _VOLTAGE_ROOM * threshold)
    if name in peaks.inputs:
        seen = (np.maximum(peak[name], threshold) for peak in (peaks.inputs, peaks.membranes))
        finest = finest_unit(*(_HEADROOM * values for values in seen))
    else:
        finest = finest_unit(worst_now, _VOLTAGE_ROOM * threshold)

    # The leading connection gets its ideal step, and so fills its range of mantissas.
    lead = max(steps, key=lambda c: (c.rule is not None, steps[c].max()))
    if lead.rule:
        shape = np.ones(population.size)  # one rule serves every row
    elif is_stock(neuron):
        shape = threshold  # one vth serves every neuron, so thresholds fold into the rows
    else:
        # A scale for each row. A row of tiny weights must not coarsen the others' exponent.
        shape = np.maximum(steps[lead], finest * np.median(steps[lead] / finest) / 2)
        shape = shape if shape.all() else finest
    step = (steps[lead] / shape).max()
    # Room for what was not seen, or is not yet learned, is free until it takes a negative
    # exponent: that rounds every sum down, which can silence a layer.
    level = max((finest / shape).max(), min((safe / shape).max(), step))
    if step:
        exponent = math.floor(math.log2(step / level) + 1e-9)
        if lead.rule or exponent >= limits.min_exponent:
            level = step / 2.0**exponent
    if is_stock(neuron) and not lead.rule and level <= 1:
        level = 1 / math.floor(1 / level + 1e-9)  # makes the threshold a whole number
    unit = level * shape
    largest_input = fixed.signed(limits.accumulator_bits).high * _ROUNDING_MARGIN
    return Scale(unit, threshold, bool((worst_input <= largest_input * unit).all()))


def scale_approximations(
    name: str, scale: Scale, synapses: list[Synapses]
) -> Iterator[Approximation]:
    # What negative exponents cost, on average, in a step that has input.
    lost = sum((1 - 2.0**s.exponent) / 2 for s in synapses if s.exponent < 0)
    error = (lost * scale.unit / scale.threshold).max()
    yield Approximation(name, "input rounded down, in thresholds a step", error)
    if not scale.holds_any_input:
        yield Approximation(name, "extreme input would overflow its accumulator; runs count that")


def _worst_sum(connection: Connection, source: InputFormat) -> np.ndarray:
    return fixed.extreme_sums(connection.weights, source.low, source.high) * source.step


def _room_to_learn(connection: Connection) -> np.ndarray | float:
    """How far the worst sum can still grow, with every weight at the bound further from zero."""
    if not connection.rule:
        return 0.0
    limit = connection.weights.shape[1] * max(map(abs, connection.rule.bounds))
    return limit - _worst_sum(connection, InputFormat())


def _ideal_steps(connection: Connection, chip: Profile) -> np.ndarray:
    """For each row, the weight that a mantissa of 1 would best stand for."""
    weights = connection.weights
    if connection.rule:
        return np.full(len(weights), PlasticGrid.between(*connection.rule.bounds).step)
    _, largest = fixed.weight_grid(fixed.sign_mode(weights), chip.synapse.weight_bits)
    return np.abs(weights).max(axis=1).astype(np.float64) / largest
