"""The scale of a population: the finest at which its inputs and voltages fit their words."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from neurocomp import fixed
from neurocomp.compiler import bounds
from neurocomp.compiler.calibration import HEADROOM, Peaks
from neurocomp.compiler.formats import planes_of
from neurocomp.compiler.grids import PlasticGrid
from neurocomp.compiler.synapses import FEW_BITS, typical_weights
from neurocomp.network import Connection, Network, Population, Scales
from neurocomp.neurons import Neuron
from neurocomp.neurons.stock import is_stock
from neurocomp.profile import Profile
from neurocomp.program import Approximation, Synapses

# In thresholds. Without calibration, a voltage further below zero than this may saturate.
_VOLTAGE_ROOM = 128.0
_WORST_STEPS = 256  # and so may one that has added up more steps of the largest input
# In units of the input: the threshold, and what leaks from it in a step.
_FINEST_THRESHOLD, _FINEST_LEAK = 128, 12
_IDLE_UNIT = 2.0**-12  # of an input that nothing reaches; a membrane is still read by it
_COARSEST_STEP = 16  # of the input, in steps of the weights


@dataclass(frozen=True, eq=False)
class Scale:
    unit: np.ndarray  # per neuron: what an input of 1 is worth in the model
    parameters: dict[str, np.ndarray]  # in the model's units, with the threshold within reach
    largest_input: np.ndarray  # that any weights within their bounds can deliver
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
    outliers: Mapping[Connection, float],
    grids: Mapping[Connection, PlasticGrid],
    kept: Scales | None,
    receptor: int,
) -> Scale:
    """`outliers` has the magnitude past which each connection's weights are kept apart."""
    name, limits = population.name, chip.synapse
    connections = network.into(name, receptor)
    bias = bounds.per_neuron(population, np.abs(network.bias(name, receptor), dtype=np.float64))
    worst_input = worst_now = bounds.worst_input(network, population, formats, False, receptor)
    if grids:
        worst_input = bounds.worst_input(network, population, formats, True, receptor)
    worst_state = bounds.worst_state(population, worst_input)
    parameters = {key: values.astype(np.float64) for key, values in population.parameters.items()}
    if neuron.is_written:  # its states get scales of their own
        parameters = {}
    if "threshold" in parameters and worst_state.any():
        # A threshold set out of reach, to read the membrane, need not be any further than that.
        parameters["threshold"] = np.minimum(parameters["threshold"], 2 * worst_state.max())
    if kept:
        return _scale(kept.units[name], parameters, worst_input, chip)

    forms = {c: bounds.source_format(c, formats) for c in connections}
    widest, steps = (
        {
            c: bounds.per_neuron(population, _ideal_steps(c, chip, limit[c], grids.get(c)))
            * forms[c].step
            for c in connections
        }
        for limit in (dict.fromkeys(connections, math.inf), outliers)
    )
    planes = {c: planes_of(form, chip) for c, form in forms.items()}
    largest_voltage = fixed.signed(chip.neuron.state_bits).high // 2**chip.neuron.input_shift

    # Without a leak nothing is out of reach, but a huge threshold must not round the weights away.
    reach = _COARSEST_STEP * largest_voltage * max(step.max() for step in steps.values())
    is_unreachable = bool(np.min(parameters.get("threshold", 0)) > reach > 0)
    threshold = bounds.largest_constant(population, parameters) * (not is_unreachable)
    is_unreachable |= is_stock(neuron) and not population.neuron.is_spiking

    subtracts = is_stock(neuron) and dict(neuron.options).get("reset") == "subtract"

    def finest_unit(input_room: np.ndarray, voltage_room: np.ndarray) -> np.ndarray:
        input_room = np.minimum(input_room, worst_input)
        voltage_room = np.maximum(np.minimum(voltage_room, worst_state), threshold + input_room)
        floors = [
            input_room / fixed.signed(limits.accumulator_bits).high,
            voltage_room / largest_voltage,
            2 * worst_input / fixed.ACTIVATION.high,
            bias / 2.0 ** (limits.max_exponent + fixed.WEIGHT_BITS - 1),
            *(widest[c] / 2.0 ** (limits.max_exponent + 1 - planes[c]) for c in connections),
            threshold / 2.0 ** (limits.max_exponent + fixed.WEIGHT_BITS - 1) * subtracts,
        ]
        return np.max(floors, axis=0)

    safe = finest_unit(worst_input, worst_state)
    if name in peaks.inputs:
        states = peaks.states[name].max(axis=0, initial=0) * (not neuron.is_written)
        seen = peaks.inputs[name][receptor], states
        finest = finest_unit(*(HEADROOM * np.maximum(values, threshold) for values in seen))
    else:
        # Graded values leave no spare bits, so weights that start small would outgrow the sum.
        worst_now = worst_input if any(forms[c].graded for c in grids) else worst_now
        room = np.minimum(_VOLTAGE_ROOM * threshold, _WORST_STEPS * worst_now)
        finest = finest_unit(worst_now, np.maximum(room, 4 * worst_now))
        # The worst case too, while what rounding the input down adds up to stays small.
        memory = np.divide(
            worst_state, worst_input, np.ones(population.size), where=worst_input > 0
        )
        coarsest = threshold / np.maximum(_FINEST_THRESHOLD, _FINEST_LEAK * memory)
        is_static = not any(c.rule for c in connections)
        finest = np.maximum(finest, np.minimum(safe, coarsest) * is_static)
    finest = np.where(finest > 0, finest, finest.max() or _IDLE_UNIT)

    # The leading connection gets its ideal step, and so fills its range of mantissas.
    lead = max(steps, key=lambda c: (c.rule is not None, steps[c].max()))
    if lead.rule or neuron.contest is not None or is_unreachable or neuron.is_written:
        shape = np.ones(population.size)  # one rule serves every row; a contest compares them
    elif is_stock(neuron):
        shape = threshold  # one vth serves every neuron, so thresholds fold into the rows
    else:
        # A scale for each row. A row of tiny weights must not coarsen the others' exponent.
        largest = np.max(list(steps.values()), axis=0)
        shape = np.maximum(largest, finest * np.median(largest / finest) / 2)
        shape = shared_among_filters(network, population, shape if shape.all() else finest)
    step = (steps[lead] / shape).max()
    if step and not lead.rule and limits.weight_bits <= FEW_BITS and limits.weight_digits == 1:
        step *= _best_clipping(
            lead, np.tile(step * shape / forms[lead].step, population.dendrites), chip
        )
    if limits.weight_digits > 1:  # the second digit should need no negative exponent either
        steps = {c: values / 2**limits.weight_bits for c, values in steps.items()}
    # Room for what was not seen, or is not yet learned, is free until it takes a negative
    # exponent: that rounds every sum down, which can silence a layer.
    smallest_step = min(((s / shape).max() for s in steps.values() if s.any()), default=0)
    level = max((finest / shape).max(), min((safe / shape).max(), smallest_step, step))
    if step:
        exponent = math.floor(math.log2(step / level) + 1e-9)
        if lead.rule or exponent >= limits.min_exponent:
            level = step / 2.0**exponent
    if is_stock(neuron) and not (lead.rule or is_unreachable) and level <= 1:
        # The threshold becomes a whole number, and if it is subtracted, one that a weight can be.
        vth = math.floor(1 / level + 1e-9)
        dropped = max(vth.bit_length() - limits.weight_bits, 0) * subtracts
        level = 1 / (vth >> dropped << dropped)
    return _scale(level * shape, parameters, worst_input, chip)


