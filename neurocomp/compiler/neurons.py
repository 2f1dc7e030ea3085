"""Neurons: Lava's stock LIF where it has the model's meaning, a generated one otherwise."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from neurocomp import fixed
from neurocomp.errors import UnsupportedError
from neurocomp.expr import OPERATIONS, Expr, Range, apply, const, maximum, rewrite, symbol, walk
from neurocomp.expr.printing import equation
from neurocomp.network import Network, Population
from neurocomp.neurons import Neuron, Parameter, State, lif, stock, stock_lif
from neurocomp.profile import Profile
from neurocomp.program import Approximation, Layer
from neurocomp.storage import frozen

if TYPE_CHECKING:
    from neurocomp.compiler.scales import Scale

_FINE_BIAS = "bias_mant"


def _stock_obstacles(network: Network, population: Population, chip: Profile) -> Iterator[str]:
    limits, parameters = chip.neuron, population.parameters
    if population.neuron not in (lif("zero", True), lif("zero", False)):
        yield 'resets by subtraction (reset_mechanism="zero" would be stock)'
    if np.ptp(np.rint(parameters["beta"] * 2.0**stock.DECAY_BITS)):
        yield "has a beta per neuron (one shared beta would be stock)"
    if np.ptp(parameters["threshold"]) and any(c.rule for c in network.into(population.name)):
        yield "has a threshold per neuron behind a rule (one shared threshold would be stock)"
    formats = (
        limits.state_bits,
        limits.decay_bits,
        limits.input_shift,
        chip.synapse.accumulator_bits,
    )
    if formats != (stock.STATE_BITS, stock.DECAY_BITS, stock.INPUT_SHIFT, stock.ACCUMULATOR_BITS):
        yield "would use word sizes other than those of Lava's LIF"


def neuron_violations(network: Network, population: Population, chip: Profile) -> Iterator[str]:
    name, limits = population.name, chip.neuron
    if population.neuron.name != "lif":
        yield f"{name}: is a {population.neuron.name!r} neuron, which the compiler does not know."
        return
    threshold = population.parameters["threshold"]
    if threshold.min() <= 0:
        yield (
            f"{name}: neuron {threshold.argmin()} has threshold {threshold.min():g}, so it could "
            "fire while the first input is still on its way. Keep thresholds above zero."
        )
    obstacles = list(_stock_obstacles(network, population, chip))
    if not obstacles:
        return
    if not limits.programmable:
        for obstacle in obstacles:
            yield (
                f"{name}: {obstacle}. That needs microcode: use a profile with "
                "neuron.programmable, such as loihi2."
            )
        return
    neuron = _generate(population.neuron, chip)
    used = [OPERATIONS[n.op].instruction for n in walk([neuron.spike, *neuron.updates]) if n.args]
    if missing := sorted(set(used) - set(limits.operations)):
        yield f"{name}: needs {', '.join(missing)}, which neuron.operations does not list."
    for key, needed in (("instructions", len(used)), ("state_words", len(neuron.states))):
        if needed > getattr(limits, key):
            yield f"{name}: needs neuron.{key} = {needed}; the profile has {getattr(limits, key)}."


def choose_neuron(network: Network, population: Population, chip: Profile) -> Neuron:
    if any(_stock_obstacles(network, population, chip)):
        return _generate(population.neuron, chip)
    return stock_lif(bool(dict(population.neuron.options)["reset_delay"]))


def _generate(neuron: Neuron, chip: Profile) -> Neuron:
    """The float definition in the profile's integers: fractions decay, and states saturate."""
    bits = chip.neuron.decay_bits
    word = fixed.signed(chip.neuron.state_bits)
    ranges = {"voltage": word, "fraction": Range(0, 2**bits, real=False)}
    parameters = [
        Parameter(symbol(p.symbol.name, ranges[p.unit]), p.unit) for p in neuron.parameters
    ]
    fractions = {p.symbol for p in parameters if p.unit == "fraction"}
    activation, fine_bias = symbol("a", fixed.ACTIVATION), symbol(_FINE_BIAS, word)
    leaves = {state.symbol: symbol(state.symbol.name, word) for state in neuron.states}
    leaves |= {
        old.symbol: new.symbol for old, new in zip(neuron.parameters, parameters, strict=True)
    }
    leaves[neuron.input] = (activation << chip.neuron.input_shift) + fine_bias
    unsaturated: dict[Expr, Expr] = {}

    def to_integer(node: Expr, args: tuple[Expr, ...]) -> Expr:
        if not args:
            if node.op == "const" and node.range.real and not node.is_const(0):
                raise UnsupportedError(f"the constant {equation(node)} has no unit")
            new = leaves[node] if node.op == "symbol" else const(int(node.range.low))
        elif node.op == "multiply" and args[0] in fractions:
            new = fixed.decay(args[1], args[0], bits)
        else:
            new = apply(node.op, *args)
        if node not in neuron.updates:
            return new
        unsaturated[node] = new
        return fixed.saturate(new, word)

    states = [State(leaves[s.symbol], rewrite(s.update, to_integer)) for s in neuron.states]
    overflow = abs(activation) > fixed.signed(chip.synapse.accumulator_bits).high
    for value in unsaturated.values():
        overflow = maximum(overflow, abs(value) > word.high)
    return Neuron(
        name=neuron.name,
        options=neuron.options,
        input=activation,
        states=tuple(states),
        parameters=(*parameters, Parameter(fine_bias, "integer")),
        spike=rewrite(neuron.spike, to_integer),
        voltage=rewrite(neuron.voltage, to_integer),
        membrane=rewrite(neuron.membrane, to_integer),
        overflow=overflow,
    )


def lower_population(
    population: Population,
    neuron: Neuron,
    scale: Scale,
    fine_bias: np.ndarray,
    lag: int,
    chip: Profile,
) -> Iterator[Layer | Approximation]:
    """`fine_bias` is what the bias synapses could not resolve, in units of the input."""
    name, one = population.name, 2**chip.neuron.decay_bits
    resolution = 2**chip.neuron.input_shift
    beta = population.parameters["beta"].astype(np.float64)
    keep = np.rint(beta * one)
    if stock.is_stock(neuron):
        keep = np.maximum(keep, 1)  # a chip's dv ends at 4095
        threshold = np.rint(scale.threshold / scale.unit)
        values = {"dv": one - keep, "vth": np.full_like(threshold, threshold[0])}
    else:
        threshold = np.rint(scale.threshold / scale.unit * resolution) / resolution
        values = {"beta": keep, "threshold": threshold * resolution}
    if threshold.min() <= 0:
        raise UnsupportedError(
            f"{name}: its threshold rounds to zero beside the largest input that it can get. "
            "Compile with calibration data, or raise the threshold."
        )
    limit = neuron.parameter_symbols[-1].range.high
    values[_FINE_BIAS] = np.clip(np.rint(fine_bias * resolution), -limit, limit)
    parameters = {key: frozen(array, np.int32) for key, array in values.items()}
    yield Layer(name, population.size, neuron, parameters, frozen(scale.unit), lag)

    leak = np.maximum(1 - beta, 1 / one)
    yield Approximation(name, "leak (1 - beta) rounded", _worst(keep / one - beta, leak))
    rounding = threshold * scale.unit - scale.threshold
    yield Approximation(name, "threshold rounded", _worst(rounding, scale.threshold))


def _worst(error: np.ndarray, size: np.ndarray) -> float:
    return float(np.abs(error / size).max())
