"""The largest values that a population can reach, by analysis alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurocomp.draws import RANDOM_BITS
from neurocomp.expr import Expr
from neurocomp.expr.evaluate import evaluator
from neurocomp.network import Connection, Network, Population
from neurocomp.neurons import WINNER
from neurocomp.program import InputFormat

ROUNDING_MARGIN = 1.05  # rounded weights can sum to more than the real ones
_SIMULATED_NEURONS, _SIMULATED_STEPS, _CROSSED_RECEPTORS = 64, 256, 3

# By sender and signal. Whatever is not listed sends binary spikes.
Formats = Mapping[tuple[str, str], InputFormat]


def source_format(connection: Connection, formats: Formats) -> InputFormat:
    return formats.get((connection.source, connection.signal), InputFormat())


def per_neuron(population: Population, by_port: np.ndarray) -> np.ndarray:
    """The largest value on any of each neuron's dendrites."""
    return by_port.reshape(population.dendrites, -1).max(axis=0)


def worst_input(
    network: Network,
    population: Population,
    formats: Formats,
    has_learned: bool = False,
    receptor: int = 0,
) -> np.ndarray:
    """With the present weights, or with those that learn at their worst."""
    total = np.abs(network.bias(population.name, receptor), dtype=np.float64)
    for c in network.into(population.name, receptor):
        weights, form = c.widest_weights if has_learned else c.weights, source_format(c, formats)
        sources = network.sizes[c.source]
        total += c.wiring.extreme_sums(weights, sources, form.low, form.high) * form.step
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


def simulated_peaks(population: Population, largest_inputs: Sequence[np.ndarray]) -> np.ndarray:
    """The largest membrane and states of written neurons, under the extremes of their inputs."""
    neuron, rng = population.neuron, np.random.default_rng(0)
    chosen = np.unique(np.linspace(0, population.size - 1, _SIMULATED_NEURONS).astype(int))
    chosen = np.append(chosen, [largest.argmax() for largest in largest_inputs])
    values: dict[Expr, Any] = {state.symbol: 0.0 for state in neuron.states}
    values[WINNER] = np.arange(2).reshape(2, *[1] * (_CROSSED_RECEPTORS + 1))  # always, and never
    symbols = neuron.parameter_symbols + neuron.slow_symbols
    values |= {p: population.parameters[p.name][chosen].astype(float) for p in symbols}
    step, peaks = evaluator([neuron.membrane, *neuron.updates]), np.zeros(1 + len(neuron.states))
    with np.errstate(all="ignore"):
        for _ in range(_SIMULATED_STEPS):
            shares = np.array([1, -1, rng.uniform(-1, 1), 0.1, 0.01])
            for k, (given, largest) in enumerate(zip(neuron.inputs, largest_inputs, strict=True)):
                # Each receptor has an axis, since two may add up or cancel.
                axis = min(k, _CROSSED_RECEPTORS - 1)
                values[given] = shares.reshape(-1, *[1] * (axis + 1)) * largest[chosen]
            values |= {
                d.symbol: rng.integers(2**RANDOM_BITS, size=len(chosen)) for d in neuron.draws
            }
            found = step(values)
            values |= {state.symbol: v for state, v in zip(neuron.states, found[1:], strict=True)}
            peaks = np.maximum(peaks, [np.abs(value).max() for value in found])
    return np.nan_to_num(peaks, nan=np.inf, posinf=np.inf)
