"""Neurons: Lava's stock LIF where it has the model's meaning, a generated one otherwise."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from neurocomp.compiler import microcode
from neurocomp.compiler.scales import Scale, shared_among_filters
from neurocomp.compiler.timing import Timing
from neurocomp.errors import UnsupportedError
from neurocomp.expr import OPERATIONS, walk
from neurocomp.network import Network, Population
from neurocomp.neurons import Neuron, lif, stock, stock_lif
from neurocomp.profile import Profile
from neurocomp.program import Approximation, InputFormat, Layer
from neurocomp.storage import frozen

# Those that fire when Lava's LIF does. With a delayed reset, one that holds loses a step's input.
_LIKE_STOCK = {
    lif("zero", delay, synaptic=synaptic, holds=holds)
    for synaptic in (False, True)
    for delay, holds in ((False, False), (True, False), (False, True))
}


def _needs_clock(population: Population, timing: Timing) -> bool:
    """Whether it must be kept still between its steps, or until its first input has arrived."""
    values = population.parameters
    is_restless = "rest" in values or ("threshold" in values and values["threshold"].min() <= 0)
    return bool(is_restless or timing.period > 1)


def _sends_membrane(network: Network, population: Population) -> bool:
    return any((c.source, c.signal) == (population.name, "membrane") for c in network.connections)


def _unlike_stock(neuron: Neuron) -> str:
    options = dict(neuron.options)
    if not neuron.is_spiking:
        return "holds a value and never fires, which Lava's LIF cannot promise"
    if options.get("inhibition"):
        return "has inhibition"
    if options.get("reset") in ("subtract", "none"):
        how = "resets by subtraction" if options["reset"] == "subtract" else "never resets"
        return how + (' (reset_mechanism="zero" would be stock)' if neuron.name == "lif" else "")
    if options.get("holds") and not options.get("any_beta"):
        return "ignores its input for a step after a spike (reset_delay=False would be stock)"
    return f"has equations ({neuron.name}) that Lava's LIF does not"


def _stock_obstacles(
    network: Network, population: Population, chip: Profile, timing: Timing
) -> Iterator[str]:
    limits, parameters = chip.neuron, population.parameters
    if population.neuron not in _LIKE_STOCK:
        yield _unlike_stock(population.neuron)
    for key in ("alpha", "beta"):
        if key in parameters and np.ptp(np.rint(parameters[key] * 2.0**stock.DECAY_BITS)):
            yield f"has its {key} per neuron (one shared {key} would be stock)"
    threshold = parameters.get("threshold", np.ones(population.size))
    if np.ptp(threshold) and any(c.rule for c in network.into(population.name)):
        yield "has a threshold per neuron behind a rule (one shared threshold would be stock)"
    elif not np.array_equal(threshold, shared_among_filters(network, population, threshold)):
        yield "has thresholds that differ within a channel (one for each channel would be stock)"
    if threshold.min() <= 0:
        yield (
            f"neuron {threshold.argmin()} has threshold {threshold.min():g}, so it could fire "
            "while the first input is still on its way (thresholds above zero would be stock)"
        )
    if timing.period > 1:
        yield "must wait for feedback that passes through several layers within one step"
    if population.dendrites > 1:
        yield "takes the maximum of currents (max pooling after the neuron would be stock)"
    if _sends_membrane(network, population):
        yield "sends its membrane to another layer"
    formats = (
        limits.state_bits,
        limits.decay_bits,
        limits.input_shift,
        chip.synapse.accumulator_bits,
    )
    if formats != (stock.STATE_BITS, stock.DECAY_BITS, stock.INPUT_SHIFT, stock.ACCUMULATOR_BITS):
        yield "would use word sizes other than those of Lava's LIF"


def neuron_violations(
    network: Network, population: Population, chip: Profile, timing: Timing
) -> Iterator[str]:
    name, limits = population.name, chip.neuron
    obstacles = list(_stock_obstacles(network, population, chip, timing))
    if not obstacles:
        return
    if not limits.programmable:
        for obstacle in obstacles:
            yield (
                f"{name}: {obstacle}. That needs microcode: use a profile with "
                "neuron.programmable, such as loihi2."
            )
        return
    neuron = choose_neuron(network, population, chip, timing)
    if _sends_membrane(network, population):
        neuron = microcode.with_payload(neuron, InputFormat(True, 1, -1, 1), 1)
        if chip.spike.payload_bits < 2:
            yield f"{name}: sends its membrane, and spike.payload_bits allows binary spikes only."
    used = [OPERATIONS[node.op].instruction for node in walk(neuron.computed) if node.args]
    used += ["select"] * (population.dendrites - 1) + ["argmax"] * (neuron.contest is not None)
    if missing := sorted(set(used) - set(limits.operations)):
        yield f"{name}: needs {', '.join(missing)}, which neuron.operations does not list."
    for key, needed in (("instructions", len(used)), ("state_words", len(neuron.states))):
        if needed > getattr(limits, key):
            yield f"{name}: needs neuron.{key} = {needed}; the profile has {getattr(limits, key)}."


def choose_neuron(
    network: Network, population: Population, chip: Profile, timing: Timing
) -> Neuron:
    if any(_stock_obstacles(network, population, chip, timing)):
        return microcode.to_integers(population.neuron, chip, _needs_clock(population, timing))
    options = dict(population.neuron.options)
    return stock_lif(bool(options["reset_delay"]), "synaptic" in options)


def lower_population(
    population: Population,
    neuron: Neuron,
    scale: Scale,
    fine_bias: np.ndarray,
    payload: InputFormat | None,
    timing: Timing,
    chip: Profile,
) -> Iterator[Layer | Approximation]:
    """`fine_bias` is what the bias synapses could not resolve, in units of the input."""
    name, one = population.name, 2**chip.neuron.decay_bits
    resolution, is_stock = 2**chip.neuron.input_shift, stock.is_stock(neuron)
    values: dict[str, Any] = microcode.clock_settings(timing.lags[name], timing.period)
    values[microcode.FINE_BIAS] = fine_bias.reshape(-1, population.size).mean(axis=0) * resolution
    notes = []
    for parameter in population.neuron.parameters:
        key = parameter.symbol.name
        wanted = scale.parameters[key]
        if parameter.unit == "voltage":
            step = scale.unit / (1 if is_stock else resolution)
            what, size = key, np.where(wanted, np.abs(wanted), np.inf)
        elif parameter.unit == "fraction":
            step, what, size = 1 / one, f"leak (1 - {key})", np.maximum(abs(1 - wanted), 1 / one)
        else:
            step, what, size = 1 / one, key, np.maximum(wanted, 1 / one)
        values[key] = np.rint(wanted / step)
        if is_stock and key != "threshold":  # dv and du end at 4095, and du = 0 still leaks
            values[key] = np.clip(values[key], key == "beta", one - (key == "alpha"))
        error = np.abs(values[key] * step - wanted) / size
        notes.append(Approximation(name, f"{what} rounded", error.max()))
    if (
        "threshold" in values
        and not values["threshold"].any()
        and scale.parameters["threshold"].all()
    ):
        raise UnsupportedError(
            f"{name}: its threshold rounds to zero beside the largest input that it can get. "
            "Compile with calibration data, or raise the threshold."
        )
    if "threshold" in values:  # at zero, the bias could make it fire before its first step
        values["threshold"] += (values["threshold"] == 0) & (scale.parameters["threshold"] > 0)

    if is_stock:
        keep = values.get("alpha", 0)
        values |= {"du": one - 1 - keep, "dv": one - values["beta"], "vth": values["threshold"][0]}
        values[microcode.FINE_BIAS] /= 1 - keep / one  # Lava adds it to v, past the current
    if payload:
        gain, limit = scale.unit / resolution / payload.step, microcode.PAYLOAD_GAIN.range.high
        shift = min(max(math.floor(math.log2(limit / gain.max())), 1), 60)
        neuron = microcode.with_payload(neuron, payload, shift)
        values[microcode.PAYLOAD_GAIN.name] = gain * 2.0**shift

    if np.min(values.get("threshold", 0)) > 2 ** (chip.neuron.state_bits - 1) // (
        resolution if is_stock else 1
    ):
        notes.append(
            Approximation(name, "its threshold lies past the largest voltage that it holds")
        )
    parameters = {}
    for symbol in neuron.parameter_symbols:
        integers = np.clip(np.rint(values[symbol.name]), *symbol.range.bounds)
        parameters[symbol.name] = frozen(np.broadcast_to(integers, population.size), np.int32)
    placed: dict[str, Any] = {"unit": frozen(scale.unit), "lag": timing.lags[name]}
    yield Layer(
        name, population.size, neuron, parameters, population.dendrites, **placed, payload=payload
    )
    yield from notes