def _scale(
    unit: np.ndarray, parameters: dict[str, np.ndarray], worst_input: np.ndarray, chip: Profile
) -> Scale:
    largest_input = fixed.signed(chip.synapse.accumulator_bits).high * bounds.ROUNDING_MARGIN
    return Scale(unit, parameters, worst_input, bool((worst_input <= largest_input * unit).all()))


def _best_clipping(connection: Connection, steps: np.ndarray, chip: Profile) -> float:
    """The share of `steps`, which clip nothing, at which rounding and clipping lose least."""
    weights, places = connection.weights, typical_weights(connection)
    spacing, largest = fixed.weight_grid(fixed.sign_mode(weights), chip.synapse.weight_bits)
    by_weight = np.broadcast_to(connection.wiring.per_weight(weights, steps), weights.shape)
    values = np.abs(weights.ravel()[places] / by_weight.flat[places])
    values = values[values <= largest * (1 + 1e-6)]  # without any outliers

    def error(share: float) -> float:
        kept = np.minimum(np.rint(values / (share * spacing)) * spacing, largest) * share
        return float(np.square(kept - values).sum())

    return float(min(np.geomspace(1, 0.125, 19), key=error))


def scale_approximations(
    name: str, scale: Scale, synapses: list[Synapses]
) -> Iterator[Approximation]:
    # What negative exponents cost, on average, in a step that has input.
    lowest_bits = (s.exponent + (s.sign_mode == "mixed") for s in synapses)
    lost = scale.unit * sum((1 - 2.0**bit) / 2 for bit in lowest_bits if bit < 0)
    threshold = np.abs(scale.parameters.get("threshold", 0))
    if np.all(threshold):
        error = (lost / threshold).max()
        yield Approximation(name, "input rounded down, in thresholds a step", error)
    elif lost.any():
        yield Approximation(name, f"input rounded down, by about {lost.max():.2g} a step")
    if not scale.holds_any_input:
        yield Approximation(name, "extreme input would overflow its accumulator; runs count that")


def _ideal_steps(
    connection: Connection, chip: Profile, limit: float, grid: PlasticGrid | None
) -> np.ndarray:
    """For each target, the weight that a mantissa of 1 would best stand for."""
    weights = connection.weights
    if grid:
        return np.full(len(connection.wiring.filters(weights)), grid.step)
    _, largest = fixed.weight_grid(fixed.sign_mode(weights), chip.synapse.weight_bits)
    return np.minimum(connection.wiring.peaks(weights), limit, dtype=np.float64) / largest
