"""The scale of a population: the finest at which its inputs and voltages fit their words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurocomp import fixed
from neurocomp.compiler import bounds
from neurocomp.compiler.calibration import HEADROOM, Peaks
from neurocomp.compiler.grids import PlasticGrid
from neurocomp.network import Connection, Network, Population
from neurocomp.neurons import Neuron
from neurocomp.neurons.stock import is_stock
from neurocomp.profile import Profile
from neurocomp.program import Approximation, InputFormat, Synapses

# In thresholds. Without calibration, a voltage further below zero than this may saturate.
_VOLTAGE_ROOM = 128.0
_COARSEST_STEP = 16  # of the input, in steps of the weights


@dataclass(frozen=True, eq=False)
class Scale:
    unit: np.ndarray  # per neuron: what an input of 1 is worth in the model
    parameters: dict[str, np.ndarray]  # in the model's units, with the threshold within reach
    holds_any_input: bool


def shared_among_filters(
    network: Network, population: Population, values: np.ndarray
) -> np.ndarray:
    """`values`, raised until neurons that share weights have the same."""
    while True:
        before = values
        for c in network.into(population.name):
            filters, by_port = c.wiring.filters(c.weights), np.tile(values, population.dendrites)
            largest = np.full(filters.max() + 2, -np.inf)
            np.maximum.at(largest, filters, by_port)
            values = bounds.per_neuron(population, np.where(filters < 0, by_port, largest[filters]))
        if np.array_equal(before, values):
            return values


def choose_scale(
    network: Network,
    population: Population,
    neuron: Neuron,
    chip: Profile,
    formats: bounds.Formats,
    peaks: Peaks,
) -> Scale:
    name, limits, connections = population.name, chip.synapse, network.into(population.name)
    bias = bounds.per_neuron(population, np.abs(network.bias(name), dtype=np.float64))
    worst_now = bounds.worst_input(network, population, formats)
    worst_input = worst_now + sum(_room_to_learn(network, c) for c in connections)
    worst_state = bounds.worst_state(population, worst_input)
    parameters = {key: values.astype(np.float64) for key, values in population.parameters.items()}
    if "threshold" in parameters and worst_state.any():
        # A threshold set out of reach, to read the membrane, need not be any further than that.
        parameters["threshold"] = np.minimum(parameters["threshold"], 2 * worst_state.max())
    steps = {
        c: bounds.per_neuron(population, _ideal_steps(c, chip))
        * bounds.source_format(c, formats).step
        for c in connections
    }
    largest_voltage = fixed.signed(chip.neuron.state_bits).high // 2**chip.neuron.input_shift

    # Nor must one that no leak keeps out of reach be allowed to round the weights away.
    reach = _COARSEST_STEP * largest_voltage * max(step.max() for step in steps.values())
    is_unreachable = bool(np.min(parameters.get("threshold", 0)) > reach > 0)
    threshold = bounds.largest_constant(population, parameters) * (not is_unreachable)

    def finest_unit(input_room: np.ndarray, voltage_room: np.ndarray) -> np.ndarray:
        input_room = np.minimum(input_room, worst_input)
        voltage_room = np.maximum(np.minimum(voltage_room, worst_state), threshold + input_room)
        floors = [
            input_room / fixed.signed(limits.accumulator_bits).high,
            voltage_room / largest_voltage,
            2 * worst_input / fixed.ACTIVATION.high,
            bias / 2.0 ** (limits.max_exponent + fixed.WEIGHT_BITS - 1),
            *(step / 2.0**limits.max_exponent for step in steps.values()),
        ]
        return np.max(floors, axis=0)

    safe = finest_unit(worst_input, worst_state)
    if name in peaks.inputs:
        seen = (np.maximum(peak[name], threshold) for peak in (peaks.inputs, peaks.states))
        finest = finest_unit(*(HEADROOM * values for values in seen))
    else:
        finest = finest_unit(worst_now, np.maximum(_VOLTAGE_ROOM * threshold, 4 * worst_now))
    finest = np.where(finest > 0, finest, finest.max() or 1.0)

    # The leading connection gets its ideal step, and so fills its range of mantissas.
    lead = max(steps, key=lambda c: (c.rule is not None, steps[c].max()))
    if lead.rule or neuron.contest is not None or is_unreachable:
        shape = np.ones(population.size)  # one rule serves every row; a contest compares them
    elif is_stock(neuron):
        shape = threshold  # one vth serves every neuron, so thresholds fold into the rows
    else:
        # A scale for each row. A row of tiny weights must not coarsen the others' exponent.
        largest = np.max(list(steps.values()), axis=0)
        shape = np.maximum(largest, finest * np.median(largest / finest) / 2)
        shape = shared_among_filters(network, population, shape if shape.all() else finest)
    step = (steps[lead] / shape).max()
    # Room for what was not seen, or is not yet learned, is free until it takes a negative
    # exponent: that rounds every sum down, which can silence a layer.
    smallest_step = min(((s / shape).max() for s in steps.values() if s.any()), default=0)
    level = max((finest / shape).max(), min((safe / shape).max(), smallest_step))
    if step:
        exponent = math.floor(math.log2(step / level) + 1e-9)
        if lead.rule or exponent >= limits.min_exponent:
            level = step / 2.0**exponent
    if is_stock(neuron) and not (lead.rule or is_unreachable) and level <= 1:
        level = 1 / math.floor(1 / level + 1e-9)  # makes the threshold a whole number
    unit = level * shape
    largest_input = fixed.signed(limits.accumulator_bits).high * bounds.ROUNDING_MARGIN
    return Scale(unit, parameters, bool((worst_input <= largest_input * unit).all()))


def scale_approximations(
    name: str, scale: Scale, synapses: list[Synapses]
) -> Iterator[Approximation]:
    # What negative exponents cost, on average, in a step that has input.
    lost = scale.unit * sum((1 - 2.0**s.exponent) / 2 for s in synapses if s.exponent < 0)
    threshold = np.abs(scale.parameters.get("threshold", 0))
    if np.all(threshold):
        error = (lost / threshold).max()
        yield Approximation(name, "input rounded down, in thresholds a step", error)
    elif lost.any():
        yield Approximation(name, f"input rounded down, by about {lost.max():.2g} a step")
    if not scale.holds_any_input:
        yield Approximation(name, "extreme input would overflow its accumulator; runs count that")


def _room_to_learn(network: Network, connection: Connection) -> np.ndarray | float:
    """How far the worst sum can still grow, with every weight at the bound further from zero."""
    if not connection.rule:
        return 0.0
    limit = connection.weights.shape[1] * max(map(abs, connection.rule.bounds))
    return limit - bounds.worst_sum(network, connection, InputFormat())


def _ideal_steps(connection: Connection, chip: Profile) -> np.ndarray:
    """For each target, the weight that a mantissa of 1 would best stand for."""
    weights = connection.weights
    if connection.rule:
        return np.full(len(weights), PlasticGrid.between(*connection.rule.bounds).step)
    _, largest = fixed.weight_grid(fixed.sign_mode(weights), chip.synapse.weight_bits)
    return connection.wiring.peaks(weights).astype(np.float64) / largest
