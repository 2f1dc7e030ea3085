"""The largest values that a population can reach, by analysis alone."""

from collections.abc import Mapping

import numpy as np

from neurocomp.network import Connection, Network, Population, Scales
from neurocomp.profile import Profile
from neurocomp.program import InputFormat

ROUNDING_MARGIN = 1.05  # rounded weights can sum to more than the real ones

# By sender and signal. Whatever is not listed sends binary spikes.
Formats = Mapping[tuple[str, str], InputFormat]


def kept_scales(network: Network, chip: Profile) -> Scales | None:
    """Those that `nc.adapt` trained the network with, if for this chip."""
    is_for_chip = network.scales and network.scales.profile == chip.fingerprint
    return network.scales if is_for_chip else None


def source_format(connection: Connection, formats: Formats) -> InputFormat:
    return formats.get((connection.source, connection.signal), InputFormat())


def per_neuron(population: Population, by_port: np.ndarray) -> np.ndarray:
    """The largest value on any of each neuron's dendrites."""
    return by_port.reshape(population.dendrites, -1).max(axis=0)


def worst_sum(network: Network, connection: Connection, form: InputFormat) -> np.ndarray:
    weights, sources = connection.weights, network.sizes[connection.source]
    return connection.wiring.extreme_sums(weights, sources, form.low, form.high) * form.step


def worst_input(network: Network, population: Population, formats: Formats) -> np.ndarray:
    total = np.abs(network.bias(population.name), dtype=np.float64)
    for connection in network.into(population.name):
        total += worst_sum(network, connection, source_format(connection, formats))
    return ROUNDING_MARGIN * per_neuron(population, total)


def largest_constant(population: Population, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """The largest magnitude among those of `values` that are voltages, for each neuron."""
    names = [p.symbol.name for p in population.neuron.parameters if p.unit == "voltage"]
    return np.abs([np.zeros(population.size), *(values[name] for name in names)]).max(axis=0)


def worst_state(population: Population, largest_input: np.ndarray) -> np.ndarray:
    """Infinite for a neuron that integrates without a leak."""
    # Of thresholds only a negative one adds to the voltage, when it is subtracted.
    negative = {"threshold": np.minimum(population.parameters.get("threshold", 0), 0)}
    total = largest_input + largest_constant(population, population.parameters | negative)
    for parameter in population.neuron.parameters:
        values = np.abs(population.parameters[parameter.symbol.name], dtype=np.float64)
        if parameter.unit == "gain":
            total = total * np.maximum(values, 1)
        elif parameter.unit == "fraction":
            unbounded = np.where(total > 0, np.inf, 0)
            total = np.divide(total, 1 - values, out=unbounded, where=values < 1)
    return total
